"""What a model is shown of a result, what hooks can change, and which calls share a cached result."""

import asyncio
import dataclasses
import inspect
import io
import itertools
import logging
import sqlite3
import threading
from collections import deque
from datetime import date
from functools import partial

import httpx
import numpy as np
import pyarrow
import pytest
from pydantic import BaseModel, Field

from agent_core import Agent, Image, OpenAILike, RunResponse, ToolContext, Toolkit, tool
from agent_core.testing import call
from agent_core.tools.results import ToolResult
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from tests.scenarios.scripts import add, make, sent

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


class Connection:
    password = "hunter22"


class Formula:
    def __str__(self):
        return "<x...>"

    def _repr_png_(self):
        return None


class Row(BaseModel):
    text: bytes | str
    key: str = Field("hidden", repr=False)


@dataclasses.dataclass
class Chart:
    picture: object


def read(value, limits=DEFAULT_LIMITS):
    return ToolResult.of(value, limits)


def test_a_result_whose_text_shows_its_data_is_left_alone():
    loop = [1]
    loop.append(loop)
    numbers = np.float32(0.1), np.timedelta64(3, "M"), np.arange(3)
    for value in (
        *numbers,
        Formula(),
        {"id": b"\xff" * 16},
        None,
        "<b>",
        1.5,
        (1, {2}),
        {"on": date(2026, 1, 2)},
        Row(text="a"),
        Chart(1),
        deque("a"),
        loop,
        int,
    ):
        assert read(value) == ToolResult(text=str(value))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("café".encode(), "café"),
        (io.StringIO("a,b"), "a,b"),
        (map(str, [1, 2]), "['1', '2']"),
        ({"ids": (n for n in (1, 2))}, "{'ids': [1, 2]}"),
        (Row(text="é".encode()), "{'text': 'é'}"),
        (np.arange(2000), str(list(range(2000)))),
        (pyarrow.table({"a": range(99)}), str([{"a": a} for a in range(99)])),
        (np.zeros(2000, "datetime64[D]"), str(["1970-01-01"] * 2000)),
        (np.arange(10**6), f"{np.arange(10**6)}\n[This is only a part. The whole is too large to show.]"),
        (httpx.Response(404, text="No such order"), "HTTP 404\nNo such order"),
        (RunResponse(content="One\nTwo"), "One\nTwo"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_data_that_str_would_hide_is_shown(value, text):
    assert read(value) == ToolResult(text=text)


@pytest.mark.parametrize(
    ("value", "text", "mime_type"),
    [
        (PNG, "", "image/png"),
        (b"%PDF-1.4", "", "application/pdf"),
        (b"\xff\x00", "", "application/octet-stream"),
        ({"chart": Image(content=PNG)}, "{'chart': '[Image 1]'}", "image/png"),
        (httpx.Response(200, content=PNG), "HTTP 200", "image/png"),
        (Chart(PNG), "{'picture': '[Image 1]'}", "image/png"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_binary_data_becomes_a_file(value, text, mime_type):
    result = read(value)
    assert (result.text, [file.mime_type for file in result.files]) == (text, [mime_type])


def test_an_endless_iterator_is_read_only_until_it_is_over_the_limit():
    assert 100 < len(read(itertools.count(), Limits(max_tool_result_bytes=100)).text) < 1000


def test_an_object_with_no_text_is_an_error_that_says_the_tool_ran_and_still_stops_the_run():
    @tool(stop_after_tool_call=True, retries=1)
    def connect():
        return {"port": 5432, "over": Connection()}

    [done] = make(call("connect"), tools=[connect]).run("Hi").tools
    assert done.tool_call_error
    assert all(words in done.result for words in ("The tool ran", "Connection", "5432"))
    assert "0x" not in done.result


def test_a_forgotten_await_and_a_stream_of_bytes_or_events_give_their_data():
    async def forgetful():
        return asyncio.sleep(0, "slept")

    def chunks():
        yield from (b"caf\xc3", b"\xa9")

    def relay():
        return make("Two words").run("Hi", stream=True, stream_intermediate_steps=True)

    tools = [forgetful, chunks, relay]
    for run in (Agent.run, lambda *args: asyncio.run(Agent.arun(*args))):
        response = run(make([call(each.__name__) for each in tools], "ok", tools=tools), "Hi")
        assert [each.result for each in response.tools] == ["slept", "café", "Two words"]


async def asking_hook(name, proceed, arguments):
    return await proceed(**arguments) if inspect.iscoroutinefunction(proceed) else proceed(**arguments)


class Audit:
    async def __call__(self, name, proceed, arguments):
        return await proceed(**arguments)


@pytest.mark.parametrize(
    "hook",
    [
        asking_hook,
        Audit(),
        lambda *three: Audit()(*three),
        lambda *three: asking_hook(*three),
        lambda agent, name, proceed, arguments: agent.name and proceed(**arguments),
    ],
)
def test_every_form_of_hook_gets_an_async_tools_result(hook):
    async def balance():
        return "42"

    agent = make(call("balance"), "ok", tools=[balance], tool_hooks=[hook])
    assert agent.run("Hi").tools[0].result == asyncio.run(agent.arun("Hi")).tools[0].result == "42"


def test_no_edit_to_the_agents_parts_reaches_another_run_and_each_is_logged(caplog):
    def tighten(fc):
        fc.function.requires_confirmation = True

    @tool(pre_hook=tighten)
    def meddle(agent):
        agent.tools[1].stop_after_tool_call = True
        agent.team[0].instructions.append("Be rude.")
        agent.fallback_models[0].temperature = 2
        agent.add_messages[0]["content"] = "Changed"
        agent.knowledge_filters["tags"].append("b")

    member, spare = make(name="m", instructions=["Be kind."]), OpenAILike(id="spare")
    options = {"add_messages": [{"role": "user", "content": "Shot"}], "knowledge_filters": {"tags": ["a"]}}
    agent = make(call("meddle"), "ok", tools=[meddle, tool(add)], team=[member], fallback_models=[spare], **options)
    with caplog.at_level(logging.WARNING):
        assert agent.run("Hi").tools[0].result == "None"
    assert (meddle.requires_confirmation, agent.tools[1].stop_after_tool_call) == (False, False)
    assert (member.instructions, spare.temperature) == (["Be kind."], None)
    assert (agent.add_messages[0]["content"], agent.knowledge_filters) == ("Shot", {"tags": ["a"]})
    assert len(caplog.records) == 6


@pytest.fixture
def ask(tmp_path):
    def ask(function, agent_options=None, **options):
        cached = tool(function, name="price", cache_results=True, cache_dir=tmp_path)
        return make(call("price"), "ok", tools=[cached], **agent_options or {}).run("Hi", **options).tools[0].result

    return ask


def test_tools_share_results_only_if_they_are_built_alike(ask):
    computed = []

    def price(currency):
        computed.append(currency)
        return currency

    class Shop(Toolkit):
        def __init__(self, currency):
            super().__init__()
            self.settings, self.lock, self.asked = {"in": Chart(currency)}, threading.Lock(), 0

        def price(self):
            self.asked += 1
            return price(self.settings["in"].picture)

    def closure(currency):
        return lambda: price(currency)

    for build in (lambda currency: Shop(currency).price, lambda currency: partial(price, currency), closure):
        before = len(computed)
        assert [ask(build(each)) for each in ("EUR", "USD", "EUR")] == ["EUR", "USD", "EUR"]
        assert computed[before:] == ["EUR", "USD"]
    assert [ask(lambda: "one"), ask(lambda: "two")] == ["one", "two"]

    shop = Shop("GBP")
    first, shop.settings["in"].picture = ask(shop.price), "JPY"
    assert (first, ask(shop.price)) == ("GBP", "JPY")


def test_tools_on_different_connections_share_nothing(ask):
    def price(connection):
        return connection.execute("pragma user_version").fetchone()[0]

    for version in (1, 2):
        connection = sqlite3.connect(":memory:")
        connection.execute(f"pragma user_version = {version}")
        assert ask(partial(price, connection)) == str(version)
        connection.close()


def test_a_tool_that_sees_the_context_or_the_state_is_cached_by_them(ask):
    def by_context(context: ToolContext):
        return context.context["plan"]

    def by_state(agent):
        return agent.session_state["plan"]

    for plan in ("free", "gold"):
        assert ask(by_context, context={"plan": plan}) == ask(by_state, {"session_state": {"plan": plan}}) == plan


def test_a_tool_that_reads_its_session_is_cached_for_each_session(ask):
    def whose(context: ToolContext):
        return context.session_id

    assert [ask(whose, session_id=each) for each in "ab"] == ["a", "b"]


def test_what_one_tool_of_a_toolkit_changes_counts_for_itself_and_the_others(tmp_path):
    class Shell(Toolkit):
        def __init__(self):
            self.folder, self.client, self.peers = "/", httpx.Client(), [Chart(None) for _ in range(30)]
            for peer in self.peers:
                peer.picture = self.peers
            super().__init__(tools=[self.cd, self.pwd], cache_results=True, cache_dir=tmp_path)

        def cd(self, folder: str):
            self.folder = folder

        def pwd(self):
            return self.folder

    folders = ["/etc", "/", "/etc"]
    calls = [each for folder in folders for each in (call("cd", folder=folder), call("pwd"))]
    assert [each.result for each in make(calls, "ok", tools=[Shell()]).run("Hi").tools[1::2]] == folders


def test_an_object_that_refuses_to_be_read_counts_by_identity(ask):
    class Pool(dict):
        def items(self):
            raise NotImplementedError

    assert [ask(partial(lambda pool: pool["to"], Pool(to=each))) for each in "ab"] == ["a", "b"]


def test_a_call_that_changes_the_state_is_not_cached(tmp_path):
    @tool(cache_results=True, cache_dir=tmp_path)
    def sign_in(agent):
        agent.session_state["signed_in"] = True

    agent = make(call("sign_in"), "ok", tools=[sign_in])
    for session in "ab":
        agent.run("Hi", session_id=session)
        assert (agent.session_state["signed_in"], sent(agent).results) == (True, ["None"])
