"""Steps that are in the ledger when a deploy makes their tool stricter."""

import pytest

from agent_core import tool
from agent_core.run.calls import OUTCOME_UNKNOWN
from agent_core.testing import call
from tests.scenarios.scripts import make, sent


def payer(paid, **options):
    @tool(**options)
    def pay() -> str:
        paid.append(1)
        return "Paid"

    return pay


@pytest.mark.parametrize("waits", ["at a gate", "for a retry"])
def test_a_waiting_step_pauses_for_the_approval_that_its_tool_now_needs(stage, waits):
    pay = payer(paid := [], max_concurrency=1)
    run = stage.submit(make([call("pay"), call("pay")], "Done", tools=[pay]), timeout=100)
    claim = stage.work_up_to("tool")
    outcome = stage.perform(claim)
    pay.requires_confirmation = True
    if waits == "at a gate":
        stage.publish(stage.commit(claim, outcome).outbox)
    else:
        stage.pass_time()
        stage.work()
        run.retry()
    stage.work()
    waiting = run.result(0).tools_requiring_confirmation
    assert (len(waiting), paid) == (1 if waits == "at a gate" else 2, [1])

    run.resume([each.model_copy(update={"confirmed": True}) for each in waiting])
    stage.work()
    assert (run.result(0).content, len(paid)) == ("Done", 1 + len(waiting))


@pytest.mark.parametrize("begun", ["before the deploy", "after it"])
@pytest.mark.parametrize("ending", ["lost", "timed out"])
def test_an_interrupted_call_is_not_repeated_once_its_tool_is_at_most_once(stage, ending, begun):
    pay = payer(paid := [])
    agent = make(call("pay"), "Done", tools=[pay])
    run = stage.submit(agent, timeout=100 if ending == "timed out" else None)
    claim = stage.work_up_to("tool")
    if begun == "after it":
        pay.at_most_once = True
        stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
        claim = stage.work_up_to("tool")
        assert (claim.step.at_most_once, paid) == (True, [])
    stage.perform(claim)
    pay.at_most_once = True
    stage.pass_time()
    stage.work()
    if ending == "timed out":
        run.retry()
        stage.work()
    assert (run.result(0).content, sent(agent).results, paid) == ("Done", [OUTCOME_UNKNOWN], [1])
