"""Real tools of Agno and LangChain, under every driver. `tests/foreign` goes through their fields."""

import json
from typing import Annotated

from agno.exceptions import StopAgentRun
from agno.media import ImageArtifact
from agno.tools import tool as agno_tool
from agno.tools.calculator import CalculatorTools
from agno.tools.file import FileTools
from agno.tools.thinking import ThinkingTools
from agno.tools.user_control_flow import UserControlFlowTools
from langchain_core.tools import InjectedToolArg
from langchain_core.tools import tool as langchain_tool

from agent_core import tool
from agent_core.testing import call
from tests.scenarios.scripts import make, sent

PNG = b"\x89PNG\r\n\x1a\n"


def test_agnos_toolkits_bring_their_tools_instructions_and_state(drive):
    calls = [call("multiply", a=6, b=7), call("think", thought="One"), call("think", thought="Two")]
    agent = make(calls, "ok", tools=[CalculatorTools(), ThinkingTools(add_instructions=True)])
    drive(agent)
    assert json.loads(sent(agent).results[0])["result"] == 42
    assert drive.session(agent).state["thoughts"] == ["One", "Two"]
    assert "## Using the think tool" in sent(agent).system
    assert list(sent(agent).tools["think"]["parameters"]["properties"]) == ["thought"]


def test_a_toolkit_of_agnos_writes_only_what_is_approved(drive, tmp_path):
    calls = [call("save_file", contents="Hi", file_name=name) for name in ("yes.txt", "no.txt")]
    agent = make(calls, "ok", tools=[FileTools(tmp_path, requires_confirmation_tools=["save_file"])])
    paused = drive(agent)
    assert (len(paused.tools_requiring_confirmation), list(tmp_path.iterdir())) == (2, [])
    paused.tools[0].confirmed = True
    assert drive.resume(agent, paused).content == "ok"
    assert [file.name for file in tmp_path.iterdir()] == ["yes.txt"]


def test_a_person_fills_in_a_field_of_agnos_tool_and_the_form_that_the_model_wrote(drive):
    @agno_tool(user_input_fields=["pin"])
    async def unlock(door: str, pin: int) -> str:
        return f"{door} opened with {pin + 1}"

    form = [{"field_name": "age", "field_type": "int", "field_description": "In years"}]
    calls = [call("unlock", door="Gate", pin=1), call("get_user_input", user_input_fields=form)]
    paused = drive(agent := make(calls, "ok", tools=[unlock, UserControlFlowTools()]))
    (_, pin), (age,) = (each.user_input_schema for each in paused.tools_requiring_user_input)
    assert (pin.value, age.name, age.field_type, age.description) == (None, "age", int, "In years")
    pin.value, age.value = "41", 7
    drive.resume(agent, paused)
    assert sent(agent).results == ["Gate opened with 42", 'The user answered: {"age": 7}']
    assert list(sent(agent).tools["unlock"]["parameters"]["properties"]) == ["door"]


def test_agnos_tools_add_media_and_stop_the_run(drive):
    @agno_tool
    def draw(agent) -> str:
        agent.add_image(ImageArtifact(id="1", content=PNG, mime_type="image/png"))
        return "Drawn"

    @agno_tool
    def give_up() -> str:
        raise StopAgentRun("Enough", agent_message="I stop here.")

    response = drive(agent := make(call("draw"), call("give_up"), "Never said", tools=[draw, give_up]))
    assert [image.content for image in response.images] == [PNG]
    assert ([each.text for each in response.messages[-2:]], len(agent.model.requests)) == (
        ["Enough", "I stop here."],
        2,
    )


def test_langchains_tools_run_sync_or_async_and_take_our_options(drive):
    paid = []

    @langchain_tool
    def refund(amount: int, account: Annotated[str, InjectedToolArg]) -> str:
        """Pay money back."""
        paid.append((amount, account))
        return "Paid"

    @langchain_tool(response_format="content_and_artifact")
    async def find(text: str) -> tuple[str, list[int]]:
        """Find orders."""
        return f"Two for {text}", [4, 7]

    tools = [tool(refund, requires_confirmation=True), find]
    agent = make([call("find", text="tea"), call("refund", amount=5)], "ok", tools=tools, context={"account": "ann"})
    paused = drive(agent)
    [asked] = paused.tools_requiring_confirmation
    assert (asked.tool_args, paid) == ({"amount": 5}, [])
    asked.confirmed = True
    done = drive.resume(agent, paused)
    assert (paid, [(file.filename, file.content) for file in done.files]) == (
        [(5, "ann")],
        [("artifact.json", b"[4,7]")],
    )
    assert [result.splitlines()[0] for result in sent(agent).results] == ["Two for tea", "Paid"]
