"""What a task does with the step that its message names: claim it, run it, and go on with what its commit claims."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Concatenate, ParamSpec, TypeVar, cast

from agent_core.observability import telemetry
from agent_workers import logs
from agent_workers.errors import Unreadable
from agent_workers.ledger import claims, formats, parking, unblocking
from agent_workers.ledger.claims import Claim, ClaimRequest
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import NOTIFICATION
from agent_workers.ledger.rows import Outbox, StepStatus
from agent_workers.worker import endings
from agent_workers.worker.agents import AgentFinder
from agent_workers.worker.dispatcher import Dispatcher
from agent_workers.worker.drain import Drain
from agent_workers.worker.instrumentation import Instrumentation
from agent_workers.worker.leases import Lease, Leases
from agent_workers.worker.notifications import Notifier, send_notification
from agent_workers.worker.scheduler import blocking
from agent_workers.worker.step import Attempt, AttemptContext
from agent_workers.worker.trail import Trail

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_DEFER_SECONDS = 0.5
_REREAD_SECONDS = 5


class Tasks:
    def __init__(
        self,
        context: AttemptContext,
        *,
        drain: Drain,
        leases: Leases,
        dispatcher: Dispatcher,
        agents: AgentFinder,
        notifiers: Mapping[str, Notifier],
        instrumentation: Instrumentation,
    ) -> None:
        self._context, self._drain, self._leases, self._dispatcher = context, drain, leases, dispatcher
        self._agents, self._notifiers, self._instrumentation = agents, notifiers, instrumentation
        self._ledger, self._retry, self._lease_owner = context.ledger, context.retry_on_outage, context.lease_owner
        self._suspect_lock = threading.Lock()

    @property
    def draining(self) -> bool:
        return self._drain.has_begun

    async def run(self, step_id: str, trail: Trail | None = None, *, orphaned: bool = False) -> None:
        """Claims and runs the step, and then each successor that a commit claims. `trail` is told how each went.

        Without a `trail` the caller is the sweeper, which ends runs outside the slots and the tenants' turns.
        """
        in_slot, trail = trail is not None, trail or Trail(None, lambda _: None)
        if self.draining:  # the process may exit at any moment, and a claimed step would wait for its lease to expire
            await self._write(claims.postpone, step_id, 0)
            return trail.end(endings.STOPPING)
        with self._dispatcher.receiving(step_id), ExitStack() as slot, ExitStack() as locks:
            if (claim := await self._claim(step_id, locks)) is None:
                return trail.end(endings.NOT_READY)
            if self.draining:  # the drain may have begun while the claim waited out an outage
                await self._write(claims.unclaim, claim.step, StepStatus.delayed)
                return trail.end(endings.STOPPING)
            if in_slot:
                if self._retry(self._dispatcher.is_over_cap, claim.step):
                    await self._write(claims.put_back, claim)
                    await blocking(self._dispatcher.hold, claim.step.queue)
                    return trail.end(endings.HELD)
                slot.enter_context(self._dispatcher.slot(claim.step))
            while claim:
                lease = self._leases.hold(claim.step)
                trail.begin(claim.step)
                try:
                    with logs.for_step(claim.step):
                        claim = await self._run_claimed(claim, lease, trail, orphaned)
                except Unreadable as error:
                    await self._park_unreadable(cast("Claim", claim), error)
                    return trail.end(endings.UNREADABLE)
                finally:
                    self._leases.release(lease)
                    locks.close()
        return None

    async def _claim(self, step_id: str, locks: ExitStack) -> Claim | None:
        """Claims the step. For a suspect, it first takes a lock, which `locks` releases later.

        A suspect is a step whose workers have died more than once. A process runs one suspect at a time. Otherwise a
        step that kills its worker would keep killing the same innocent steps, and they would all be failed together.
        """
        request, owner = ClaimRequest(step_id), self._lease_owner
        claim = await self._context.share(claims.claim_by_shortcut, request, owner)
        if claim := claim or await self._write(claims.claim, request, owner):
            return claim
        if not self._suspect_lock.acquire(blocking=False):
            await self._write(claims.postpone, step_id, _DEFER_SECONDS)
            return None
        locks.callback(self._suspect_lock.release)
        return await self._write(claims.claim, ClaimRequest(step_id, may_be_suspect=True), owner)

    async def _run_claimed(self, claim: Claim, lease: Lease, trail: Trail, orphaned: bool) -> Claim | None:
        """Runs one step. Returns the successor that its commit claimed, if any."""
        formats.require_known(claim.run.format)
        if claim.step.kind == NOTIFICATION:
            outbox = Outbox()
            status = await blocking(send_notification, self._notifiers, self._ledger, self._retry, claim, outbox)
            trail.end(endings.of_commit(claim.step, status))
            await self._publish(outbox, trail.last.task_id)
            return None
        agent, forced_outcome = self._retry(self._agents.find, claim, orphaned)
        if agent is None:  # during a rolling deploy, another worker has the agent
            reason = f"Worker {self._lease_owner.name} doesn't have the agent {claim.run.agent}."
            await self._write(parking.park, claim, reason, _DEFER_SECONDS)
            trail.end(endings.NO_AGENT)
            return None
        attempt = Attempt(self._context, claim, lease, agent)
        if (committed := await attempt.perform_and_commit(forced_outcome)) is None:
            trail.end(attempt.passed_up or (endings.HANDED_BACK if self._drain.is_over else endings.TAKEN_AWAY))
            return None
        ending = endings.of_commit(claim.step, committed.status, attempt.outcome)
        trail.end(ending, committed.next.step if committed.next else None)
        telemetry.count(committed.decision)
        self._instrumentation.note_commit(claim, committed, time.monotonic() - lease.since)
        await self._publish(committed.outbox, trail.last.task_id)
        return committed.next

    async def _park_unreadable(self, claim: Claim, error: Unreadable) -> None:
        """Parks the step and doesn't fail its run: a newer worker may read the run, or someone may repair it."""
        if claim.step.reason != str(error):
            log.warning("Step %s of run %s waits for another worker: %s", claim.step.label, claim.step.run_id, error)
        # Only newer workers wake a run in a newer format. A damaged run comes back to this worker, so it waits longer.
        delay = _DEFER_SECONDS if claim.run.format > formats.NEWEST else _REREAD_SECONDS
        await self._write(parking.park, claim, str(error), delay)
        await self._write(unblocking.free_session, claim.run, outbox := Outbox())
        await self._publish(outbox)

    async def _write(self, transition: Callable[Concatenate[Ledger, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Makes a transition that may wait for a lock."""
        return await blocking(lambda: self._retry(transition, self._ledger, *args, **kwargs))

    async def _publish(self, outbox: Outbox, task_id: str | None = None) -> None:
        publisher = self._context.publisher
        if publisher.may_block(outbox):
            await blocking(publisher.publish, outbox, task_id)
        else:
            publisher.publish(outbox, task_id)
