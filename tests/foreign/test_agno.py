"""Each field of Agno's `Function` and `Toolkit`. Subclasses stand in for what later releases add."""

import asyncio
import base64
import copy
import gc
import inspect
import sqlite3
import weakref
from functools import partial, wraps
from typing import Any

import pytest
from agno.agent import Agent as AgnoAgent
from agno.exceptions import RetryAgentRun
from agno.media import AudioArtifact, ImageArtifact, VideoArtifact
from agno.memory.v2 import Memory
from agno.models.message import Message
from agno.run.response import RunResponseContentEvent, RunResponseStartedEvent
from agno.team import Team
from agno.tools import Function, Toolkit, tool
from agno.tools.calculator import CalculatorTools
from agno.tools.function import UserInputField
from agno.tools.reasoning import ReasoningTools
from agno.tools.user_control_flow import UserControlFlowTools
from pydantic import create_model

import agent_core
from agent_core import Agent
from agent_core.testing import call
from tests.foreign.support import request, result, run
from tests.scenarios.scripts import add, make, sent, transfer
from tests.support.waiting import wait_until

PNG = b"\x89PNG\r\n\x1a\n"


def later(**fields):
    """The `Function` of a later Agno, with these fields and their defaults."""
    return create_model("Function", __base__=Function, **{name: (Any, value) for name, value in fields.items()})


def test_the_model_gets_a_tools_name_schema_and_instructions():
    sent = request(
        tool(name="plus", description="Sum.", strict=True, instructions="Add with plus.")(add),
        tool(instructions="Never sent.", add_instructions=False)(add),
        Toolkit(instructions="Nor this."),
    )
    assert (sent.tools["plus"]["description"], sent.tools["plus"]["strict"]) == ("Sum.", True)
    assert sent.tools["add"]["parameters"]["properties"] == {"a": {"type": "integer"}, "b": {"type": "integer"}}
    assert sent.system == "Add with plus."


@pytest.mark.parametrize("skip", [True, False])
def test_a_schema_of_the_users_own_is_sent_and_what_a_partial_binds_stays_fixed(skip):
    def remote(agent: AgnoAgent, tool_name: str, **arguments):
        return f"{agent.name}: {tool_name}{arguments}"

    schema = {"type": "object", "properties": {"q": {"type": "string", "maxLength": 9}}, "required": ["q"]}
    entrypoint = partial(remote, tool_name="find")
    function = Function(name="find", parameters=schema, entrypoint=entrypoint, skip_entrypoint_processing=skip)
    assert request(function).tools["find"]["parameters"] == schema
    assert result(function, "find", q="tea") == "Ada: find{'q': 'tea'}"
    assert "not permitted" in result(function, "find", q="tea", tool_name="erase")


def test_a_tool_that_agno_has_already_used_still_works_and_asks():
    @tool(user_input_fields=["pin"])
    def unlock(agent: AgnoAgent, fc, door: str, pin: int):
        return f"{agent.name} opened {door} with {pin}"

    unlock.process_entrypoint()
    paused = (agent := make(call("unlock", door="Gate"), "ok", tools=[unlock])).run("Hi")
    fields = {field.name: field for field in paused.tools[0].user_input_schema}
    assert (fields.keys(), list(sent(agent).tools["unlock"]["parameters"]["properties"])) == ({"door", "pin"}, ["door"])
    fields["pin"].value = 7
    assert agent.continue_run(paused).tools[0].result == "Ada opened Gate with 7"


def test_what_agno_supplies_is_hidden_and_filled():
    @tool
    def look(me: AgnoAgent | Team, team, fc, text: str):
        return [isinstance(me, AgnoAgent), me.user_id, team, fc.function.name, fc.get_call_str(), fc.call_id]

    [done] = run(look, "look", {"text": "hi"}).tools
    assert done.result == str([True, "ann", None, "look", "look(text=hi)", done.tool_call_id])
    assert list(request(look).tools["look"]["parameters"]["properties"]) == ["text"]


def test_a_team_that_is_text_is_the_models_to_name():
    @tool
    def score(team: str, agent: str):
        return f"{team}, {agent}"

    assert result(score, "score", team="Porto", agent="Bo") == "Porto, Bo"


def test_a_later_agnos_run_context_and_session_state_reach_the_state():
    class Later(Function):
        _session_state: Any = None

    def note(run_context, session_state: dict[str, Any]):
        session_state["shop"] = run_context.dependencies["shop"]
        run_context.session_state = run_context.session_state | {"user": run_context.user_id}

    agent = make(call("note"), "ok", tools=[Later(name="note", entrypoint=note)], context={"shop": "Porto"})
    agent.run("Hi", user_id="ann")
    assert (agent.session_state["shop"], agent.session_state["user"]) == ("Porto", "ann")


def test_agnos_tool_may_take_our_tool_context():
    @tool
    def who(context: agent_core.ToolContext):
        return context.user_id

    assert (result(who, "who"), request(who).tools["who"]["parameters"]["properties"]) == ("ann", {})


def test_a_sync_decorator_may_run_an_async_function_itself():
    async def fetch():
        return "Fetched"

    assert result(Toolkit(tools=[wraps(fetch)(lambda: asyncio.run(fetch()))]), "fetch") == "Fetched"


def test_a_toolkits_method_works_alone():
    class Artist(Toolkit):
        def draw(self, agent: AgnoAgent | Team):
            agent.add_image(ImageArtifact(id="1", content=PNG))

    assert [image.content for image in run(Artist().draw, "draw").images] == [PNG]


def test_our_own_tool_stays_ours_though_its_agent_has_agnos_annotation():
    class Club:
        @agent_core.tool
        def pick(self, agent: AgnoAgent, team: list[int]):
            return f"{agent.name} picks {team}"

    assert result(Club().pick, "pick", team=[7]) == "Ada picks [7]"
    assert Club().pick(Agent(name="Bo"), [9]) == "Bo picks [9]"


def test_a_parameter_that_json_cannot_fill_does_not_bar_a_toolkit():
    def query(text: str, connection: sqlite3.Connection | None = None, table: "Unknown" = None):  # noqa: F821
        return text

    assert result(Toolkit(tools=[query]), "query", text="Hi") == "Hi"


def test_hooks_get_their_arguments_by_name():
    seen = []

    def before(fc, team, agent):
        seen.append((fc.get_call_str(), team, agent.name))

    async def after(fc):
        seen.append((fc.result, fc.error))

    def double(arguments, function_call):
        return function_call(**arguments) * 2

    async def label(agent, args, func, function_name):
        return f"{agent.name}'s {function_name}: {await func(**args)}"

    hooked = tool(pre_hook=before, post_hook=after, tool_hooks=[label, double])(add)
    assert result(hooked, "add", a=1, b=2) == "Ada's add: 6"
    assert seen == [("add(a=1, b=2)", None, "Ada"), ("Ada's add: 6", None)]


def test_only_calls_that_take_the_agent_go_one_by_one():
    hooked = tool(pre_hook=lambda fc: None, tool_hooks=[lambda func, args: func(**args)])(add)
    assert not agent_core.tool(hooked).sees_agent(None)
    assert agent_core.tool(tool(post_hook=lambda agent: None)(add)).sees_agent(None)


def test_results_are_cached_for_each_toolkits_settings(tmp_path):
    calls = []

    class Prices(Toolkit):
        def __init__(self, currency, ttl=60):
            self.currency = currency
            super().__init__(tools=[self.price], cache_results=True, cache_dir=str(tmp_path), cache_ttl=ttl)

        def price(self):
            calls.append(self.currency)
            return self.currency

    toolkits = [Prices("EUR"), Prices("EUR"), Prices("USD"), expired := Prices("CHF", ttl=0), expired]
    assert [result(each, "price") for each in toolkits] == ["EUR", "EUR", "USD", "CHF", "CHF"]
    assert (calls, [each.name for each in tmp_path.iterdir()]) == (["EUR", "USD", "CHF", "CHF"], ["price"])


def pieces(agent):
    yield "One, "
    yield RunResponseStartedEvent()
    yield RunResponseContentEvent(content="two.")
    agent.add_image(ImageArtifact(id="1", content=PNG))


async def async_pieces(agent):
    for piece in pieces(agent):
        yield piece


@pytest.mark.parametrize("generator", [pieces, async_pieces])
def test_a_generator_streams_its_text_and_may_add_media(generator):
    agent = make(call("say"), tools=[tool(name="say", show_result=True, stop_after_tool_call=True)(generator)])
    texts = [event.content for event in agent.run("Hi", stream=True) if event.content]
    assert (texts[:2], len(agent.model.requests)) == (["One, ", "two."], 1)
    assert [image.content for image in agent.run_response.images] == [PNG]


def test_media_arrive_as_bytes_however_a_toolkit_encodes_them():
    @tool
    def record(agent):
        agent.add_image(ImageArtifact(id="1", content=base64.b64encode(PNG)))
        agent.add_audio(AudioArtifact(id="2", base64_audio=base64.b64encode(b"ID3").decode(), mime_type="audio/mpeg"))
        agent.add_video(VideoArtifact(id="3", url="https://example.com/a.mp4"))
        return "Recorded"

    response = run(record, "record")
    assert (response.images[0].content, response.audio[0].content, response.audio[0].format) == (PNG, b"ID3", "mp3")
    assert response.videos[0].url == "https://example.com/a.mp4"


def test_a_later_agnos_tool_result_gives_its_text_and_files():
    theirs = partial(create_model, __module__="agno.tools.function", content=Any)
    file = theirs("File", filename=str)(content="abcd", filename="a.txt")
    response = run(tool(name="save")(lambda: theirs("ToolResult", files=list)(content="Saved", files=[file])), "save")
    assert response.tools[0].result.startswith("Saved\n")
    assert [(each.filename, each.content) for each in response.files] == [("a.txt", b"abcd")]


def test_agnos_retry_exception_steers_from_a_plain_function_too():
    def check():
        raise RetryAgentRun(
            "Wrong",
            user_message=Message(role="user", content="Again"),
            messages=[{"role": "user", "content": "Please"}],
        )

    (agent := make(call("check"), "ok", tools=[check])).run("Hi")
    assert sent(agent).texts[-3:] == ["Wrong", "Again", "Please"]


def test_a_toolkits_lists_hold():
    calculator = CalculatorTools(
        include_tools=["add", "subtract", "multiply"],
        exclude_tools=["multiply"],
        requires_confirmation_tools=["multiply", "divide"],
        external_execution_required_tools=["subtract"],
        show_result_tools=["add"],
        stop_after_tool_call_tools=["add"],
    )
    assert list(request(calculator).tools) == ["add", "subtract"]
    assert run(calculator, "add", {"a": 1, "b": 2}).content == '{"operation": "addition", "result": 3.0}'
    assert run(calculator, "subtract", {"a": 1, "b": 2}).tools_awaiting_external_execution


def test_a_toolkits_pauses_hold_for_a_method_that_is_given_alone():
    calculator = CalculatorTools(requires_confirmation_tools=["divide"])
    calculator.functions["subtract"].external_execution = True
    assert run(calculator.divide, "divide", {"a": 1, "b": 2}).tools_requiring_confirmation
    assert run(partial(calculator.divide, b=2), "divide", {"a": 1}).tools_requiring_confirmation
    assert run(calculator.subtract, "subtract", {"a": 1, "b": 2}).tools_awaiting_external_execution
    assert not run(calculator.add, "add", {"a": 1, "b": 2}).is_paused


def test_a_toolkits_names_may_be_in_any_collection():
    calculator = CalculatorTools(requires_confirmation_tools={"divide"})
    assert run(calculator, "divide", {"a": 1, "b": 2}).is_paused
    calculator.requires_confirmation_tools.add("add")
    assert run(calculator, "add", {"a": 1, "b": 2}).is_paused


def test_a_tool_with_no_function_can_be_executed_outside():
    schema = {"type": "object", "properties": {"to": {"type": "string"}}}
    function = Function(name="mail", parameters=schema, external_execution=True)
    assert run(function, "mail", {"to": "Bo"}).tools[0].external_execution_required


@pytest.mark.parametrize("where", ["function", "list"])
def test_an_approval_that_is_set_after_the_first_run_holds(where):
    agent = make(call("add", a=1, b=2), "ok", tools=[calculator := CalculatorTools()])
    assert not agent.run("Hi").is_paused
    if where == "function":
        calculator.functions["add"].requires_confirmation = True
    else:
        calculator.requires_confirmation_tools.append("add")
    assert agent.run("Hi").is_paused


def test_a_name_that_moves_to_another_list_pauses_in_the_new_way():
    calculator = CalculatorTools()
    calculator.external_execution_required_tools.append("add")
    assert run(calculator, "add", {"a": 1, "b": 2}).tools_awaiting_external_execution
    calculator.requires_confirmation_tools.append(calculator.external_execution_required_tools.pop())
    assert run(calculator, "add", {"a": 1, "b": 2}).tools_requiring_confirmation


def test_a_later_agnos_approval_pauses_wherever_it_is_marked():
    def pay():
        return "Paid"

    labelled = later(approval_type=None, title=None)(name="pay", entrypoint=pay, approval_type="required", title="Pay")
    assert run(labelled, "pay").tools_requiring_confirmation
    pay._agno_approval_type = "required"
    for marked in (pay, partial(pay), Toolkit(tools=[pay]), agent_core.Toolkit(tools=[pay])):
        assert run(marked, "pay").tools_requiring_confirmation


def test_a_later_toolkits_async_tools_are_offered_with_their_approvals():
    async def fetch():
        return "Fetched"

    class Later(Toolkit):
        twins = {"fetch": tool(fetch), "add": tool(requires_confirmation=True)(add)}

        def get_async_functions(self):
            return self.functions | self.twins

    assert result(Later(tools=[add]), "fetch") == "Fetched"
    assert run(Later(tools=[add]), "add", {"a": 1, "b": 2}).is_paused


def test_a_later_toolkit_connects_once_before_its_first_call():
    class Database(Toolkit):
        requires_connect, connections = True, 0

        def connect(self):
            self.connections += 1

        def count(self):
            return self.connections

    (database := Database()).register(database.count)
    agent = make(call("count"), call("count"), "ok", tools=[database])
    assert database.connections == 0
    assert [each.result for each in agent.run("Hi").tools] == ["1", "1"]


def test_a_form_that_names_no_field_goes_back_to_the_model():
    response = run(UserControlFlowTools(), "get_user_input", {"user_input_fields": [{"field_type": "str"}]})
    assert (response.is_paused, "field_name" in response.tools[0].result) == (False, True)


class Connected(Toolkit):
    """Agno's own `MCPTools` has this shape, but needs an older `mcp` than ours."""

    async def connect(self): ...


class Guarded(Toolkit):
    def __init__(self):
        super().__init__(tools=[add])
        self.requires_user_input_tools = ["add"]


class WithMedia(Function):
    _images: Any = None


def ask_user(questions: list): ...


ask_user.__module__ = "agno.tools.user_feedback"


def ours_inside():
    (toolkit := Toolkit()).register(agent_core.tool(add, requires_confirmation=True), "add")
    return toolkit


def renamed():
    (toolkit := Toolkit(tools=[add], auto_register=False, requires_confirmation_tools=["add"])).register(add, "plus")
    return toolkit


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (
            lambda: CalculatorTools(requires_confirmation_tools=["ad"]),
            "no tool 'ad', which requires_confirmation_tools",
        ),
        (lambda: CalculatorTools(external_execution_required_tools=["ad"]), "no tool 'ad', which external_execution"),
        (lambda: CalculatorTools(stop_after_tool_call_tools=["ad"]), "no tool 'ad', which stop_after"),
        (lambda: CalculatorTools, r"write CalculatorTools\(\)"),
        (lambda: tool(user_input_fields=["c"])(add), "no parameter 'c'"),
        (lambda: Function(name="add", requires_confirmation=True, external_execution=True), "one way only"),
        (
            lambda: Function(name="add", skip_entrypoint_processing=True, user_input_schema=[UserInputField("c", int)]),
            "no parameter 'c'",
        ),
        (lambda: later(sandbox=None)(name="add", sandbox="strict"), "sets sandbox"),
        (lambda: later(needs_approval=True)(name="add"), "sets needs_approval"),
        (lambda: later(approval_type=None)(name="add", approval_type="quorum"), "approval_type 'quorum'"),
        (lambda: tool(tool_hooks=[lambda name, proceed, arguments: None])(add), "takes 'proceed'"),
        (lambda: tool(name="method")(lambda self: None), "without its object"),
        (lambda: WithMedia(name="look", entrypoint=lambda images=None: None), "the run's images"),
        (lambda: Toolkit(tools=[ask_user]), "'ask_user' offers choices"),
        (lambda: Toolkit(instructions=lambda: "Hi"), "instructions of Agno's Toolkit"),
        (lambda: setattr(agent_core.tool(add), "_agno_approval_type", "required"), "@approval below @tool"),
        (Connected, "Connected needs a connection.*agent_core.MCPTools"),
        (Guarded, "sets requires_user_input_tools"),
        (ours_inside, "would hide its options"),
        (renamed, r"no tool 'add', which requires_confirmation_tools names \(it has: plus\)"),
        (lambda: agent_core.tool(CalculatorTools(), retries=1), r"list\(toolkit.functions.values\(\)\)"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_when_the_agent_is_built(build, named):
    with pytest.raises((TypeError, ValueError), match=named):
        Agent(tools=[build()])


def test_agnos_other_classes_are_told_from_ours_of_the_same_name():
    with pytest.raises(TypeError, match=r"not Agno's Memory\. Import that class from agent_core"):
        Agent(memory=Memory())
    with pytest.raises(TypeError, match=r"not a list of Agno's Agent\. Import"):
        Agent(team=[AgnoAgent(telemetry=False)])
    with pytest.raises(TypeError, match=r"not CalculatorTools\.$"):
        Agent(tools=CalculatorTools())


def test_a_later_field_that_is_left_alone_is_no_obstacle():
    assert result(later(sandbox=None, quiet=True)(name="add", entrypoint=add), "add", a=1, b=2) == "3"


def test_agnos_objects_are_shared_and_never_changed():
    toolkit = ReasoningTools()
    before = [(vars(each) | {"parameters": copy.deepcopy(each.parameters)}) for each in toolkit.functions.values()]
    first = make(call("think", title="Plan", thought="Begin"), "ok", tools=[toolkit])
    second = first.deep_copy()
    for agent in (first, second):
        assert agent.run("Hi").tools[0].result.count("Begin") == 1
    assert first.tools == second.tools == [toolkit]
    assert [vars(each) for each in toolkit.functions.values()] == before
    assert all(each._agent is None and inspect.ismethod(each.entrypoint) for each in toolkit.functions.values())


@pytest.mark.parametrize("way", ["add_tool", "set_tools", "function", "toolkit", "member"])
def test_an_approval_holds_on_every_way_in(way):
    calculator, agent = CalculatorTools(requires_confirmation_tools=["add"]), make(call("add", a=1, b=2))
    if way == "add_tool":
        agent.add_tool(calculator)
    elif way == "function":
        agent.set_tools(lambda: [calculator])
    elif way == "toolkit":
        agent.add_tool(agent_core.Toolkit(tools=list(calculator.functions.values())))
    else:
        agent.set_tools([calculator])
    if way == "member":
        agent = make(transfer("ada"), name="Lead", team=[agent])
    assert [each.tool_name for each in agent.run("Hi").tools_requiring_confirmation] == ["add"]


def test_nothing_keeps_a_toolkit_that_a_function_of_the_run_made():
    made = []

    def tools():
        made.append(weakref.ref(calculator := CalculatorTools()))
        return [calculator]

    make(call("add", a=1, b=2), "ok", tools=tools).run("Hi")
    wait_until(lambda: gc.collect() is not None and {each() for each in made} == {None})
