"""A tool's children in the ledger: their pauses, their budgets, and their races with a cancellation."""

import pytest

from agent_core import BudgetExceeded, RunStatus, ToolContext, tool, workflow
from agent_core.testing import call
from agent_workers.ledger import erase
from tests.control.rig import race
from tests.control.test_waits import DAY, answer, pass_days
from tests.scenarios.scripts import make, transfer


def test_a_question_from_below_a_paused_child_joins_the_pause_at_the_top(stage):
    @workflow
    def leaf(days: int, context: ToolContext) -> bool:
        context.sleep(days * DAY)
        return context.confirm(f"After {days}?")

    @workflow
    def middle(context: ToolContext) -> list:
        return [each.content for each in context.map(leaf, [0, 2])]

    @workflow
    def top(context: ToolContext) -> list:
        return context.run(middle).content

    stage.offer(leaf, middle, top)
    handle = stage.submit(top)
    stage.work()
    for days, asked in (1, ["After 0?"]), (2, ["After 0?", "After 2?"]):
        pass_days(stage, days)
        assert [each.question for each in handle.result(0).tools] == asked
    answer(stage, handle)
    assert (handle.result(0).content, stage.open_steps()) == ([True, True], [])


def test_a_child_that_its_parents_budget_stopped_goes_on_after_a_retry(stage):
    talker = make("one two three", name="Talker")

    @workflow(token_budget=9)
    def chatter(context: ToolContext) -> list:
        return [each.content for each in context.map(talker, ["Hi"] * 4, concurrency=1)]

    stage.offer(talker, chatter)
    handle = stage.submit(chatter)
    stage.work()
    with pytest.raises(BudgetExceeded):
        handle.result(0)
    handle.retry()
    stage.work()
    assert (handle.result(0).content, len(talker.model.requests)) == (["one two three"] * 4, 4)


def test_a_signal_and_a_cancellation_of_those_who_wait_for_it_do_not_deadlock(stage):
    @workflow
    def listener(key: str, context: ToolContext) -> None:
        context.wait_for(key)

    @workflow
    def crowd(key: str, context: ToolContext) -> None:
        context.map(listener, [key] * 8)

    stage.offer(listener, crowd)
    handle = stage.submit(crowd, "go")
    stage.work()
    assert race(2, lambda index: handle.cancel() if index else stage.client.signal("go")) == [None, None]
    stage.work()
    assert (handle.status(), stage.open_steps()) == (RunStatus.cancelled, [])


def test_a_failed_run_is_pruned_with_the_waits_that_its_paused_child_has_kept(stage):
    def listen(context: ToolContext) -> None:
        context.wait_for("never")

    pay = tool(lambda: "paid", name="pay", requires_confirmation=True)
    clerk = make([call("listen"), call("pay")], name="Clerk", tools=[listen, pay])
    lead = make([transfer("clerk"), transfer("talker")], team=[clerk, make("word " * 500, name="Talker")])
    handle = stage.submit(lead, token_budget=400)
    claim = stage.work_up_to("member")  # the talker's report, which is over the budget
    stage.work()
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    stage.work()
    assert (handle.status(), [step.kind for step in stage.open_steps()]) == (RunStatus.error, ["signal"])
    assert (len(list(erase.prune(stage.ledger, -1))), stage.open_steps()) == (1, [])
