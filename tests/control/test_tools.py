"""A tool's retries, timeout and at_most_once, and what its context tells it."""

import asyncio
import threading

import pytest
import sqlalchemy as sa

from agent_core import ToolContext, tool
from agent_core.run.calls import OUTCOME_UNKNOWN
from agent_core.testing import call
from agent_workers.ledger import claims
from agent_workers.ledger.rows import Outbox
from agent_workers.ledger.tables import journal
from tests.control.rig import PATIENCE, Hold, statuses
from tests.scenarios.scripts import add, make, outage, sent


def delays(stage):
    """Of the steps that back off: how long after the latest commit they are due."""
    [(latest,)] = stage.rows(sa.select(sa.func.max(journal.c.finished_at)))
    return [step.due - latest for step in stage.open_steps() if step.status == "delayed"]


def test_a_failing_tool_backs_off_ever_longer_under_one_key_and_then_the_model_gets_its_error(stage):
    seen = []

    @tool(retries=3, delay_between_retries=100, exponential_backoff=True)
    def flaky(context: ToolContext) -> str:
        seen.append((context.attempt, context.idempotency_key))
        raise OSError("No line")

    agent = make(call("flaky"), "Sorry", tools=[flaky])
    run = stage.submit(agent)
    for stated in (100, 200, 400):
        stage.work()
        assert stated <= delays(stage)[0] <= stated * 1.21
        stage.pass_time(stated - 60)
        assert stage.messages == []
        stage.pass_time(stated)
    stage.work()
    assert seen == [(attempt, seen[0][1]) for attempt in (1, 2, 3, 4)]
    assert (run.result(0).content, sent(agent).results) == ("Sorry", ["OSError: No line"])


def test_runs_that_fail_together_come_back_apart_and_none_before_retry_after(stage):
    agent = make(outage(429, retry_after=300), retries=1)
    waits = []
    for _ in range(4):
        stage.submit(agent)
        stage.work()
        waits += delays(stage)
        stage.clear()
    assert min(waits) >= 300 and max(waits) - min(waits) > 0.1


@pytest.mark.parametrize("at_most_once", [False, True])
@pytest.mark.parametrize("ending", ["lost", "drained", "timed out"])
def test_an_interrupted_call_is_repeated_unless_it_is_at_most_once(stage, ending, at_most_once):
    keys = []

    @tool(at_most_once=at_most_once)
    def pay(context: ToolContext) -> str:
        keys.append(context.idempotency_key)
        return "Paid"

    agent = make(call("pay"), "Done", tools=[pay])
    run = stage.submit(agent, timeout=100 if ending == "timed out" else None)
    claim = stage.work_up_to("tool")
    outcome = stage.perform(claim)
    if ending == "drained":
        claims.release_steps(stage.ledger, [claim.step], outbox := Outbox())
        stage.publish(outbox)
    else:
        stage.pass_time()
    assert stage.commit(claim, outcome) is None
    stage.work()
    if ending == "timed out":
        run.retry()
        stage.work()
    assert run.result(0).content == "Done"
    assert keys == [keys[0]] * (1 if at_most_once else 2)
    assert sent(agent).results == [OUTCOME_UNKNOWN if at_most_once else "Paid"]


def test_a_retry_makes_the_at_most_once_call_that_was_still_waiting_when_time_ran_out(stage):
    once = tool(at_most_once=True, max_concurrency=1)(add)
    run = stage.submit(make([call("add", a=1, b=2), call("add", a=3, b=4)], "Done", tools=[once]), timeout=10)
    stage.work_up_to("tool")
    stage.pass_time(20)
    stage.work()
    run.retry()
    stage.work()
    assert [each.result for each in run.result(0).tools] == [OUTCOME_UNKNOWN, "7"]


def test_drains_are_not_held_against_a_step(stage):
    run = stage.submit(make(call("add", a=1, b=2), "Three", tools=[add]))
    for _ in range(claims.MOST_LOST_WORKERS + 1):
        claims.release_steps(stage.ledger, [stage.work_up_to("tool").step], outbox := Outbox())
        stage.publish(outbox)
    stage.work()
    assert run.result(0).content == "Three"


def test_past_its_timeout_a_sync_tool_is_abandoned_and_an_async_one_cancelled(rig):
    hold, interrupted = Hold(timeout=0.2), threading.Event()

    @tool(timeout=1)
    async def dawdle() -> str:
        try:
            return await asyncio.sleep(PATIENCE, "Late")
        except asyncio.CancelledError:
            interrupted.set()
            raise

    agent = make([call("hold"), call("dawdle")], "Too slow", tools=[hold.tool, dawdle])
    run = rig.submit(agent)
    assert run.result(PATIENCE).content == "Too slow"
    assert ["timed out" in result for result in sent(agent).results] == [True, True]
    assert interrupted.wait(PATIENCE) and statuses(run, "tool") == ["failed", "failed"]
    hold.abandoned()


def test_progress_reaches_a_reader_while_the_tool_is_at_work(rig):
    hold = Hold()
    run = rig.submit(make(call("hold"), "Done", tools=[hold.tool]))
    hold.entered()
    hold.calls[0].progress("Half way")
    assert next(event for event in run.events() if event.event == "ToolCallProgress").content == "Half way"
    hold.release()
    assert run.result(PATIENCE).content == "Done"
