"""Tools as a model is told of them, and what becomes of its calls."""

import asyncio
import threading
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel

from agent_core import Function, RetryAgentRun, StopAgentRun, ToolCall, Toolkit, tool
from agent_core.testing import call
from tests.scenarios.scripts import add, make, sent
from tests.support.drivers import PATIENCE


class Size(Enum):
    small = "S"
    large = "L"


class Address(BaseModel):
    street: str


class Folder(BaseModel):
    folders: list["Folder"] = []


def echo(text: str) -> str:
    return text


def test_a_schema_comes_from_the_signature_and_arguments_take_its_types(drive):
    def order(agent, count: int, size: Size, to: Address, note: str, speed: Literal["slow", "fast"] = "slow"):
        """Order shirts.

        Args:
            count: How many.
        """
        return [agent.name, count, size.name, to.street, note, speed]

    arguments = {"agent": "forged", "count": "2", "size": "L", "to": {"street": "Elm"}, "note": " true "}
    agent = make(call("order", **arguments), "ok", tools=[order])
    drive(agent)
    definition = sent(agent).tools["order"]
    fields = definition["parameters"]["properties"]
    assert definition["description"] == "Order shirts."
    assert definition["parameters"]["required"] == ["count", "size", "to", "note"]
    assert fields["count"] == {"type": "integer", "description": "How many."}
    assert (fields["size"]["enum"], fields["speed"]["enum"]) == (["S", "L"], ["slow", "fast"])
    assert list(fields["to"]["properties"]) == ["street"]
    assert sent(agent).results == ["['Ada', 2, 'large', 'Elm', ' true ', 'slow']"]


def test_a_type_that_contains_itself_keeps_its_definition(drive):
    def count(root: Folder) -> int:
        return 1 + sum(map(count, root.folders))

    agent = make(call("count", root={"folders": [{}, {"folders": [{}]}]}), "ok", tools=[count])
    drive(agent)
    assert "Folder" in sent(agent).tools["count"]["parameters"]["$defs"]
    assert sent(agent).results == ["4"]


def test_tools_keep_their_order_and_the_first_of_a_name_wins(drive):
    schema = {"type": "object", "properties": {"text": {"type": "string", "maxLength": 9}}}
    raw = {"type": "function", "function": {"name": "raw"}}
    named = tool(name="sum", description="Sums.", strict=True, instructions="Unsent", add_instructions=False)(add)
    given = Function(name="say", parameters=schema, entrypoint=echo)
    agent = make(call("say", text="first"), "ok", tools=[named, raw, given, Function.from_callable(add, "say")])
    drive(agent)
    tools = sent(agent).tools
    assert list(tools) == ["sum", "raw", "say"]
    assert (tools["sum"]["description"], tools["sum"]["strict"]) == ("Sums.", True)
    assert (tools["raw"], tools["say"]["parameters"]) == (raw["function"], schema)
    assert (sent(agent).system, sent(agent).results) == ("", ["first"])


def test_every_kind_of_function_can_be_a_tool(drive):
    async def later():
        return {"a": 1}

    def letters():
        yield from "ab"

    async def digits():
        for digit in (1, 2):
            yield digit

    def nothing():
        pass

    tools = [later, letters, digits, nothing]
    agent = make([call(each.__name__) for each in tools], "ok", tools=tools)
    drive(agent)
    assert sent(agent).results == ["{'a': 1}", "ab", "12", "None"]


def test_each_bad_call_gets_an_error_in_its_place_and_the_run_goes_on(drive):
    def crash():
        raise KeyError("no such order")

    def leave():
        raise SystemExit(3)

    async def leave_later():
        raise SystemExit(4)

    async def give_up():
        raise asyncio.CancelledError

    failures = {
        "no tool 'nope'": call("nope"),
        "valid JSON": ToolCall("add", "{a:"),
        "finite": ToolCall("add", '{"a": 1e999, "b": 1}'),
        "JSON object": ToolCall("add", "[1, 2]"),
        "b: Field required": call("add", a=1),
        "no such order": call("crash"),
        "SystemExit: 3": call("leave"),
        "SystemExit(4)": call("leave_later"),
        "CancelledError": call("give_up"),
    }
    agent = make([*failures.values(), call("add", a=1, b=2)], "Sorry", tools=[add, crash, leave, leave_later, give_up])
    response = drive(agent)
    *errors, result = sent(agent).results
    assert [words for words, error in zip(failures, errors, strict=True) if words not in error] == []
    assert [each.tool_call_error for each in response.tools] == [True] * len(failures) + [False]
    assert (result, response.content) == ("3", "Sorry")


def test_calls_overlap_where_the_driver_can_but_their_results_keep_call_order(drive):
    opened = threading.Event()

    def enter() -> bool:
        return opened.wait(PATIENCE if drive.side_by_side else 0)

    def unlock() -> str:
        opened.set()
        return "open"

    agent = make([call("enter"), call("unlock")], "ok", tools=[enter, unlock])
    drive(agent)
    assert sent(agent).results == [str(drive.side_by_side), "open"]


def test_calls_that_take_the_agent_each_see_the_state_that_the_last_one_left(drive):
    def count(agent) -> int:
        agent.session_state["n"] += 1
        return agent.session_state["n"]

    def double(agent):
        agent.session_state["n"] *= 2

    calls = [call("count"), call("echo", text="doubled"), call("count")]
    agent = make(calls, "ok", tools=[count, tool(pre_hook=double)(echo)], session_state={"n": 1})
    drive(agent)
    assert sent(agent).results == ["2", "doubled", "5"]


def test_the_injected_agent_shows_this_run(drive):
    def whoami(agent) -> str:
        return f"{agent.name} {agent.user_id} {agent.session_id} {agent.run_id}"

    agent = make(call("whoami"), "ok", tools=[whoami])
    drive(agent, user_id="ann", session_id="a")
    response = drive(agent, session_id="b")
    assert sent(agent).results == [f"Ada None b {response.run_id}"]


def test_hooks_wrap_a_call_from_the_outside_in(drive):
    def outer(name, proceed, arguments):
        return f"{name}({proceed(**arguments)})"

    async def inner(name, proceed, arguments):
        return await proceed(text=arguments["text"].upper())

    def before(fc):
        fc.arguments["text"] += "!"

    def after(agent, fc):
        seen.append((agent.name, fc.function.name, fc.result))

    seen = []
    hooked = tool(pre_hook=before, post_hook=after, tool_hooks=[inner])(echo)
    agent = make(call("echo", text="hi"), "ok", tools=[hooked], tool_hooks=[outer])
    drive(agent)
    assert (sent(agent).results, seen) == (["echo(HI!)"], [("Ada", "echo", "echo(HI!)")])


def test_a_result_can_be_shown_and_can_end_the_run(drive):
    tools = [tool(show_result=True)(echo), tool(stop_after_tool_call=True)(add)]
    agent = make(["Look: ", call("echo", text="shown")], call("add", a="x"), call("add", a=1, b=2), tools=tools)
    streamed = drive.stream(agent)
    assert streamed.text == streamed.response.content == "Look: shown"
    assert (len(agent.model.requests), streamed.response.tools[-1].result) == (3, "3")


def test_a_tool_can_steer_the_model_and_stop_the_run(drive):
    def find():
        raise RetryAgentRun("Use digits", user_message="Again", messages=[{"role": "user", "content": "Please"}])

    def spend():
        raise StopAgentRun("Over budget")

    agent = make([call("find"), call("add", a=1, b=2)], call("spend"), tools=[find, spend, add])
    response = drive(agent)
    assert sent(agent).texts[2:] == ["Use digits", "3", "Again", "Please"]
    assert (response.status, response.messages[-1].text) == (response.status.completed, "Over budget")


def test_at_the_call_limit_there_is_one_last_request_without_tools(drive):
    agent = make(lambda _: [call("add", a=1, b=1)] * 2, tools=[add], tool_call_limit=3)
    response = drive(agent)
    assert [request.tool_choice for request in agent.model.requests] == [None, None, "none"]
    assert [each.result == "2" for each in response.tools] == [True] * 3 + [False] * 3


def test_a_forced_call_covers_only_the_first_request(drive):
    forced = {"type": "function", "function": {"name": "add"}}
    agent = make(call("add", a=1, b=2), "ok", tools=[add], tool_choice=forced)
    drive(agent)
    assert [request.tool_choice for request in agent.model.requests] == [forced, None]


@pytest.mark.parametrize(("ttl", "asked"), [(60, ["a", "b"]), (0, ["a", "b", "a"])])
def test_cached_results_are_kept_by_arguments_until_they_expire(drive, tmp_path, ttl, asked):
    @tool(cache_results=True, cache_dir=tmp_path, cache_ttl=ttl)
    def rate(key: str) -> str:
        seen.append(key)
        return key.upper()

    seen = []
    agent = make(*[call("rate", key=key) for key in "aba"], "ok", tools=[rate])
    drive(agent)
    assert (seen, sent(agent).results) == (asked, ["A", "B", "A"])


def test_a_cached_tool_that_sees_the_user_is_cached_for_each_user(drive, tmp_path):
    @tool(cache_results=True, cache_dir=tmp_path)
    def balance(agent) -> str:
        return agent.user_id

    agent = make(call("balance"), "ok", tools=[balance])
    results = [drive(agent, user_id=user, session_id=user).tools[0].result for user in ("ann", "bob")]
    assert results == ["ann", "bob"]


def test_a_toolkit_applies_its_options_to_its_tools(drive, tmp_path):
    class Shop(Toolkit):
        def __init__(self):
            self.asked = 0
            super().__init__(
                name="shop",
                tools=[self.price, add],
                instructions="SHOP RULES",
                add_instructions=True,
                exclude_tools=["add"],
                show_result_tools=["close"],
                stop_after_tool_call_tools=["close"],
                cache_results=True,
                cache_ttl=60,
                cache_dir=tmp_path,
            )
            self.register(echo, name="close")

        def price(self) -> int:
            self.asked += 1
            return self.asked

    other = Toolkit(tools=[add, echo], include_tools=["add"], instructions="Unsent")
    agent = make(call("price"), call("price"), call("close", text="Bye"), tools=[Shop(), other])
    assert drive(agent).content == "Bye"
    assert list(sent(agent).tools) == ["price", "close", "add"]
    assert (sent(agent).system, sent(agent).results) == ("SHOP RULES", ["1", "1"])
