"""Runs whose caller stops waiting."""

import asyncio
import signal
import threading
from contextlib import aclosing, closing

import pytest

from agent_core import Agent, Price, Reply, RunEvent, RunStatus, RunTimeout, SqliteStorage, ToolContext, Usage
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import buy, make, outage, sent, transfer
from tests.support.drivers import PATIENCE
from tests.support.waiting import wait_until


@pytest.fixture
def storage(tmp_path):
    return SqliteStorage("sessions", db_file=tmp_path / "sessions.db")


class Stall:
    """A reply that says one word and then waits until its request is closed."""

    def __init__(self):
        self.begun, self.closed = threading.Event(), threading.Event()

    async def __call__(self, request):
        if request.on_text:
            request.on_text("Well")
        try:
            self.begun.set()
            await asyncio.Event().wait()
        finally:
            self.closed.set()


def statuses(storage, session_id="s"):
    return [run["status"] for run in storage.read(session_id).memory["runs"]]


def test_closing_a_stream_cancels_its_run_and_its_request(storage):
    agent = make(stall := Stall(), storage=storage, session_id="s")
    events = agent.run("Hi", stream=True)
    assert next(events).content == "Well"
    events.close()
    assert (agent.run_response.is_cancelled, statuses(storage)) == (True, ["CANCELLED"])
    assert stall.closed.wait(PATIENCE)


def test_closing_an_async_stream_does_the_same(storage):
    async def read_one():
        events = await agent.arun("Hi", stream=True)
        await anext(events)
        await events.aclose()

    agent = make(stall := Stall(), storage=storage, session_id="s")
    asyncio.run(read_one())
    assert (stall.closed.is_set(), statuses(storage)) == (True, ["CANCELLED"])


@pytest.mark.parametrize("still_referred_to", [False, True])
def test_an_async_stream_that_is_left_unread_is_cancelled_as_its_loop_ends(storage, caplog, still_referred_to):
    async def read_one():
        events = await agent.arun("Hi", stream=True)
        await anext(events)
        return events if still_referred_to else None

    agent = make(Stall(), storage=storage, session_id="s")
    asyncio.run(read_one())
    wait_until(lambda: storage.read("s"))
    assert (statuses(storage), "already running" in caplog.text) == (["CANCELLED"], False)


def test_a_stream_closed_at_its_last_event_has_completed(storage):
    events = make(storage=storage, session_id="s").run("Hi", stream=True, stream_intermediate_steps=True)
    next(event for event in events if event.event == "RunCompleted")
    assert statuses(storage) == ["COMPLETED"]
    events.close()
    assert statuses(storage) == ["COMPLETED"]


def test_cancelling_a_task_cancels_its_members_and_tells_its_tools(storage):
    def linger(context: ToolContext) -> None:
        lingering.set()
        told.append(wait_until(lambda: context.cancelled))

    async def cancel_midway():
        task = asyncio.create_task(leader.arun("Hi"))
        await asyncio.to_thread(wait_until, lambda: stall.begun.is_set() and lingering.is_set())
        task.cancel()
        await task

    told, lingering, stall = [], threading.Event(), Stall()
    team = [make(stall, name="Bo")]
    leader = make([transfer("bo"), call("linger")], tools=[linger], team=team, storage=storage, session_id="s")
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_midway())
    assert (stall.closed.is_set(), statuses(storage)) == (True, ["CANCELLED"])
    wait_until(lambda: told)


def test_ctrl_c_cancels_the_run_keeps_its_state_and_leaves_a_valid_history(storage):
    def press() -> None:
        signal.raise_signal(signal.SIGINT)

    script = [call("buy", item="tea"), call("press")], "Unreached", "ok"
    agent = make(*script, tools=[buy, press], storage=storage, session_id="s", add_history_to_messages=True)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            agent.run("one")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert (statuses(storage), storage.read("s").state["cart"]) == (["CANCELLED"], ["tea"])
    agent.run("two")
    assert sent(agent).texts == ["two"]


@pytest.mark.parametrize("in_asyncio", [False, True])
@pytest.mark.parametrize("reply", [Stall(), outage()], ids=["stalled", "backing off"])
def test_a_leaders_timeout_ends_its_member_too(reply, in_asyncio):
    member = make(reply, name="Bo", retries=1, delay_between_retries=3600)
    leader = make(transfer("bo"), "Unreached", team=[member], run_timeout=0.2)
    with pytest.raises(RunTimeout):
        asyncio.run(leader.arun("Hi")) if in_asyncio else leader.run("Hi")
    assert len(leader.model.requests) <= 1


@pytest.mark.parametrize("awaited", [False, True])
def test_a_run_that_is_stopped_costs_what_its_members_had_spent_too(awaited):
    def paying(name, asked, **options):
        reply = Reply(tool_calls=[asked], usage=Usage(input_tokens=1))
        return Agent(name=name, model=ScriptedModel(reply, price=Price(1e6, 0)), **options)

    def is_deepest(event):
        return event.event is RunEvent.tool_call_started and event.agent_name == "inner"

    async def idle() -> str:
        await asyncio.Event().wait()

    async def stop_later():
        async with aclosing(await leader.arun("Go", stream=True)) as events:
            await anext(event async for event in events if is_deepest(event))

    inner = paying("inner", call("idle"), tools=[idle])
    leader = paying("leader", transfer("bo"), team=[paying("bo", transfer("inner"), team=[inner])])
    if awaited:
        asyncio.run(stop_later())
    else:
        with closing(leader.run("Go", stream=True)) as events:
            next(filter(is_deepest, events))
    assert (leader.run_response.status, leader.run_response.cost) == (RunStatus.cancelled, 3)
