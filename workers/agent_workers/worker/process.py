"""One worker process: its connections, its background threads, and the way from a task to its steps."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, ParamSpec, TypeVar, cast

import redis

from agent_core.observability import telemetry
from agent_core.support.ids import new_id
from agent_workers import logs
from agent_workers.errors import Unavailable, Unreadable
from agent_workers.ledger import claims, fleet, formats, gates, parking
from agent_workers.ledger.claims import Claim, ClaimRequest, LeaseOwner
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import NOTIFICATION
from agent_workers.ledger.rows import Outbox, StepStatus
from agent_workers.transport.streams.writer import Writer
from agent_workers.worker.agents import AgentFinder
from agent_workers.worker.instrumentation import FLUSH_SECONDS, Instrumentation
from agent_workers.worker.leases import Lease, Leases
from agent_workers.worker.notifications import send_notification
from agent_workers.worker.step import Attempt
from agent_workers.worker.sweeper import TICK_SECONDS, Sweeper
from agent_workers.worker.threads import UserThreads
from agent_workers.worker.transcripts import TranscriptCache

if TYPE_CHECKING:
    from agent_workers.celery_app.node import Node

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_DEFER_SECONDS = 0.5
_REREAD_SECONDS = 5


class Process:
    def __init__(self, node: Node) -> None:
        self.node, self.settings, self.registry, self.notifiers = node, node.settings, node.registry, node.notifiers
        self.ledger = Ledger(self.settings.database)
        self.broker = node.new_broker()
        self.lease_owner = LeaseOwner(node.name, self.settings.lease_seconds)
        self.worker_info = fleet.WorkerInfo(
            id=new_id(), name=node.name, queues=node.queues, agents=list(self.registry.agents)
        )
        self.instrumentation = Instrumentation(self.ledger, self.broker, self.worker_info)
        self.threads = UserThreads(self)
        # A connection of its own, so that steps which wait for a lock can't starve the heartbeat.
        self._heartbeat_ledger = Ledger(self.settings.database)
        self.leases = Leases(self._heartbeat_ledger, self.lease_owner, self.worker_info, node.profiles)
        self.agents = AgentFinder(self.registry, self.ledger, self.leases, self.lease_owner.lease_seconds)
        self.transcripts = TranscriptCache()
        self.writer = Writer(self.broker)
        self.sweeper = Sweeper(self)
        self._one_suspect = threading.Lock()
        self._stopped = threading.Event()
        self._threads: list[threading.Thread] = []

    @property
    def draining(self) -> bool:
        return self.node.drain.has_begun

    def start(self) -> None:
        # Leases have a thread to themselves, so that a slow sweep can't make this process look dead.
        jobs = {
            "leases": lambda: self._repeat(self._keep_leases),
            "sweeper": lambda: self._repeat(self.sweeper.sweep),
            "counts": lambda: self._repeat(self.instrumentation.keep, FLUSH_SECONDS),
            "watch": lambda: self._repeat(self.threads.watch),
            "redis": self.writer.run,
        }
        self._threads = [
            threading.Thread(target=job, name=f"agent-workers-{name}", daemon=True) for name, job in jobs.items()
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self.writer.stop()
        self.threads.close()
        for thread in self._threads:
            thread.join(timeout=2)
        with suppress(Unavailable):
            self.release_steps()
            fleet.leave(self.ledger, self.worker_info)
        self.instrumentation.flush()
        self.ledger.close()
        self._heartbeat_ledger.close()
        self.broker.close()

    def release_steps(self) -> None:
        if self.leases.held:
            self.tell(self.leases.release_steps())
        self.writer.send()

    def run_step(self, step_id: str, task_id: str | None = None, *, orphaned: bool = False) -> list[StepStatus]:
        """Claims the step, and goes on for as long as a commit claims the next. Gives how each went."""
        statuses: list[StepStatus] = []
        if self.draining:  # it may exit at any moment, and a claim would be left to run out
            self.retry_on_outage(claims.postpone, self.ledger, step_id, 0)
            return statuses
        with ExitStack() as suspicion:
            claim = self._claim(step_id, suspicion)
            if claim and self.draining:  # the claim may have waited out an outage
                self.retry_on_outage(claims.unclaim, self.ledger, claim.step, StepStatus.delayed)
                return statuses
            while claim:
                lease = self.leases.hold(claim.step)
                try:
                    with logs.about(claim.step):
                        claim = self._carry_out(claim, lease, task_id, statuses, orphaned)
                except Unreadable as error:
                    self._pass_up(cast("Claim", claim), error)
                    break
                finally:
                    self.leases.release(lease)
                    suspicion.close()
        return statuses

    def _claim(self, step_id: str, suspicion: ExitStack) -> Claim | None:
        """One suspect at a time, so that a poisonous step can't keep taking the same neighbours with it."""
        if claim := self.retry_on_outage(claims.claim, self.ledger, ClaimRequest(step_id), self.lease_owner):
            return claim
        if not self._one_suspect.acquire(blocking=False):
            self.retry_on_outage(claims.postpone, self.ledger, step_id, _DEFER_SECONDS)
            return None
        suspicion.callback(self._one_suspect.release)
        return self.retry_on_outage(
            claims.claim, self.ledger, ClaimRequest(step_id, may_be_suspect=True), self.lease_owner
        )

    def _carry_out(
        self, claim: Claim, lease: Lease, task_id: str | None, statuses: list[StepStatus], orphaned: bool
    ) -> Claim | None:
        formats.require_known(claim.run.format)
        if claim.step.kind == NOTIFICATION:
            statuses.append(send_notification(self, claim, outbox := Outbox()))
            self.tell(outbox, task_id)
            return None
        agent, forced_outcome = self.retry_on_outage(self.agents.find, claim, orphaned)
        if agent is None:  # in a rolling deploy, another worker has it
            reason = f"Worker {self.lease_owner.name} doesn't have the agent {claim.run.agent}."
            self.retry_on_outage(parking.park, self.ledger, claim, reason, _DEFER_SECONDS)
            return None
        committed = Attempt(self, claim, lease, agent).carry_out(forced_outcome)
        if committed is None:
            return None
        statuses.append(committed.status)
        telemetry.count(committed.decision)
        self.instrumentation.note_commit(claim, committed, time.monotonic() - lease.since)
        self.tell(committed.outbox, task_id)
        return committed.next

    def _pass_up(self, claim: Claim, error: Unreadable) -> None:
        """The run isn't failed: a newer worker may read it, and someone may mend a damaged one."""
        if claim.step.reason != str(error):
            log.warning("Step %s of run %s waits for another worker: %s", claim.step.label, claim.step.run_id, error)
        # A run in a newer format is woken only by newer workers. Any other comes back to this one.
        delay = _DEFER_SECONDS if claim.run.format > formats.NEWEST else _REREAD_SECONDS
        self.retry_on_outage(parking.park, self.ledger, claim, str(error), delay)
        self.retry_on_outage(parking.free_session, self.ledger, claim.run, outbox := Outbox())
        self.tell(outbox)

    def tell(self, outbox: Outbox, task_id: str | None = None) -> None:
        with suppress(Unavailable, redis.RedisError):  # the sweeper comes by every gate anyway
            for key in outbox.gates:
                gates.admit(self.ledger, key, self.broker.room, outbox)
        self.writer.post(self.broker.commands(outbox, task_id))

    def retry_on_outage(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Waits out a database outage, until the process stops or its drain is over."""
        pause = 0.05
        while True:
            try:
                return action(*args, **kwargs)
            except Unavailable:
                self.leases.note_outage()
                if self._stopped.wait(pause) or self.node.drain.is_over:
                    raise
                pause = min(pause * 2, 1)

    def _keep_leases(self) -> None:
        self.node.drain.enforce(self)
        self.leases.keep()

    def _repeat(self, job: Callable[[], None], seconds: float = TICK_SECONDS) -> None:
        last_problem = None
        while not self._stopped.is_set():
            try:
                job()
                last_problem = None
            except Exception as error:
                if isinstance(error, Unavailable):
                    self.leases.note_outage()
                if type(error) is not last_problem:
                    log.warning("%s", error, exc_info=not isinstance(error, Unavailable | redis.RedisError))
                last_problem = type(error)
            self._stopped.wait(seconds)
