"""Idempotency keys, on_busy and priority, when callers race."""

import pytest

from agent_core import RunStatus, tool
from agent_core.errors import Conflict
from agent_core.testing import call
from agent_workers import SessionBusy
from tests.control.rig import PATIENCE, Hold, race
from tests.scenarios.scripts import add, buy, make, shopper


@pytest.mark.parametrize("same", [{"idempotency_key": "k"}, {"run_id": "r"}, {"run_id": "r", "session_id": "s"}])
def test_callers_with_one_key_get_one_run(stage, same):
    agent = make()
    handles = race(6, lambda _: stage.submit(agent, on_busy="reject", **same))
    assert len({handle.run_id for handle in handles}) == len(stage.client.list()) == len(stage.messages) == 1


def test_of_different_requests_with_one_key_all_but_one_are_refused(stage):
    agent = make()
    results = race(6, lambda index: stage.submit(agent, f"Order {index}", idempotency_key="k"))
    assert [type(result) for result in results].count(Conflict) == 5


def test_reject_lets_one_caller_into_a_session(stage):
    agent = make()
    results = race(6, lambda _: stage.submit(agent, session_id="s", on_busy="reject"))
    assert [type(result) for result in results].count(SessionBusy) == 5
    stage.work()
    assert stage.submit(agent, session_id="s", on_busy="reject").status() is RunStatus.pending


def test_interrupt_leaves_only_the_last_caller_standing(stage):
    agent = make()
    race(6, lambda _: stage.submit(agent, session_id="s", on_busy="interrupt"))
    stage.work()
    assert [handle.status() for handle in stage.client.list()] == [RunStatus.completed] + [RunStatus.cancelled] * 5


def test_of_two_users_who_open_one_session_at_once_one_is_refused(stage):
    agent = make()
    results = race(2, lambda index: stage.submit(agent, session_id="contested", user_id=f"user{index}"))
    assert [type(result) for result in results].count(Conflict) == 1


def test_a_paused_run_holds_no_session_and_only_one_of_its_racing_answers_counts(stage):
    agent = make(call("add", a=1, b=2), "Three", tools=[tool(requires_confirmation=True)(add)])
    run = stage.submit(agent, session_id="paused")
    stage.work()
    other = stage.submit(make(name="Other"), session_id="paused", on_busy="reject")
    answers = [each.model_copy(update={"confirmed": True}) for each in run.result(0).tools]
    assert [type(result) for result in race(4, lambda _: run.resume(answers))].count(Conflict) == 3
    assert [step.run_id for step in stage.open_steps() if step.status == "ready"] == [other.run_id]
    stage.work()
    assert run.result(0).content == "Three"


def test_queued_runs_take_turns_in_the_order_in_which_they_were_accepted(rig):
    agent = make(shopper, tools=[buy])
    rig.offer(agent)
    race(8, lambda index: rig.submit(agent, f"item{index}", session_id="shop"))
    accepted = rig.client.list(session_id="shop")[::-1]
    assert accepted[-1].result(PATIENCE).content == ", ".join(handle.message for handle in accepted)


def test_interrupting_callers_and_busy_workers_leave_no_run_unfinished(rig):
    agent = make(shopper, tools=[buy])
    rig.offer(agent)
    batches = race(4, lambda _: [rig.submit(agent, "tea", session_id="hot", on_busy="interrupt") for _ in range(8)])
    endings = {handle.result(PATIENCE).status for batch in batches for handle in batch}
    assert endings <= {RunStatus.cancelled, RunStatus.completed}
    assert rig.submit(agent, "jam", session_id="hot").result(PATIENCE).content.endswith("jam")


def test_a_free_slot_goes_to_the_most_urgent_run(rig):
    blockers, last = Hold(), Hold()
    rig.submit(make([call("hold")] * 3, name="Three", tools=[blockers.tool]))
    freed = rig.submit(make(call("hold"), name="One", tools=[last.tool]))
    blockers.entered(3)
    last.entered()
    agent = make(lambda request: "Fine")
    runs = [rig.submit(agent, priority, priority=priority) for priority in ("low", "normal", "high") * 2]
    freed.cancel()
    for run in runs:
        run.result(PATIENCE)
    served = [request.messages[-1].text for request in agent.model.requests]
    assert served == ["high", "high", "normal", "normal", "low", "low"]
