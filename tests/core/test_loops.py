"""Where blocking callers and coroutines meet."""

import asyncio
import contextvars
import threading

import pytest

from agent_core import Toolkit
from agent_core.perform import effect
from agent_core.storage.in_process import InProcessStorage
from agent_core.testing import call
from tests.scenarios.scripts import make, outage, sent


async def later() -> str:
    await asyncio.sleep(0)
    return "Later"


def test_run_takes_async_tools_even_inside_an_event_loop():
    async def main():
        return make(call("later"), "ok", tools=[later]).run("Hi")

    assert asyncio.run(main()).tools[0].result == "Later"


@pytest.mark.parametrize("stream", [False, True])
def test_an_async_tool_can_make_a_blocking_run_of_its_own(stream):
    async def consult() -> str:
        list(inner.run("Hi", stream=stream))
        return inner.run_response.tools[0].result

    inner = make(call("later"), "ok", tools=[later])
    assert make(call("consult"), "ok", tools=[consult]).run("Hi").tools[0].result == "Later"


def test_run_calls_sync_tools_in_the_callers_thread():
    def where() -> int:
        return threading.get_ident()

    agent = make(call("where"), "ok", tools=[where])
    assert agent.run("Hi").tools[0].result == str(threading.get_ident())


def test_arun_runs_async_tools_on_the_callers_loop_and_all_tools_in_its_context():
    async def on_my_loop() -> str:
        return f"{asyncio.get_running_loop() is loops[0]} {request_id.get()}"

    def in_a_thread() -> str:
        return request_id.get()

    async def main():
        loops.append(asyncio.get_running_loop())
        request_id.set("r1")
        await agent.arun("Hi")

    loops, request_id = [], contextvars.ContextVar("request_id")
    agent = make([call("on_my_loop"), call("in_a_thread")], "ok", tools=[on_my_loop, in_a_thread])
    asyncio.run(main())
    assert sent(agent).results == ["True r1", "r1"]


def test_a_backoff_leaves_the_loop_free():
    async def main():
        events = await agent.arun("Hi", stream=True, stream_intermediate_steps=True)
        assert [(await anext(events)).event for _ in range(2)] == ["RunStarted", "RunRetrying"]
        waiting = asyncio.ensure_future(anext(events))
        other = await make().arun("Hi")
        assert (other.content, waiting.cancel()) == ("ok", True)

    agent = make(outage(), retries=1, delay_between_retries=3600)
    asyncio.run(main())


def test_arun_starts_no_thread_for_a_plain_async_tool(monkeypatch):
    started = []
    monkeypatch.setattr(effect, "in_thread", started.append)
    response = asyncio.run(make(call("later"), "ok", tools=[later]).arun("Hi"))
    assert (response.tools[0].result, started) == ("Later", [])


def storage_that_calls(blocking):
    class Watched(InProcessStorage):
        def head(self, session_id):
            blocking()
            return super().head(session_id)

        def save(self, update):
            blocking()
            super().save(update)

    return Watched()


def toolkit_that_calls(blocking):
    kit = Toolkit(tools=[later])
    kit.functions["later"].pre_hook = lambda: blocking()
    return kit


BLOCKING = {
    "instructions": lambda blocking: {"instructions": lambda: blocking()},
    "system_message": lambda blocking: {"system_message": lambda: blocking()},
    "user_message": lambda blocking: {"user_message": lambda: blocking()},
    "context": lambda blocking: {"context": {"now": lambda: blocking()}},
    "retriever": lambda blocking: {"retriever": lambda query: [{"text": blocking()}], "add_references": True},
    "tool_hooks": lambda blocking: {"tool_hooks": [lambda name, proceed, arguments: blocking()]},
    "toolkit": lambda blocking: {"tools": [toolkit_that_calls(blocking)]},
    "storage": lambda blocking: {"storage": storage_that_calls(blocking)},
}


@pytest.mark.parametrize("options", BLOCKING.values(), ids=BLOCKING)
def test_arun_keeps_what_may_block_off_the_loop(options):
    def blocking():
        threads.append(threading.current_thread())
        return "Text"

    threads = []
    agent = make(call("later"), "ok", **{"tools": [later], **options(blocking)})
    threads.clear()
    assert asyncio.run(agent.arun("Hi")).content == "ok"
    assert threads
    assert threading.current_thread() not in threads
