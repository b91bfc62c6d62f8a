"""Tenants take turns at a worker's slots and at gates."""

import json
import threading
from collections import Counter
from unittest.mock import Mock

import pytest

from agent_core import ToolContext, tool
from agent_core.testing import call
from agent_workers import Client
from agent_workers.inspection import metrics
from agent_workers.inspection.tree import RunTree
from agent_workers.ledger import fleet, reads, sweeps, tenants, turns
from agent_workers.ledger.directory import ListNames
from agent_workers.ledger.fleet import WorkerInfo
from agent_workers.ledger.planning import NORMAL
from agent_workers.ledger.rows import Outbox, columns
from agent_workers.ledger.tables import steps, workers
from agent_workers.transport import holds
from agent_workers.transport.celery_formats import list_name, task_message
from tests.control.rig import PATIENCE, Hold, statuses
from tests.scenarios.scripts import add, make
from tests.support.waiting import wait_until

SLOTS = 4


@pytest.fixture
def client_of(rig):
    """Gives a tenant's client. The worker sees its limits at once."""
    clients = []

    def connect(tenant, **limits):
        clients.append(client := Client(settings=rig.node.settings, tenant=tenant))
        client.set_limits(**dict.fromkeys(("share", "max_running", "max_priority")) | limits)
        rig.process.limits.expire()
        return client

    yield connect
    for client in clients:
        with client:
            for handle in (*client.list(status="pending"), *client.list(status="running")):
                handle.cancel()
    wait_until(lambda: not is_held(rig), PATIENCE, "the turns to end")


def is_held(rig):
    return holds.is_held(rig.process.broker, "agents")


def reasons(rig, tenant, handle):
    ledger = rig.process.ledger
    with ledger.connect() as connection:  # the rig's worker was given these agents after it had joined
        connection.execute(workers.update().values(agents=list(rig.node.registry.agents)))
    tree = RunTree(ledger, rig.process.broker, reads.run(ledger, tenant, handle.run_id))
    return [step.reason.text for step in tree.open if step.reason]


class Turnstile:
    """Its tool keeps a slot until the test lets one call go."""

    def __init__(self):
        self.entered, self._tickets = [], threading.Semaphore(0)

        def wait(context: ToolContext) -> str:
            self.entered.append(context.run_id)
            wait_until(lambda: context.cancelled or self._tickets.acquire(blocking=False), PATIENCE)
            return "through"

        self.agent = make(call("wait"), "Done", name="Waiter", tools=[wait])

    def filled(self, calls):
        wait_until(lambda: len(self.entered) == calls, PATIENCE, f"{calls} calls")

    def let_go(self, calls=1):
        self._tickets.release(calls)


def test_a_run_gets_the_next_free_slot_whatever_another_tenant_has_queued(rig, client_of, monkeypatch):
    monkeypatch.setattr(sweeps, "RESEND_AFTER", PATIENCE)  # or a slow claim would add a message to the queue
    turnstile, large, small = Turnstile(), client_of("large"), client_of("small")
    rig.offer(turnstile.agent)
    rig.offer(make(call("add", a=1, b=2), "Three", tools=[add]))
    backlog = large.submit_many("Waiter", ["Hi"] * SLOTS)
    turnstile.filled(SLOTS)
    backlog += large.submit_many("Waiter", ["Hi"] * 20, priority="high")
    assert (is_held(rig), rig.process.broker.queue_length("agents")) == (False, 20), "one tenant needs no turns"
    monkeypatch.undo()

    run = small.submit("Ada", "Hi")
    wait_until(lambda: is_held(rig) and not rig.process.broker.queue_length("agents"), PATIENCE)
    assert reasons(rig, "small", run) == ["Waiting for its tenant's turn in queue “agents”, which has a backlog."]
    shown = metrics.exposition(rig.process.ledger, rig.process.broker).decode()
    assert 'agent_workers_queue_depth{queue="agents"} 21.0' in shown

    turnstile.let_go()
    assert run.result(PATIENCE).content == "Three"
    turnstile.let_go()

    def goes_straight_again():
        rig.process.broker.redis.expire("aw:held:agents", 4)  # as if the large tenant had long been alone
        return not is_held(rig) and rig.process.broker.queue_length("agents")

    wait_until(goes_straight_again, PATIENCE)
    turnstile.let_go(len(backlog))
    assert {each.result(PATIENCE).content for each in backlog} == {"Done"}


def test_no_step_is_sent_for_a_slot_that_a_claimed_step_is_about_to_take(rig, client_of, monkeypatch):
    turnstile, large, small, dispatcher = Turnstile(), client_of("large"), client_of("small"), rig.process.dispatcher
    rig.offer(turnstile.agent)
    large.submit_many("Waiter", ["Hi"] * SLOTS)
    turnstile.filled(SLOTS)
    for client in (large, small):
        client.submit_many("Waiter", ["Hi"] * 2)
    wait_until(lambda: is_held(rig) and not rig.process.broker.queue_length("agents"), PATIENCE)

    claimed, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(dispatcher, "is_over_cap", lambda step: claimed.set() or not go_on.wait(PATIENCE))
    monkeypatch.setattr(turns, "offer", offer := Mock(wraps=turns.offer))
    turnstile.let_go()
    assert claimed.wait(PATIENCE)
    monkeypatch.setattr(turns, "unclaimed", looks := Mock(wraps=turns.unclaimed))
    wait_until(lambda: looks.call_count >= 2, PATIENCE)
    offers = offer.call_count
    go_on.set()
    assert offers == 1


def test_a_read_of_the_limits_that_began_before_a_change_does_not_hide_it(stage, monkeypatch):
    cached, read = stage.client._backend.shared.limits, tenants.limits_by_tenant

    def overtaken(ledger):
        monkeypatch.undo()
        before = read(ledger)
        stage.client.set_limits(share=3)
        return before

    monkeypatch.setattr(tenants, "limits_by_tenant", overtaken)
    cached.expire()
    assert [cached.of("").share for _ in range(2)] == [1, 3]


def test_a_tenant_runs_no_more_steps_than_its_cap_and_others_get_the_rest(rig, client_of):
    turnstile, capped = Turnstile(), client_of("capped", max_running=1)
    rig.offer(turnstile.agent)
    first = capped.submit("Waiter", "Hi")
    turnstile.filled(1)
    later = [capped.submit("Waiter", "Hi", priority=priority) for priority in ("low", "normal", "high")]
    wait_until(lambda: is_held(rig), PATIENCE)
    assert client_of("free").submit("idle", "Hi").result(PATIENCE).content
    # A step that was sent before the hold may be claimed, and is running until it has been put back.
    at_its_cap = "Waiting for its tenant's turn: the tenant may run 1 step at a time (max_running)."
    wait_until(lambda: all(reasons(rig, "capped", each) == [at_its_cap] for each in later), PATIENCE)
    wait_until(lambda: [each.status().name for each in later] == ["pending"] * 3, PATIENCE)
    for calls in (2, 3, 4):
        turnstile.let_go()
        turnstile.filled(calls)
    assert turnstile.entered == [each.run_id for each in (first, *reversed(later))]
    assert {step.attempt for each in later for step in each.steps()} == {1}, "being put back is no attempt"


def test_raising_a_cap_frees_the_steps_that_it_held_and_a_held_run_can_be_cancelled(rig, client_of):
    hold, client = Hold(), client_of("raised", max_running=1)
    rig.offer(make(call("hold"), "Done", tools=[hold.tool]))
    client.submit("Ada", "Hi")
    hold.entered()
    cancelled, _ = client.submit_many("Ada", ["Hi"] * 2)
    wait_until(lambda: is_held(rig), PATIENCE)
    cancelled.cancel()
    wait_until(lambda: statuses(cancelled, "halt") == ["completed"], PATIENCE)
    client_of("raised", max_running=None)
    hold.entered(2)


def test_held_steps_outlast_a_redis_that_loses_everything(rig, client_of):
    hold, client = Hold(), client_of("flushed", max_running=1)
    rig.offer(make(call("hold"), "Done", tools=[hold.tool]))
    runs = client.submit_many("Ada", ["Hi"] * 3)
    hold.entered()
    wait_until(lambda: is_held(rig), PATIENCE)
    rig.process.broker.redis.flushall()
    hold.release()
    assert [run.result(PATIENCE).content for run in runs] == ["Done"] * 3


def test_the_turns_stop_while_a_worker_of_the_first_release_is_alive(rig, client_of):
    hold, client = Hold(), client_of("mixed", max_running=1)
    rig.offer(make(call("hold"), "Done", tools=[hold.tool]))
    client.submit_many("Ada", ["Hi"] * 2)
    wait_until(lambda: is_held(rig), PATIENCE)
    old = WorkerInfo(id="old", name="old", queues=[], agents=[], format=1)
    fleet.join(rig.process.ledger, old, PATIENCE)
    hold.entered(2)
    fleet.leave(rig.process.ledger, old)
    wait_until(lambda: rig.process.sweeper.shared_format > 1, PATIENCE)


def test_a_hold_takes_back_only_steps_that_were_sent_out_of_turn(rig, stage):
    broker, lists, name = rig.process.broker, ListNames(), list_name(ListNames(), "unserved", NORMAL)
    stage.submit(make())
    [step] = stage.open_steps()
    step.queue = "unserved"
    others = [task_message("mail", f"m{n}", ['"delivery_tag": "aw-1'], "unserved", NORMAL) for n in range(3)]
    for other in others:
        broker.publish(Outbox(steps=[step] * 400))
        broker.redis.lpush(name, other)
    broker.send([holds.offer(lists, step)])
    holds.hold(broker, lists, "unserved")
    broker.publish(Outbox(steps=[step]))
    assert [json.loads(each)["headers"]["id"] for each in broker.redis.lrange(name, 0, -1)] == ["m2", "m1", "m0"]
    assert broker.queue_length("unserved") == 4
    broker.redis.delete(*broker.redis.keys("*unserved*"))


def submit_for(stage, tenant, agent, count=1, **options):
    stage.client._backend.tenant = tenant
    try:
        return [stage.submit(agent, **options).run_id for _ in range(count)]
    finally:
        stage.client._backend.tenant = ""


def set_limits(stage, tenant, **limits):
    stage.client._backend.for_tenant(tenant).set_limits(limits)


def test_an_offered_step_is_offered_again_only_once_its_message_must_be_lost(stage):
    ours = submit_for(stage, "a", make(), 2) + submit_for(stage, "a", make(), priority="high")
    theirs = submit_for(stage, "b", make())
    assert turns.waiting(stage.ledger, ["agents", "other"]) == {"a": ["agents"], "b": ["agents"]}
    offered = turns.offer(stage.ledger, {("agents", "a"): 2, ("agents", "b"): 5})
    assert [step.run_id for step in offered] == [ours[2], ours[0], *theirs]
    assert [step.run_id for step in turns.held(stage.ledger, "agents")] == [ours[1]]
    stage.claim(offered[0].id)
    assert turns.unclaimed(stage.ledger, [step.id for step in offered]) == {step.id for step in offered[1:]}
    stage.pass_time(10)
    assert len(turns.held(stage.ledger, "agents")) == 3


def test_a_step_that_the_first_release_inserts_gets_its_runs_tenant(stage):
    submit_for(stage, "a", make())
    [row] = map(columns, stage.open_steps())
    with stage.ledger.connect() as connection:
        connection.execute(steps.insert(), {name: row[name] for name in row if name != "tenant"} | {"id": "old"})
    assert [step.tenant for step in stage.open_steps()] == ["a", "a"]


def test_a_run_gets_no_higher_priority_than_its_tenant_may_have(stage):
    set_limits(stage, "a", max_priority="normal")
    asked = {submit_for(stage, "a", make(), priority=each)[0]: each for each in ("low", "normal", "high")}
    offered = turns.offer(stage.ledger, {("agents", "a"): 3})
    assert [asked[step.run_id] for step in offered] == ["normal", "high", "low"]


ONE_AT_A_TIME = tool(max_concurrency=1)(add)


def test_a_gate_admits_tenants_by_their_shares_whatever_their_priorities(stage):
    set_limits(stage, "three", share=3)
    agent = make([call("add", a=1, b=2)] * 20, "Done", tools=[ONE_AT_A_TIME])
    submit_for(stage, "one", agent, priority="high")
    claim = stage.work_up_to("tool")
    submit_for(stage, "three", agent, priority="low")
    stage.work()
    served = Counter()
    for _ in range(20):
        stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
        served[(claim := stage.work_up_to("tool")).step.tenant] += 1
    assert served["three"] in (15, 16)


def admit_steps_that_get_no_slot(stage, tenant, agent):
    """Runs the tenant's new run up to its tool calls, and drops their messages."""
    submit_for(stage, tenant, agent)
    claim = stage.work_up_to("model")
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    stage.messages.clear()


def at_the_gate(stage):
    return Counter((step.tenant, step.status) for step in stage.open_steps() if step.gate_key)


def test_permits_whose_steps_get_no_slot_go_to_a_tenant_that_has_none(stage):
    agent = make([call("add", a=1, b=2)] * 4, "Done", tools=[tool(max_concurrency=3)(add)])
    admit_steps_that_get_no_slot(stage, "early", agent)
    admit_steps_that_get_no_slot(stage, "late", agent)
    for _ in range(2):
        stage.pass_time(1)
        assert at_the_gate(stage) == {
            ("early", "ready"): 2,
            ("early", "gated"): 2,
            ("late", "ready"): 1,
            ("late", "gated"): 3,
        }


def test_a_tenant_at_its_cap_has_one_permit_until_another_tenant_needs_it(stage):
    set_limits(stage, "capped", max_running=1)
    submit_for(stage, "capped", make())
    stage.work_up_to("model")
    agent = make([call("add", a=1, b=2)] * 2, "Done", tools=[ONE_AT_A_TIME])
    admit_steps_that_get_no_slot(stage, "capped", agent)
    assert at_the_gate(stage) == {("capped", "ready"): 1, ("capped", "gated"): 1}
    admit_steps_that_get_no_slot(stage, "free", agent)
    stage.pass_time(1)
    assert at_the_gate(stage) == {("capped", "gated"): 2, ("free", "ready"): 1, ("free", "gated"): 1}
