"""One worker process: it builds the worker's parts, runs their background threads, and runs each task's steps."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import cast

import redis

from agent_core.observability import telemetry
from agent_core.support.ids import new_id
from agent_workers import logs
from agent_workers.errors import Unavailable, Unreadable
from agent_workers.ledger import claims, fleet, formats, interruptions, parking
from agent_workers.ledger.claims import Claim, ClaimRequest, LeaseOwner
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.gates import Gates
from agent_workers.ledger.interruptions import Interruption
from agent_workers.ledger.planning import NOTIFICATION
from agent_workers.ledger.rows import Outbox, Step, StepStatus
from agent_workers.ledger.tenants import CachedLimits
from agent_workers.registry import Registry
from agent_workers.settings import Settings
from agent_workers.transport.broker import Broker
from agent_workers.transport.streams.writer import Writer
from agent_workers.webhooks import WEBHOOK
from agent_workers.worker import endings
from agent_workers.worker.agents import AgentFinder
from agent_workers.worker.commits import Commits
from agent_workers.worker.dispatcher import Dispatcher
from agent_workers.worker.drain import Drain
from agent_workers.worker.hangs import HangWatch
from agent_workers.worker.instrumentation import FLUSH_SECONDS, Instrumentation
from agent_workers.worker.leases import Lease, Leases
from agent_workers.worker.notifications import Notification, Notifier, send_notification
from agent_workers.worker.outages import RetryOnOutage
from agent_workers.worker.publisher import Publisher
from agent_workers.worker.retention import Retention
from agent_workers.worker.runner import TaskRunner
from agent_workers.worker.step import Attempt, AttemptContext
from agent_workers.worker.sweeper import TICK_SECONDS, Sweeper
from agent_workers.worker.threads import UserThreads
from agent_workers.worker.trail import Trail
from agent_workers.worker.transcripts import TranscriptCache
from agent_workers.worker.witness import Witness

log = logging.getLogger(__name__)

_DEFER_SECONDS = 0.5
_REREAD_SECONDS = 5


class Process:
    def __init__(
        self,
        *,
        name: str,
        queues: list[str],
        slots: int,
        settings: Settings,
        registry: Registry,
        profiles: Callable[[], list[fleet.Profile]],
        broker: Broker,
        drain: Drain,
        runner: TaskRunner,
    ) -> None:
        self.settings, self.registry, self.broker, self._drain, self._runner = settings, registry, broker, drain, runner
        self._suspect_lock, self._stopped = threading.Lock(), threading.Event()
        self._background: list[threading.Thread] = []
        self.ledger = ledger = Ledger(settings.database)
        # The heartbeat has its own connection, so that steps which wait for a lock can't starve it.
        self._heartbeat_ledger = Ledger(settings.database)
        self._lease_owner = LeaseOwner(name, settings.lease_seconds)
        self._worker_info = fleet.WorkerInfo(
            id=new_id(), name=name, queues=queues, agents=list(registry.agents), version=settings.version, slots=slots
        )
        self.leases = Leases(self._heartbeat_ledger, self._lease_owner, self._worker_info, profiles)
        self.retry_on_outage = RetryOnOutage(self.leases, drain, self._stopped)
        self.writer = Writer(broker, broker.events_ttl)
        self.limits = CachedLimits(ledger)
        self.publisher = Publisher(ledger, Gates(ledger, self.limits), broker, self.writer)
        self.dispatcher = Dispatcher(
            ledger=ledger,
            broker=broker,
            limits=self.limits,
            queues=queues,
            slots=slots,
            drain=drain,
            fleet_takes_turns=lambda: self.sweeper.shared_format > formats.WHOLE,  # 0.1.0 reads no other
        )
        self.notifiers: dict[str, Notifier] = {WEBHOOK: self._call_webhook}
        self._agents = AgentFinder(registry, ledger, self.leases)
        self._instrumentation = Instrumentation(ledger, broker, self._worker_info)
        hangs = HangWatch(settings, drain, self._instrumentation, exit_process=lambda: self._exit(failed=True))
        self.user_threads = UserThreads(runner, hangs, settings.lease_seconds)
        self.sweeper = Sweeper(
            ledger=ledger,
            broker=broker,
            publisher=self.publisher,
            registry=registry,
            queues=queues,
            leases=self.leases,
            instrumentation=self._instrumentation,
            drain=drain,
            retention=Retention(settings.retention, ledger, broker),
            run_step=self.run_step,
            on_ready_steps=self.dispatcher.wake,
        )
        commits = Commits(
            settings=settings,
            ledger=ledger,
            lease_owner=self._lease_owner,
            agents=self._agents,
            drain=drain,
            retry_on_outage=self.retry_on_outage,
            shared_format=lambda: self.sweeper.shared_format,
            is_held=lambda queue: queue in self.dispatcher.held,
        )
        self._attempt_context = AttemptContext(
            settings=settings,
            ledger=ledger,
            lease_owner=self._lease_owner,
            retry_on_outage=self.retry_on_outage,
            broker=broker,
            writer=self.writer,
            publisher=self.publisher,
            transcripts=TranscriptCache(),
            user_threads=self.user_threads,
            commits=commits,
            limits=self.limits,
            witness=partial(Witness, process=self._worker_info.id, note=self._note_interruption),
        )

    @property
    def draining(self) -> bool:
        return self._drain.has_begun

    def start(self) -> None:
        # Leases are renewed in their own thread, so that a slow sweep can't make this process look dead.
        loops = {
            "leases": lambda: self._repeat(self._keep_leases),
            "sweeper": lambda: self._repeat(self.sweeper.sweep),
            "dispatcher": lambda: self._repeat(self.dispatcher.dispatch, 0),
            "counts": lambda: self._repeat(self._instrumentation.report, FLUSH_SECONDS),
            "watch": lambda: self._repeat(self.user_threads.watch),
            "redis": self.writer.run,
        }
        self._background = [
            threading.Thread(target=loop, name=f"agent-workers-{name}", daemon=True) for name, loop in loops.items()
        ]
        for thread in self._background:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self.dispatcher.wake()
        self.writer.stop()
        self.user_threads.close()
        for thread in self._background:
            thread.join(timeout=2)
        self._leave_fleet()
        self._instrumentation.flush()
        self.ledger.close()
        self._heartbeat_ledger.close()
        self.broker.close()

    def run_step(self, step_id: str, trail: Trail | None = None, *, orphaned: bool = False) -> None:
        """Claims and runs the step, and then each successor that a commit claims. `trail` is told how each went.

        Without a `trail` the caller is the sweeper, which ends runs outside the slots and the tenants' turns.
        """
        in_slot, trail = trail is not None, trail or Trail(None, lambda _: None)
        if self.draining:  # the process may exit at any moment, and a claimed step would wait for its lease to expire
            self.retry_on_outage(claims.postpone, self.ledger, step_id, 0)
            return trail.end(endings.STOPPING)
        with self.dispatcher.receiving(step_id), ExitStack() as slot, ExitStack() as locks:
            if (claim := self._claim(step_id, locks)) is None:
                return trail.end(endings.NOT_READY)
            if self.draining:  # the drain may have begun while the claim waited out an outage
                self.retry_on_outage(claims.unclaim, self.ledger, claim.step, StepStatus.delayed)
                return trail.end(endings.STOPPING)
            if in_slot:
                if self.retry_on_outage(self.dispatcher.is_over_cap, claim.step):
                    self.retry_on_outage(claims.put_back, self.ledger, claim)
                    self.dispatcher.hold(claim.step.queue)
                    return trail.end(endings.HELD)
                slot.enter_context(self.dispatcher.slot(claim.step))
            while claim:
                lease = self.leases.hold(claim.step)
                trail.begin(claim.step)
                try:
                    with logs.for_step(claim.step):
                        claim = self._run_claimed(claim, lease, trail, orphaned)
                except Unreadable as error:
                    self._park_unreadable(cast("Claim", claim), error)
                    return trail.end(endings.UNREADABLE)
                finally:
                    self.leases.release(lease)
                    locks.close()
        return None

    def _claim(self, step_id: str, locks: ExitStack) -> Claim | None:
        """Claims the step. For a suspect, it first takes a lock, which `locks` releases later.

        A suspect is a step whose workers have died more than once. A process runs one suspect at a time. Otherwise a
        step that kills its worker would keep killing the same innocent steps, and they would all be failed together.
        """
        if claim := self.retry_on_outage(claims.claim, self.ledger, ClaimRequest(step_id), self._lease_owner):
            return claim
        if not self._suspect_lock.acquire(blocking=False):
            self.retry_on_outage(claims.postpone, self.ledger, step_id, _DEFER_SECONDS)
            return None
        locks.callback(self._suspect_lock.release)
        request = ClaimRequest(step_id, may_be_suspect=True)
        return self.retry_on_outage(claims.claim, self.ledger, request, self._lease_owner)

    def _run_claimed(self, claim: Claim, lease: Lease, trail: Trail, orphaned: bool) -> Claim | None:
        """Runs one step. Returns the successor that its commit claimed, if any."""
        formats.require_known(claim.run.format)
        if claim.step.kind == NOTIFICATION:
            status = send_notification(self.notifiers, self.ledger, self.retry_on_outage, claim, outbox := Outbox())
            trail.end(endings.of_commit(claim.step, status))
            self.publisher.publish(outbox, trail.last.task_id)
            return None
        agent, forced_outcome = self.retry_on_outage(self._agents.find, claim, orphaned)
        if agent is None:  # during a rolling deploy, another worker has the agent
            reason = f"Worker {self._lease_owner.name} doesn't have the agent {claim.run.agent}."
            self.retry_on_outage(parking.park, self.ledger, claim, reason, _DEFER_SECONDS)
            trail.end(endings.NO_AGENT)
            return None
        attempt = Attempt(self._attempt_context, claim, lease, agent)
        if (committed := attempt.perform_and_commit(forced_outcome)) is None:
            trail.end(attempt.passed_up or (endings.HANDED_BACK if self._drain.is_over else endings.TAKEN_AWAY))
            return None
        ending = endings.of_commit(claim.step, committed.status, attempt.outcome)
        trail.end(ending, committed.next.step if committed.next else None)
        telemetry.count(committed.decision)
        self._instrumentation.note_commit(claim, committed, time.monotonic() - lease.since)
        self.publisher.publish(committed.outbox, trail.last.task_id)
        return committed.next

    def _park_unreadable(self, claim: Claim, error: Unreadable) -> None:
        """Parks the step and doesn't fail its run: a newer worker may read the run, or someone may repair it."""
        if claim.step.reason != str(error):
            log.warning("Step %s of run %s waits for another worker: %s", claim.step.label, claim.step.run_id, error)
        # Only newer workers wake a run in a newer format. A damaged run comes back to this worker, so it waits longer.
        delay = _DEFER_SECONDS if claim.run.format > formats.NEWEST else _REREAD_SECONDS
        self.retry_on_outage(parking.park, self.ledger, claim, str(error), delay)
        self.retry_on_outage(parking.free_session, self.ledger, claim.run, outbox := Outbox())
        self.publisher.publish(outbox)

    def _note_interruption(self, step: Step, known: Interruption) -> None:
        if not self._stopped.is_set():  # an abandoned thread may outlive the worker, and must not reopen its ledger
            self.retry_on_outage(interruptions.note, self.ledger, step, known)

    def _call_webhook(self, notification: Notification) -> None:
        from agent_workers.worker.webhooks import call_webhook  # it loads an HTTP client that most workers never need

        call_webhook(self.settings, self.ledger, notification)

    def _keep_leases(self) -> None:
        if self._drain.is_over and self.leases.held:
            self._end_drain()
        self.leases.keep()

    def _end_drain(self) -> None:
        """Gives up the steps that the drain left unfinished, and exits unless the user's own tasks may be running."""
        # A step in the main thread would block a normal shutdown. It also means that no other task is running here.
        if self._runner.owns_process or any(call.in_main_thread for call in self.user_threads.running):
            self._exit(failed=self._drain.has_failed)
        else:
            self._release_steps()

    def _exit(self, *, failed: bool) -> None:
        """Releases the steps in hand and ends the process at once. Does nothing if the last step has just finished."""
        # Released steps may stop right away. The runner would then close the connection that `exit` needs.
        with self._runner.delay_shutdown():
            if not self.leases.held:
                return
            self._leave_fleet()
            if self._drain.is_over:
                log.warning("The drain is over. Unfinished steps were handed back.")
            self._instrumentation.flush()
            self._runner.exit(failed=failed)

    def _leave_fleet(self) -> None:
        with suppress(Unavailable):  # then the leases expire, and another worker reclaims the steps
            self._release_steps()
            fleet.leave(self.ledger, self._worker_info)

    def _release_steps(self) -> None:
        if self.leases.held:
            self.publisher.publish(self.leases.release_steps())
        self.writer.send()

    def _repeat(self, action: Callable[[], None], seconds: float = TICK_SECONDS) -> None:
        """Calls `action` until the process stops. An error that keeps repeating is logged only once."""
        last_problem = None
        while not self._stopped.is_set():
            try:
                action()
                last_problem = None
            except Exception as error:
                if isinstance(error, Unavailable):
                    self.leases.note_outage()
                if type(error) is not last_problem:
                    log.warning("%s", error, exc_info=not isinstance(error, Unavailable | redis.RedisError))
                last_problem = type(error)
            self._stopped.wait(seconds)
