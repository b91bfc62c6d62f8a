"""Waiting in one process, where it differs from workers, and the options that are refused at once."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest

from agent_core import RunStatus, SqliteStorage, StepFailed, ToolContext, tool, workflow
from agent_core.testing import call
from tests.scenarios.scripts import make, sent, transfer
from tests.scenarios.test_waits import approving


def nap(context: ToolContext, seconds: float) -> str:
    context.sleep(seconds)
    return "Rested."


def test_no_timeout_counts_while_a_member_sleeps(monkeypatch):
    clock = SimpleNamespace(time=time.time, monotonic=lambda: 0)
    monkeypatch.setattr("agent_core.local.run.time", clock)
    member = make(call("nap", seconds=0.2), "Up.", name="Night", tools=[nap], run_timeout=60)
    leader = make(transfer("night"), "Done.", team=[member], run_timeout=60)
    waits = []
    for event in leader.run("Hi", stream=True, stream_intermediate_steps=True):
        if event.event == "RunWaiting":
            waits += [(wait.kind, wait.run_id == event.run_id) for wait in event.waiting_for]
            clock.monotonic = lambda: 1000
    assert (leader.run_response.content, waits) == ("Done.", [("sleep", False)])


def test_a_caller_who_stops_waiting_cancels_a_sleeping_run():
    agent = make(call("nap", seconds=1000), "Done.", tools=[nap])
    events = agent.run("Hi", stream=True, stream_intermediate_steps=True)
    next(event for event in events if event.event == "RunWaiting")
    events.close()
    assert agent.run_response.status is RunStatus.cancelled

    async def give_up():
        events = await agent.arun("Hi", stream=True, stream_intermediate_steps=True)
        while (await anext(events)).event != "RunWaiting":
            pass
        await events.aclose()

    agent.model = make(call("nap", seconds=1000)).model
    asyncio.run(give_up())
    assert [run.status for run in agent._local.storage.runs(agent.session_id)] == [RunStatus.cancelled] * 2


def test_another_process_continues_a_pause_with_its_steps_and_children(tmp_path):
    log = []

    def deploy():
        @workflow
        def clerk(item: str, context: ToolContext) -> bool:
            return context.confirm(f"Order {item}?")

        def order(context: ToolContext) -> bool:
            context.step("log", log.append, "once")
            return context.run(clerk, "tea").content

        return make(call("order"), "Done.", tools=[order], storage=SqliteStorage("s", db_file=tmp_path / "s.db"))

    paused = approving(deploy().run("Hi"))
    (later := deploy()).continue_run(run_id=paused.run_id, updated_tools=paused.tools)
    assert (sent(later).results, log) == (["True"], ["once"])


def test_a_context_that_a_unit_test_makes_runs_steps_and_refuses_to_wait():
    context = ToolContext(idempotency_key="key")
    assert (context.step("add", sum, (1, 2)), context.idempotency_key) == (3, "key")
    with pytest.raises(StepFailed) as raised:
        context.step("divide", divmod, 1, 0)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    with pytest.raises(RuntimeError, match="only when an agent has called it"):
        context.sleep(1)


def test_a_tool_that_timed_out_is_not_retried_beside_a_step_that_still_runs():
    begun, release = threading.Event(), threading.Event()

    @tool(timeout=0.3, retries=2, delay_between_retries=0)
    async def charge(context: ToolContext) -> None:
        await context.astep("charge", lambda: (log.append("charge"), begun.set(), release.wait(30)))

    log = []
    make(call("charge"), "Done.", tools=[charge]).run("Hi")
    begun.wait(30)
    release.set()
    assert log == ["charge"]


def test_a_parent_is_not_entered_again_when_its_child_wakes():
    entries = []

    @workflow
    def leaf(context: ToolContext) -> None:
        for _ in range(3):
            context.sleep(0.01)

    @workflow
    def middle(context: ToolContext) -> None:
        entries.append(1)
        context.run(leaf)

    @workflow
    def top(context: ToolContext) -> None:
        context.run(middle)

    top.run()
    assert entries == [1, 1]


async def decide(cents):
    return True


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda: tool(nap, expires_after=5), "expires_after needs one of"),
        (lambda: tool(nap, requires_confirmation=True, expires_after=-1), "from 0 seconds"),
        (lambda: tool(nap, requires_confirmation=lambda cents: True), "no parameter 'cents'"),
        (lambda: tool(nap, requires_confirmation=decide), "can't be async"),
        (lambda: workflow(divide), "its parameter 'by' needs a default"),
        (lambda: workflow(nap, model=None), "model"),
        (lambda: workflow(nap).run(1, images=[{"url": "https://example.com/a.png"}]), "only a message"),
    ],
)
def test_a_mistake_is_refused_at_once(build, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        build()


def divide(number: int, by: int) -> float:
    return number / by
