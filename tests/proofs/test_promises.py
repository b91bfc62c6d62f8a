"""A model-based test of the promises: Hypothesis plays the broker, the workers, the clock and the callers."""

import itertools
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from agent_core import Conflict, RunStatus
from agent_core.values.failure import Failure
from agent_core.values.outcomes import Failed, Suspended
from agent_workers import RunHandle, SessionBusy
from agent_workers.ledger import states
from agent_workers.ledger.rows import ACTIVE, WAIT_KINDS
from agent_workers.ledger.tables import journal, runs
from tests.chaos import workload
from tests.proofs.stage import Stage

EXAMPLES = int(os.environ.get("PROOF_EXAMPLES", 9))
WAIT_SECONDS = 3000
"""A timer outlasts the first time that the leases run out, but not the second."""


@dataclass
class Accepted:
    handle: RunHandle
    plan: str
    may_be_cancelled: bool = False
    corrections: list[str] = field(default_factory=list)


class Promises(RuleBasedStateMachine):
    def __init__(self, stage):
        super().__init__()
        stage.clear()
        self.stage, (self.agent, relay) = stage, workload.build(self.executed, wait_seconds=WAIT_SECONDS)
        stage.offer(self.agent, relay)
        self.accepted, self.executions = {}, defaultdict(list)
        self.in_flight = []
        """Claims and their outcomes, on workers that may have been given up for lost."""
        self.revoked = set()
        """Tokens whose lease has run out."""
        self.committed = set()
        """The names of the executions whose outcome was committed."""
        self.latest = None
        self.broken = []
        """Promises that were broken inside a tool, where an exception would only become the tool's result."""
        self.is_calm = False
        """The faults have stopped."""
        self.numbers = itertools.count()

    def executed(self, kind, name, attempt):
        self.executions[top := name.split(".")[0]].append((kind, name, attempt))
        if self.stage.rows(sa.select(runs.c.id).filter_by(run_id=top, status=RunStatus.cancelled.value)):
            self.broken.append(f"{kind} {name} began in a cancelled run")
        if kind != "step":
            self.latest = kind, name
        elif self.stage.rows(sa.select(journal.c.entry).filter_by(kind="step", name=name)):
            self.broken.append(f"step {name} ran again after its commit")
        elif not self.is_calm and self.chance.random() < 0.15:  # it strikes between the step and its commit
            try:
                self.chance.choice([self.let_every_lease_run_out] * 3 + [self.cancel, self.send, self.signal])()
            except Exception as error:
                self.broken.append(error)

    @initialize(chance=st.randoms(use_true_random=True))
    def begin(self, chance):
        self.chance = chance
        self.submit()

    @rule()
    def something_happens(self):
        """Weighted, since with a rule for each, most examples are over before any run has got far."""
        sent, held = bool(self.stage.messages), bool(self.in_flight)
        weights = {
            self.submit: 2 * (len(self.accepted) < 4),
            self.cancel: 0.3,
            self.signal: 1,
            self.send: 0.5,
            self.resume_and_retry: 2,
            self.deliver: 6 * sent,
            self.work_undisturbed: 3 * sent,
            self.break_down: 0.7 * sent,
            self.lose_every_message: 0.3 * sent,
            self.commit: 6 * held,
            self.crash_before_the_commit: 0.5 * held,
            self.let_every_lease_run_out: 1 + 2 * (not sent),
        }
        [event] = self.chance.choices(list(weights), weights.values())
        note(event.__name__)
        event()

    def take_one_of(self, items):
        return items.pop(self.chance.randrange(len(items)))

    # Callers

    def submit(self):
        choose, name = self.chance.choice, f"r{next(self.numbers)}"
        plan, on_busy = choose(workload.PLANS), choose(["queue"] * 3 + ["reject", "interrupt", "steer", None])
        options = {"session_id": choose(["shared", "shared", "other", None]), "timeout": choose([None, 3000])}
        options |= {"on_busy": on_busy} if on_busy else {"start_at": timedelta(seconds=WAIT_SECONDS)}
        with suppress(SessionBusy):
            message = workload.message(name, plan)
            handle = self.stage.submit(self.agent, message, run_id=name, **options)
            if handle.run_id != name:  # it has steered that run
                self.accepted[handle.run_id].corrections.append(message)
                return
            for earlier in self.accepted.values():
                earlier.may_be_cancelled |= on_busy == "interrupt" and earlier.handle.session_id == handle.session_id
            self.accepted[name] = Accepted(handle, plan)

    def cancel(self):
        run = self.chance.choice(list(self.accepted.values()))
        before, run.may_be_cancelled = run.handle.status(), True
        run.handle.cancel()
        has_ended = before in (RunStatus.completed, RunStatus.error)
        assert run.handle.status() is (before if has_ended else RunStatus.cancelled)

    def signal(self):
        """It may come before, during or after its wait, and more than once."""
        if keys := self.signal_keys():
            self.stage.client.signal(key := self.chance.choice(keys), key)

    def signal_keys(self):
        return [key for name, run in self.accepted.items() for key in workload.signals(name, run.plan)]

    def send(self):
        run = self.chance.choice(list(self.accepted.values()))
        with suppress(Conflict):
            run.handle.send(text := f"Note {len(run.corrections)}.")
            run.corrections.append(text)

    def resume_and_retry(self):
        for handle in self.stage.client.list(status="paused"):
            handle.resume(workload.confirmed(handle.result(0))[: self.chance.choice([1, None])])
        for handle in self.stage.client.list(status="error"):
            handle.retry()

    # The broker and the workers

    def deliver(self):
        step_id = self.take_one_of(self.stage.messages)
        if self.chance.random() < 0.2:  # it comes again, perhaps much later
            self.stage.messages.append(step_id)
        self.take_up(self.stage.claim(step_id))

    def commit(self):
        then = self.chance.choice(["publish"] * 5 + ["crash", "commit again"])
        self.commit_and(then, *self.take_one_of(self.in_flight), claims_successor=self.chance.random() < 0.3)

    def work_undisturbed(self, steps=None):
        for _ in range(steps or self.chance.randint(1, 6)):
            if self.stage.messages and self.take_up(self.stage.claim(self.stage.messages.pop(0))):
                self.commit_and("publish", *self.in_flight.pop())

    def break_down(self):
        """Performing a step raises, which fails its run."""
        claim = self.stage.claim(self.take_one_of(self.stage.messages))
        if claim and claim.run.root is None and claim.step.kind in ("model", "tool", "prepare", *WAIT_KINDS):
            failure = Failed(effect=claim.step.effect, failure=Failure.of(OSError("Broken.")))
            self.in_flight.append((claim, failure, None))
        else:
            self.take_up(claim)

    def crash_before_the_commit(self):
        self.take_one_of(self.in_flight)

    def lose_every_message(self):
        self.stage.messages.clear()

    def let_every_lease_run_out(self):
        if all(step.lost < 3 for step in self.stage.open_steps()):  # else a step would be given up as poisonous
            self.revoked |= {claim.step.token for claim, *_ in self.in_flight}
            self.stage.pass_time()

    def take_up(self, claim):
        if claim:
            self.latest = None
            outcome = self.stage.perform(claim)
            assert self.broken == []
            assert self.latest not in self.committed, f"{self.latest} was made again after its commit"
            self.in_flight.append((claim, outcome, None if isinstance(outcome, Suspended) else self.latest))
        return claim

    def commit_and(self, then, claim, outcome, execution, *, claims_successor=False):
        if (committed := self.stage.commit(claim, outcome, claims_successor=claims_successor)) is None:
            return
        assert claim.step.token not in self.revoked, "a worker that had lost its lease committed"
        if execution and committed.status == "completed":
            self.committed.add(execution)
        if then == "commit again":  # the first answer was lost with the connection
            assert self.stage.commit(claim, outcome) is None, "one claim was committed twice"
        elif then == "publish":
            self.stage.publish(committed.outbox)
            self.take_up(committed.next)

    # The promises

    @invariant()
    def every_active_run_has_a_step_and_no_session_has_two_at_work(self):
        steps, everyone = self.stage.open_steps(), self.stage.rows(sa.select(runs))
        assert {run.id for run in everyone if run.status in ACTIVE} <= {step.run for step in steps}
        named = {run.run_id: run for run in everyone}

        def holder(run):  # a member works in its leader's turn, but a tool's child has a session of its own
            return holder(named[run.parent_run_id]) if run.path else run

        working = [step for step in steps if step.status not in ("queued", "waiting")]
        needs_no_turn = ("halt", "persist", *WAIT_KINDS)
        at_work = {holder(named[step.run_id]) for step in working if step.kind not in needs_no_turn}
        sessions = [run.session_id for run in at_work if run.status in ACTIVE]
        assert len(sessions) == len(set(sessions))
        assert all(run.place is not None for run in at_work if run.root is None and run.status in ACTIVE)
        assert sum(step.name == "scarce" and step.status in ("ready", "running") for step in steps) <= 3

    def teardown(self):
        """Once the faults stop, one worker with one slot brings every run to its end."""
        self.in_flight.clear()
        self.is_calm = True
        for key in self.signal_keys():
            self.stage.client.signal(key, key)
        for _ in range(40):
            self.resume_and_retry()
            if not self.stage.open_steps():
                break
            self.stage.pass_time()
            self.work_undisturbed(200)
        assert self.stage.open_steps() == []
        assert (
            self.stage.rows(sa.select(runs.c.run_id).where(runs.c.status.in_([*ACTIVE, RunStatus.paused.value]))) == []
        )
        for name, run in self.accepted.items():
            self.check(name, run)

    def check(self, name, run):
        root = sa.select(runs.c.id).filter_by(run_id=name).scalar_subquery()
        entries = self.stage.rows(sa.select(journal).filter_by(root=root).order_by(journal.c.entry))
        assert [entry.entry for entry in entries] == list(range(1, len(entries) + 1))
        assert list(workload.faults_in(self.executions[name], entries)) == []
        response = run.handle.result(0)
        session = self.stage.client.get_session(run.handle.session_id)
        assert [stored["status"] for stored in session.memory["runs"] if stored["run_id"] == name] == [response.status]
        if not (run.may_be_cancelled and response.status is RunStatus.cancelled):
            # A retry counts attempts afresh, so `take_up` has watched for repeats instead.
            assert list(workload.faults_in_answer(name, run.plan, response.content, [], entries, run.corrections)) == []
            counted = [each for each in session.state.get("counted", ()) if each.startswith(f"{name}.")]
            assert counted == workload.counts(name, run.plan)


@pytest.mark.timeout(60 * EXAMPLES)
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.parametrize("large", [states.LARGE, -1], ids=["whole", "in parts"])
def test_the_promises_hold_whatever_is_lost_doubled_late_or_killed(database, large, request, tmp_path, monkeypatch):
    monkeypatch.setattr(states, "LARGE", large)
    url = f"sqlite:///{tmp_path}/ledger.db" if database == "sqlite" else request.getfixturevalue("postgres_url")
    seeded = settings(
        max_examples=EXAMPLES,
        stateful_step_count=60,
        derandomize=True,
        database=None,
        phases=[Phase.generate],  # shrinking would take many minutes
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    with Stage(url) as stage:
        run_state_machine_as_test(lambda: Promises(stage), settings=seeded)
