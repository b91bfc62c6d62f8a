"""Signals that the ledger has accepted, and that reach a state which doesn't expect them."""

from agent_core import RunStatus
from tests.scenarios.scripts import make, sent, transfer


def test_a_retried_leader_gets_the_result_that_its_member_had_reported_just_before_the_timeout(stage):
    clerk = make("Three", name="Clerk")
    leader = make(transfer("clerk"), "Done", team=[clerk])
    run = stage.submit(leader, timeout=100)
    stage.work_up_to("member")  # the step that carries the member's result, which the timeout drops
    stage.pass_time(101)
    stage.work()
    assert run.status() is RunStatus.error
    run.retry()
    stage.work()
    assert (run.result(0).content, stage.open_steps()) == ("Done", [])
    assert (len(clerk.model.requests), sent(leader).results[0].strip()) == (1, "Three")
