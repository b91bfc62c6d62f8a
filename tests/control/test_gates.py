"""Limits that hold across the fleet."""

import time

import sqlalchemy as sa

from agent_core import Agent, Reply, Usage, tool
from agent_core.run.gates import tool_gate
from agent_core.support.engine import lock_name
from agent_core.testing import ScriptedModel, call
from agent_workers.ledger.directory import ListNames
from agent_workers.ledger.fleet import WorkerInfo, join
from agent_workers.ledger.planning import STARTED
from agent_workers.ledger.tables import steps
from agent_workers.transport.celery_formats import list_name
from tests.control.rig import PATIENCE, Hold, statuses, steps_of
from tests.proofs.stage import Stage
from tests.scenarios.scripts import add, make, transfer
from tests.support.waiting import wait_until

ONE_AT_A_TIME = tool(max_concurrency=1)(add)


def test_a_dead_workers_permit_comes_back(stage):
    run = stage.submit(make([call("add", a=1, b=2)] * 2, "Done", tools=[ONE_AT_A_TIME]))
    stage.work_up_to("tool")
    assert (statuses(run, "tool"), stage.messages) == (["running", "gated"], [])
    stage.pass_time()
    assert statuses(run, "tool") == ["ready", "gated"]
    stage.work()
    assert run.result(0).content == "Done"


def test_a_queue_whose_workers_are_gone_gives_its_permits_to_one_that_has_some(stage):
    script = [call("add", a=1, b=2)] * 2, "Done"
    batch = stage.submit(make(*script, name="Batch", queue="batch", tools=[ONE_AT_A_TIME]))
    stage.work_up_to("tool")
    stage.pass_time()
    stage.messages.clear()
    join(stage.ledger, WorkerInfo(id="1", name="left", queues=["agents"], agents=["Ada"]), PATIENCE)

    chat = stage.submit(make(call("add", a=1, b=2), "Done", tools=[ONE_AT_A_TIME]))
    claim = stage.work_up_to("tool")
    assert (claim.step.run_id, statuses(batch, "tool")) == (chat.run_id, ["gated", "gated"])
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    stage.work()
    assert (chat.result(0).content, batch.result(0).content) == ("Done", "Done")


def test_a_gate_serves_higher_priorities_first_and_members_inherit_theirs(stage):
    clerk = make(call("add", a=1, b=2), "Three", name="Clerk", tools=[ONE_AT_A_TIME])
    leader = make(transfer("clerk"), "Done", team=[clerk])
    holder = stage.submit(clerk)
    stage.work_up_to("tool")
    waiting = {}
    for priority in ("low", "normal", "high"):
        waiting[stage.submit(leader, priority=priority).run_id] = priority
        stage.work()
    holder.cancel()
    served = []
    for _ in waiting:
        claim = stage.work_up_to("tool")
        served.append(waiting[claim.step.root_run_id])
        stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    assert served == ["high", "normal", "low"]
    lists = ListNames()
    assert list_name(lists, "agents", claim.step.rank) == list_name(lists, "agents", STARTED), (
        "a permit must not wait behind new runs"
    )


def test_a_frozen_worker_that_has_a_gates_lock_keeps_no_other_waiting(postgres_url):
    with Stage(postgres_url) as stage:
        run = stage.submit(make(call("add", a=1, b=2), "Three", tools=[ONE_AT_A_TIME]))
        with stage.ledger.transaction() as frozen:
            frozen.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            lock_name(frozen, "gate", tool_gate(ONE_AT_A_TIME).key)
            stage.work()
            assert statuses(run, "tool") == ["gated"]
        stage.pass_time()
        stage.work()
        assert run.result(0).content == "Three"


def test_a_thousand_waiting_steps_hold_no_slot_and_are_never_touched(rig):
    hold = Hold(max_concurrency=2)
    run = rig.submit(make([call("hold")] * 1002, tools=[hold.tool]))
    hold.entered(2)

    def waiting():
        """A row's xmin changes with every write to it."""
        query = sa.select(steps.c.id, sa.literal_column("xmin::text")).where(steps.c.status == "gated")
        with rig.process.ledger.connect() as connection:
            return set(connection.execute(query))

    before = waiting()
    for _ in range(3):
        rig.process.sweeper.sweep()
    assert rig.submit(make("Through", name="Other")).result(PATIENCE).content == "Through"
    assert (waiting(), len(before), len(hold.calls)) == (before, 1000, 2)
    assert rig.process.broker.redis.llen(list_name(ListNames(), "agents", STARTED)) == 0
    rig.client.delete_session(run.session_id)


def test_calls_keep_to_a_tools_rate_and_waiting_is_no_attempt(rig):
    ended = []

    @tool(rate_limit="3/second")
    def ping() -> str:
        ended.append(time.monotonic())
        return "pong"

    began = time.monotonic()
    run = rig.submit(make([call("ping")] * 7, "Done", tools=[ping]))
    assert run.result(PATIENCE).content == "Done"
    assert [moment - began >= index // 3 for index, moment in enumerate(sorted(ended))] == [True] * 7
    assert {step.attempt for step in steps_of(run, "tool")} == {1}


def test_agents_with_one_model_share_its_requests_per_minute(rig):
    one, other = (Agent(name=name, model=ScriptedModel(id="scarce", requests_per_minute=2)) for name in ("A", "B"))
    for agent in (one, other):
        rig.submit(agent).result(PATIENCE)
    third = rig.submit(one)
    wait_until(lambda: statuses(third, "model") == ["gated"], PATIENCE)
    rig.process.sweeper.sweep()
    assert (statuses(third, "model"), len(one.model.requests)) == (["gated"], 1)


def test_the_tokens_that_a_reply_used_hold_back_the_next_request(rig):
    costly = Reply("Costly", usage=Usage(output_tokens=10**6))
    agent = Agent(name="Wordy", model=ScriptedModel(costly, id="wordy", tokens_per_minute=1000))
    rig.submit(agent).result(PATIENCE)
    second = rig.submit(agent)
    wait_until(lambda: statuses(second, "model") == ["gated"], PATIENCE)
    rig.process.sweeper.sweep()
    assert (statuses(second, "model"), len(agent.model.requests)) == (["gated"], 1)
