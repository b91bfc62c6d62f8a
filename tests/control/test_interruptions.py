"""What is kept of an attempt that was cut off, and what erases it."""

import threading
from unittest.mock import Mock

import pytest
import redis
import sqlalchemy as sa

from agent_core import RunStatus
from agent_core.testing import call
from agent_core.values.failure import Failure
from agent_core.values.outcomes import Failed
from agent_workers.inspection import fates
from agent_workers.ledger import claims, erase, interruptions, outline, reads, tables
from agent_workers.ledger.interruptions import Interruption
from agent_workers.ledger.rows import StepStatus
from agent_workers.transport.drafts import Drafts
from tests.scenarios.scripts import add, make
from tests.support.waiting import wait_until
from tests.ui.agents import nap

ADD = call("add", a=1, b=2)


def fates_of(ledger, handle):
    run = reads.run(ledger, "", handle.run_id)
    return list(fates.of_calls(outline.read(ledger, run), run, reads.whole_state(ledger, run)).values())


def states_of(stage, handle):
    return [fate.state for fate in fates_of(stage.ledger, handle)]


@pytest.mark.parametrize("book", ["short", "long" * 10_000], ids=["whole", "in parts"])
def test_calls_of_one_tool_are_told_apart_before_and_after_a_worker_notes_the_cancel(stage, book):
    run = stage.submit(make([ADD] * 4, tools=[add], session_state={"book": book}))
    _, given_back, returned = (stage.work_up_to("tool") for _ in range(3))
    claims.unclaim(stage.ledger, given_back.step, StepStatus.gated)
    run.cancel()
    interruptions.note(stage.ledger, returned.step, Interruption(ending="returned", result="3"))

    expected = ["interrupted", "never started", "finished late", "never started"]
    assert states_of(stage, run) == expected
    stage.work()
    assert states_of(stage, run) == expected


def test_a_call_that_began_before_a_failure_and_a_retry_is_not_said_never_to_have_started(stage):
    run = stage.submit(make([ADD] * 3, tools=[add]))
    _, failing = stage.work_up_to("tool"), stage.work_up_to("tool")
    failure = Failed(effect=failing.step.effect, failure=Failure.of(RuntimeError("No disk")))
    stage.publish(stage.commit(failing, failure).outbox)
    stage.work()
    assert run.status() is RunStatus.error
    assert states_of(stage, run) == ["interrupted", "interrupted", "never started"]

    run.retry()
    claims.unclaim(stage.ledger, stage.work_up_to("tool").step, StepStatus.ready)
    run.cancel()
    stage.work()
    assert states_of(stage, run) == ["interrupted", "interrupted", "never started"]


def test_a_call_whose_wait_was_over_is_said_to_have_begun(stage):
    run = stage.submit(make(call("nap"), tools=[nap]))
    stage.work()
    stage.pass_time(100_000)
    claims.unclaim(stage.ledger, stage.work_up_to("tool").step, StepStatus.ready)
    run.cancel()
    stage.work()
    assert states_of(stage, run) == ["interrupted"]


def test_a_run_that_an_earlier_release_cancelled_claims_no_more_than_its_state_says(stage):
    run = stage.submit(make([ADD] * 2, tools=[add]))
    stage.work_up_to("tool")
    run.cancel()
    stage.work()
    with stage.ledger.connect() as connection:
        connection.execute(tables.runs.update().values(state=sa.func.replace(tables.runs.c.state, "abandoned", "gone")))
    assert states_of(stage, run) == ["interrupted", "not running"]


def test_notes_add_up_in_any_order(stage):
    stage.submit(make(ADD, tools=[add]))
    step = stage.work_up_to("tool").step
    for known in (Interruption("Once upon", ending="returned", result="3"), Interruption("Once", process="gone")):
        interruptions.note(stage.ledger, step, known)
    assert stage.rows(sa.select(*tables.interruptions.c["text", "ending", "result"])) == [
        ("Once upon", "returned", "3")
    ]


@pytest.mark.parametrize("by", ["prune", "erase_session"])
def test_erasing_a_run_takes_its_notes_and_a_later_one_brings_nothing_back(stage, by):
    run = stage.submit(make(ADD, tools=[add]))
    step = stage.work_up_to("tool").step
    run.cancel()
    stage.work()
    interruptions.note(stage.ledger, step, Interruption("Secret"))
    assert stage.rows(sa.select(tables.interruptions.c.text)) == [("Secret",)]

    list(erase.prune(stage.ledger, -1)) if by == "prune" else erase.erase_session(stage.ledger, "", run.session_id)
    interruptions.note(stage.ledger, step, Interruption(ending="returned", result="Secret"))
    assert stage.rows(sa.select(tables.interruptions)) == []


def test_a_result_that_comes_before_its_worker_has_heard_of_the_cancel_is_kept(rig):
    submitted = threading.Event()

    def pay() -> str:
        submitted.wait()
        run.cancel()
        return "paid\0" + "!" * 100_000

    run = rig.submit(make(call("pay"), tools=[pay]))
    submitted.set()
    [result] = wait_until(lambda: [fate.result for fate in fates_of(rig.process.ledger, run) if fate.result])
    assert (result[:4], result[-2:], len(result)) == ("paid", "!…", 100_001)
    assert run.status() is RunStatus.cancelled


def test_a_silent_redis_is_waited_for_once_however_many_runs_were_cut_off(stage):
    for _ in range(3):
        stage.submit(make("Hi"))
    cut_off = [stage.work_up_to("model").step for _ in range(3)]
    broker = Mock(**{"redis.xrevrange.side_effect": redis.TimeoutError})
    Drafts.keep(stage.ledger, broker, cut_off)
    assert broker.redis.xrevrange.call_count == 1
