"""Each field and kind of LangChain's tools."""

import asyncio
import base64
import json
from decimal import Decimal
from typing import Annotated, ClassVar

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    BaseToolkit,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langchain_core.tools.base import _DirectlyInjectedToolArg
from pydantic import BaseModel, Field, v1

import agent_core
from agent_core import Agent
from agent_core.testing import call
from tests.foreign.support import request, result, run
from tests.scenarios.scripts import add, make

PNG = b"\x89PNG\r\n\x1a\n"
ENCODED = base64.b64encode(PNG).decode()


def giving(value, **options):
    return StructuredTool.from_function(lambda: value, name="give", description="Give.", **options)


class Version2(BaseModel):
    agent: int = Field(description="A number.")


class Version1(v1.BaseModel):
    agent: int = v1.Field(description="A number.")


AS_JSON = {"type": "object", "properties": {"agent": {"type": "integer", "description": "A number."}}}


@pytest.mark.parametrize("schema", [Version2, Version1, AS_JSON | {"required": ["agent"]}])
def test_each_kind_of_schema_is_sent_and_read(schema):
    double = StructuredTool(name="double", description="Twice.", args_schema=schema, func=lambda agent: agent * 2)
    sent = request(double).tools["double"]
    assert (sent["description"], sent["parameters"]["required"]) == ("Twice.", ["agent"])
    assert sent["parameters"]["properties"]["agent"].items() >= AS_JSON["properties"]["agent"].items()
    assert result(double, "double", agent="21") == "42"


def test_a_nested_model_is_written_out_and_arrives_as_itself():
    @tool
    def read(inner: Version2):
        """Read."""
        return inner.agent

    assert "$ref" not in json.dumps(request(read).tools)
    assert result(read, "read", inner={"agent": 3}) == "3"


def test_a_tool_of_one_text_gets_a_parameter_and_a_name_that_providers_take():
    shout = Tool("Shout it", str.upper, "Shout.")
    assert request(shout).tools["Shout_it"]["parameters"]["required"] == ["tool_input"]
    assert result(shout, "Shout_it", tool_input="hi") == "HI"


def test_a_name_in_another_script_must_be_replaced_so_that_two_never_become_one():
    weather = Tool("天气", str.upper, "Weather.")
    with pytest.raises(ValueError, match=r"'天气' must be .* @tool\(name="):
        Agent(tools=[weather])
    assert result(agent_core.tool(weather, name="weather"), "weather", tool_input="hi") == "HI"


class Sync(BaseTool):
    name: str = "echo"
    description: str = "Echo."

    def _run(self, text: str, run_manager=None):
        return text

    async def _arun(self, text: str):
        raise NotImplementedError


class Async(Sync):
    def _run(self, text: str):
        raise NotImplementedError(f"{self.name} is async only.")

    async def _arun(self, text: str):
        return text


async def echo(text: str):
    """Echo."""
    return text


@pytest.mark.parametrize("each", [Sync(), Async(), tool(echo), Tool("echo", None, "Echo.", coroutine=echo)])
def test_a_tool_of_either_kind_runs_under_run_and_arun(each):
    agent = make(call("echo", **dict.fromkeys(each.args, "Hi")), "ok", tools=[each])
    assert [agent.run("Go").tools[0].result, asyncio.run(agent.arun("Go")).tools[0].result] == ["Hi", "Hi"]


def test_return_direct_makes_the_result_the_answer():
    assert run(giving("Done", return_direct=True), "give").content == "Done"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"é": None}, '{"é": null}'),
        ([], "[]"),
        (["a", "b"], "a\nb"),
        ([{"type": "json", "json": 1}], '{"type": "json", "json": 1}'),
    ],
)
def test_data_becomes_text(value, text):
    assert result(giving(value), "give") == text


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "base64": ENCODED, "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": ENCODED, "mime_type": "image/png"},
        {"type": "image", "source": {"type": "base64", "data": ENCODED, "media_type": "image/png"}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}},
    ],
)
def test_content_blocks_become_text_and_files(block):
    response = run(giving([{"type": "text", "text": "A chart"}, block]), "give")
    assert response.tools[0].result == "A chart\n[File: image.png, image/png, 8 bytes]"
    assert [image.content for image in response.images] == [PNG]


def test_an_artifact_goes_to_the_caller_and_not_the_model():
    response = run(giving(("One hit", [Document("Secret")]), response_format="content_and_artifact"), "give")
    assert json.loads(response.files[0].content)[0]["page_content"] == "Secret"
    assert "Secret" not in "".join(message.text for message in response.messages)
    assert run(giving(("Bytes", PNG), response_format="content_and_artifact"), "give").files[0].content == PNG


@pytest.mark.parametrize(
    ("handler", "text", "attempts"),
    [
        (False, "ToolException: Shut", 2),
        (True, "Shut", 1),
        ("Later", "Later", 1),
        (lambda error: f"{error}!", "Shut!", 1),
    ],
)
def test_an_error_that_the_tool_handles_is_an_error_that_is_not_retried(handler, text, attempts):
    calls = []

    def fail():
        """Fail."""
        calls.append(1)
        raise ToolException("Shut")

    failing = StructuredTool.from_function(fail, handle_tool_error=handler)
    [done] = run(agent_core.tool(failing, retries=1, delay_between_retries=0), "fail").tools
    assert (done.result, done.tool_call_error, len(calls)) == (text, True, attempts)


def test_bad_arguments_go_to_the_tools_handler_and_never_to_a_person():
    adding = StructuredTool.from_function(add, handle_validation_error="Numbers, please.")
    assert result(adding, "add", a="x", b=1) == "Numbers, please."
    assert not run(agent_core.tool(adding, requires_confirmation=True), "add", {"a": "x", "b": 1}).is_paused


@pytest.mark.parametrize("is_async", [False, True])
def test_an_answer_that_the_tools_validator_refuses_leaves_the_run_paused(is_async):
    class Parcel(BaseModel):
        price: Decimal

    def ship(price):
        return Parcel(price="its own mistake")

    async def ship_async(price):
        return ship(price)

    code = {"coroutine": ship_async} if is_async else {"func": ship}
    shipping = StructuredTool(name="ship", description="Ship.", args_schema=Parcel, **code)
    agent = make(call("ship"), "ok", tools=[agent_core.tool(shipping, requires_user_input=True)])
    paused = agent.run("Hi")

    paused.tools[0].user_input_schema[0].value = "dear"
    with pytest.raises(ValueError, match="price"):
        agent.continue_run(paused)
    paused.tools[0].user_input_schema[0].value = "1.10"
    assert agent.continue_run(paused).tools[0].result.startswith("ValidationError")


@tool
def whose(
    call_id: Annotated[str, InjectedToolCallId],
    account: Annotated[str, InjectedToolArg],
    config: RunnableConfig,
    shop: Annotated[str, InjectedToolArg()] = "Porto",
):
    """Say whose call this is."""
    return " ".join(
        [call_id, account, shop, *(config["configurable"][key] for key in ("account", "thread_id", "user_id"))]
    )


def test_injected_arguments_and_the_config_come_from_the_run():
    [done] = run(whose, "whose", {"call_id": "mine"}, context={"account": "A1", "user_id": "bo"}).tools
    assert done.result == f"{done.tool_call_id} A1 Porto A1 s ann"
    assert request(whose).tools["whose"]["parameters"]["properties"] == {}


def test_the_model_cannot_set_an_injected_argument():
    assert "account: Extra inputs" in run(whose, "whose", {"account": "B2"}, context={"account": "A1"}).tools[0].result
    assert "context has no 'account'" in result(whose, "whose")


@pytest.mark.parametrize("base", [BaseModel, v1.BaseModel])
def test_an_argument_that_only_the_schema_marks_is_injected(base):
    class Arguments(base):
        account: Annotated[str, InjectedToolArg]

    own = StructuredTool(name="own", description="Own.", args_schema=Arguments, func=lambda account: account)
    assert run(own, "own", context={"account": "A1"}).tools[0].result == "A1"


def test_the_tools_callbacks_get_its_tags_and_metadata():
    seen = []

    class Handler(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, *, tags, metadata, **others):
            seen.append((tags, metadata["owner"]))

    run(giving("Hi", callbacks=[Handler()], tags=["a"], metadata={"owner": "Bo"}), "give")
    assert seen == [(["a"], "Bo")]


def test_an_applications_own_flag_for_approval_holds():
    class Guarded(Sync):
        requires_confirmation: bool = True

    assert run(Guarded(), "echo", {"text": "Hi"}).is_paused
    assert run(giving("Hi", metadata={"requires_approval": True}), "give").is_paused
    assert not run(giving("Hi", metadata={"requires_approval": False}), "give").is_paused


class ForTheClass(Sync):
    requires_approval: ClassVar[bool] = True


class Computed(Sync):
    @property
    def approval_required(self):
        return True


class Open(Sync, extra="allow"):
    pass


@pytest.mark.parametrize(
    "guarded",
    [
        ForTheClass(),
        ForTheClass(metadata={"requires_approval": False}),
        Computed(),
        Open(needs_approval=True),
        Sync(metadata={"needsApproval": True}),
        Sync(metadata={"human-confirmation-required": True}),
    ],
)
def test_such_a_flag_holds_wherever_it_is_kept_and_however_it_is_spelt(guarded):
    assert run(guarded, "echo", {"text": "Hi"}).tools_requiring_confirmation


def test_an_applications_own_flags_for_the_other_pauses_hold():
    assert run(giving("Hi", metadata={"requires_user_input": True}), "give").tools_requiring_user_input
    assert run(giving("Hi", metadata={"external_execution": True}), "give").tools_awaiting_external_execution
    adding = StructuredTool.from_function(add, metadata={"user_input_fields": ["b"]})
    [asked] = run(adding, "add", {"a": 1, "b": 2}).tools_requiring_user_input
    assert [field.value for field in asked.user_input_schema] == [1, None]


class Both(BaseToolkit):
    def get_tools(self):
        return [tool(add), Sync()]


def test_a_toolkit_gives_its_tools_and_ours_adds_options_to_them():
    assert list(request(Both()).tools) == ["add", "echo"]
    guarded = agent_core.Toolkit(tools=Both().get_tools(), requires_confirmation_tools=["echo"])
    assert run(guarded, "echo", {"text": "Hi"}).is_paused
    with pytest.raises(TypeError, match=r"toolkit\.get_tools\(\)"):
        agent_core.Toolkit(tools=[Both()])


def test_results_are_cached_for_each_tools_settings(tmp_path):
    cached = [agent_core.tool(giving(text), cache_results=True, cache_dir=tmp_path) for text in "ABAB"]
    assert [result(each, "give") for each in cached] == list("ABAB")
    assert len(list((tmp_path / "give").iterdir())) == 2


# LangGraph's classes, which have these bases.
class InjectedState(InjectedToolArg): ...


class ToolRuntime(_DirectlyInjectedToolArg): ...


class Command(ToolOutputMixin): ...


def with_state(state: Annotated[dict, InjectedState]):
    """Read the state."""


def with_runtime(runtime: ToolRuntime):
    """Read the runtime."""


class Remote:
    async def get_tools(self): ...


@pytest.mark.parametrize(
    ("item", "named"),
    [
        (tool(with_state), "'state' as InjectedState"),
        (tool(with_runtime), "'runtime' as ToolRuntime"),
        (giving("Hi", extras={"defer_loading": True}), r"extras \(defer_loading\)"),
        (Remote(), "get_tools is async"),
        (Sync, r"write Sync\(\)"),
        (Both, r"write Both\(\)"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_when_the_agent_is_built(item, named):
    with pytest.raises((TypeError, ValueError), match=named):
        Agent(tools=[item])


def test_a_graphs_command_is_an_error():
    [done] = run(giving(Command()), "give").tools
    assert (done.tool_call_error, "returned a Command" in done.result) == (True, True)
