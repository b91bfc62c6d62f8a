"""Waits in the ledger, in orders of events that real workers would reach only by luck."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from agent_core import Conflict, RunStatus, StepFailed, ToolContext, tool, workflow
from agent_core.errors import RunFailed
from agent_core.testing import call
from agent_workers import SessionBusy
from agent_workers.ledger import erase, signals, tables, timers
from agent_workers.ledger.rows import Outbox
from tests.scenarios.scripts import buy, make, sent, transfer
from tests.scenarios.test_waits import approving

DAY = 86_400


def listen(agent, context: ToolContext) -> str:
    return f"{context.wait_for('reply', timeout=3 * DAY)} {agent.session_state.get('cart')}"


def listener(**options):
    return make(call("listen"), "Heard.", tools=[listen], **options)


def waits(handle):
    return [(wait.kind, wait.key) for wait in handle.waiting_for()]


def pass_days(stage, days):
    stage.pass_time(days * DAY)
    stage.work()


def answer(stage, handle):
    handle.resume(approving(handle.result(0)).tools)
    stage.work()


@pytest.mark.parametrize("in_a_team", [False, True])
def test_a_waiting_run_holds_no_session_or_clock_and_queues_for_its_session_when_it_wakes(stage, in_a_team):
    agent = listener(run_timeout=60)
    top = make(transfer("ada"), "Heard.", name="Lead", team=[agent], run_timeout=60) if in_a_team else agent
    handle = stage.submit(top, session_id="s")
    assert (waits(handle), stage.client.list(waiting=True)) == ([], [])
    stage.work()
    pass_days(stage, 1)
    [wait] = handle.waiting_for()
    assert (handle.status(), wait.kind, wait.key) == (RunStatus.running, "signal", "reply")
    assert abs(wait.until - datetime.now(UTC) - timedelta(days=2)) < timedelta(hours=1)
    assert [[each.run_id for each in stage.client.list(waiting=flag)] for flag in (True, False)] == [
        [handle.run_id],
        [],
    ]

    shopper = make(call("buy", item="tea"), "Bought.", name="Shopper", tools=[buy], add_history_to_messages=True)
    other = stage.submit(shopper, session_id="s")
    buying = stage.work_up_to("tool")
    assert "it waits, and will go on" in sent(shopper).results[0]
    stage.client.signal("reply", 40)
    stage.work()
    assert (len(agent.model.requests), waits(handle)) == (1, [])
    stage.publish(stage.commit(buying, stage.perform(buying)).outbox)
    stage.work()
    assert (other.result(0).content, handle.result(0).content) == ("Bought.", "Heard.")
    assert sent(agent).results == ["40 None" if in_a_team else "40 ['tea']"]
    assert stage.open_steps() == []


def test_a_member_may_wake_before_its_leader_has_noted_its_rest(stage):
    handle = stage.submit(make(transfer("ada"), "Done.", name="Lead", team=[listener()]))
    noting = stage.work_up_to("member")
    stage.client.signal("reply", 40)
    stage.work()
    assert stage.commit(noting, stage.perform(noting)) is None
    assert handle.result(0).content == "Done."


def test_a_waiting_run_is_counted_by_reject_and_cancelled_by_interrupt(stage):
    entries = []
    agent = make(call("listen"), "Heard.", tools=[tool(listen, pre_hook=lambda: entries.append(1))])
    handle = stage.submit(agent, session_id="s")
    stage.work()
    with pytest.raises(SessionBusy):
        stage.submit(agent, session_id="s", on_busy="reject")
    stage.submit(make(name="Other"), session_id="s", on_busy="interrupt")
    stage.client.signal("reply", 1)
    stage.work()
    assert (handle.status(), entries, stage.open_steps()) == (RunStatus.cancelled, [1], [])


def test_a_signal_is_its_tenants_own_comes_once_and_is_kept_for_seven_days(stage):
    agent = listener()
    early = [stage.submit(agent) for _ in range(2)]
    stage.work()
    signals.send(stage.ledger, "another tenant", "reply", "theirs", outbox := Outbox())
    assert outbox.steps == []
    for value in ({"a": 0, "b": True}, {"b": True, "a": 0}):
        stage.client.signal("reply", value)
    with pytest.raises(Conflict, match="another value"):
        stage.client.signal("reply", {"a": 0, "b": 1})
    timers.bring_forward(stage.ledger, 6.9 * DAY)
    late = stage.submit(agent)
    stage.work()
    assert {handle.result(0).tools[0].result for handle in (*early, late)} == {"{'a': 0, 'b': True} None"}

    timers.bring_forward(stage.ledger, 0.2 * DAY)
    too_late = stage.submit(agent)
    stage.work()
    assert (waits(too_late), signals.drop_expired(stage.ledger)) == ([("signal", "reply")], 2)


def test_a_signal_that_comes_after_the_deadline_is_too_late_even_if_no_worker_was_alive(stage):
    handle = stage.submit(listener())
    stage.work()
    timers.bring_forward(stage.ledger, 4 * DAY)
    stage.client.signal("reply", 40)
    pass_days(stage, 0)
    assert "TimeoutError" in handle.result(0).tools[0].result


def test_a_wait_outlives_a_lost_worker_and_a_deploy_that_adds_a_step_before_it(stage):
    log = []

    def version(*names):
        @workflow(name="buy")
        def purchase(item: str, context: ToolContext) -> list:
            for name in names:
                context.step(name, log.append, name)
            return [item, context.wait_for("price")]

        return purchase

    stage.offer(version("email"))
    handle = stage.client.submit("buy", "tea")
    lost = stage.work_up_to("tool")
    outcome = stage.perform(lost)
    pass_days(stage, 1)
    assert stage.commit(lost, outcome) is None
    stage.offer(version("check", "email"))
    stage.client.signal("price", 40)
    stage.work()
    assert (handle.result(0).content, log) == (["tea", 40], ["email", "check"])
    assert [(step.name, step.status) for step in handle.steps() if step.kind == "step"] == [
        ("email", "completed"),
        ("check", "completed"),
    ]


def test_a_worker_that_has_lost_its_claim_stores_no_step_and_goes_no_further(stage):
    log = []

    def two(context: ToolContext) -> None:
        for name in "ab":
            context.step(name, log.append, name)

    stage.submit(make(call("two"), "Done.", tools=[two]))
    lost = stage.work_up_to("tool")
    stage.pass_time()
    stage.perform(lost)
    assert (log, stage.rows(sa.select(tables.memos))) == (["a"], [])


def test_retry_repeats_only_the_uncaught_step(stage):
    tries = []

    def charge():
        tries.append("charge")
        return 1 / (tries.count("charge") - 1)

    @workflow
    def order(context: ToolContext) -> float:
        context.step("reserve", tries.append, "reserve")
        return context.step("charge", charge)

    stage.offer(order)
    handle = stage.submit(order)
    stage.work()
    with pytest.raises(StepFailed, match="Step 'charge' failed: ZeroDivisionError"):
        handle.result(0)
    handle.retry()
    stage.work()
    assert (handle.result(0).content, tries) == (1, ["reserve", "charge", "charge"])


@workflow
def sleeper(days: int, context: ToolContext) -> int:
    context.sleep(timedelta(days=days))
    return days


def test_children_are_cancelled_with_their_parent_and_go_on_after_its_retry(stage):
    talker = make("one two three", name="Talker")

    def both(context: ToolContext, name: str) -> list:
        return [each.content for each in context.map(name, ["2", "2"])]

    agent = make([call("both", name="sleeper"), call("both", name="Talker")], "Done.", tools=[both], token_budget=9)
    stage.offer(agent, talker, sleeper)
    handle = stage.submit(agent)
    stage.work()
    assert (handle.status(), stage.open_steps()) == (RunStatus.error, [])
    children = {step.child_run_id for step in handle.steps() if step.name == "sleeper"}
    assert [stage.client.get(child).status() for child in children] == [RunStatus.cancelled] * 2

    agent.token_budget = None
    handle.retry()
    stage.work()
    assert sorted(waits(handle)) == [("child", "sleeper"), ("sleep", None), ("sleep", None)]
    assert waits(stage.client.get(children.pop())) == [("sleep", None)]
    pass_days(stage, 2)
    assert sent(agent).results == ["[2, 2]", "['one two three', 'one two three']"]
    assert (len(talker.model.requests), handle.usage()["scripted"].requests) == (2, 4)


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_paused_run_below_a_failed_member_is_stopped_once_no_retry_can_need_it(stage, is_cancelled):
    pay = tool(lambda: "paid", name="pay", requires_confirmation=True)
    bob = make([call("listen"), call("pay")], name="Bob", tools=[listen, pay])
    ada = make([transfer("bob"), call("buy", item="tea")], team=[bob], tools=[buy], run_timeout=60)
    handle = stage.submit(make(transfer("ada"), "Done.", name="Lead", team=[ada]))
    stage.work_up_to("tool")  # Ada's call hangs while Bob pauses, until she times out
    stage.work()
    stage.pass_time(61)
    noting = stage.work_up_to("member")
    if is_cancelled:
        handle.cancel()
    else:
        stage.publish(stage.commit(noting, stage.perform(noting)).outbox)
    stage.work()
    statuses = stage.rows(sa.select(tables.runs.c.status).order_by(tables.runs.c.id))
    assert (statuses[1:], stage.open_steps()) == ([("ERROR",), ("CANCELLED",)], [])


def test_a_map_goes_on_while_its_run_is_paused_and_each_approval_expires_in_its_own_time(stage):
    @workflow
    def ask(days: int, context: ToolContext) -> bool:
        return not days or context.confirm(f"In {days}?", expires_after=days * DAY)

    @workflow
    def asks(days: list[int], context: ToolContext) -> list:
        return [each.content for each in context.map(ask, days, concurrency=4)]

    stage.offer(ask, asks)
    handle = stage.submit(asks, [1, 0, 0, 0, 0, 3, 5])
    stage.work()
    assert [each.question for each in handle.result(0).tools] == ["In 1?", "In 3?", "In 5?"]
    pass_days(stage, 2)
    pass_days(stage, 2)
    assert [each.question for each in handle.result(0).tools] == ["In 5?"]
    answer(stage, handle)
    assert (handle.result(0).content, stage.open_steps()) == ([False, True, True, True, True, False, True], [])


def test_a_signal_during_a_pause_is_kept_for_the_resume_and_does_not_undo_it(stage):
    pay = tool(lambda: "paid", name="pay", requires_confirmation=True)
    handle = stage.submit(agent := make([call("listen"), call("pay")], "Done.", tools=[listen, pay]))
    stage.work()
    stage.client.signal("reply", 40)
    paused = approving(handle.result(0))
    handle.resume(paused.tools)
    resuming = stage.work_up_to("resume")
    with pytest.raises(Conflict):
        handle.resume(paused.tools)
    stage.publish(stage.commit(resuming, stage.perform(resuming)).outbox)
    stage.work()
    assert sent(agent).results == ["40 None", "paid"]


def test_a_run_that_starts_later_holds_up_nothing_until_then(stage):
    agent, when = make("Done."), datetime.now(UTC).replace(microsecond=0) + timedelta(days=2)
    later, sooner = (stage.submit(agent, session_id="s", start_at=at) for at in (when, timedelta(days=1)))
    now = stage.submit(agent, session_id="s", on_busy="reject")
    stage.work()
    assert [(wait.kind, wait.until) for wait in later.waiting_for()] == [("start", when)]
    pass_days(stage, 1.5)
    assert [each.status().name for each in (now, sooner, later)] == ["completed", "completed", "pending"]
    later.cancel()
    stage.work()
    assert stage.open_steps() == []
    for wrong in ({"start_at": 60}, {"start_at": when, "on_busy": "steer"}):
        with pytest.raises(ValueError, match="start_at"):
            stage.submit(agent, **wrong)


def test_a_maps_state_stays_small_and_its_memos_go_with_the_run(stage):
    @workflow
    def many(items: list[str], context: ToolContext) -> None:
        context.map(sleeper, items, concurrency=2)

    stage.offer(many, sleeper)
    handle = stage.submit(many, ["1"] * 2000)
    stage.work()
    assert max(size for (size,) in stage.rows(sa.select(sa.func.length(tables.runs.c.state)))) < 2000
    handle.cancel()
    stage.work()
    assert len(list(erase.prune(stage.ledger, -1))) == 1
    assert stage.rows(sa.select(tables.memos)) == []


def test_a_message_that_was_taken_for_an_agents_fails_its_workflow_instead_of_losing_keys(stage):
    @workflow
    def echo(message: dict) -> dict:
        return message

    plain, with_role = (stage.submit(echo, {key: "admin", "count": 2}) for key in ("kind", "role"))
    stage.work()
    assert plain.result(0).content == {"kind": "admin", "count": 2}
    with pytest.raises(RunFailed, match="before any worker had this workflow"):
        with_role.result(0)
