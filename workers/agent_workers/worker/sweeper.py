"""Repairs what crashes and lost messages leave behind.

Every worker process runs a sweeper, so no other service is needed.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Protocol

from agent_core.support.concurrency import in_thread
from agent_workers.ledger import claims, formats, gates, parking, signals, states, sweeps, timers, unblocking, usage
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox
from agent_workers.registry import Registry
from agent_workers.transport import holds
from agent_workers.transport.broker import Broker
from agent_workers.worker.drain import Drain
from agent_workers.worker.instrumentation import Instrumentation
from agent_workers.worker.leases import Leases
from agent_workers.worker.publisher import Publisher
from agent_workers.worker.retention import Retention

log = logging.getLogger(__name__)

TICK_SECONDS = 0.2
ORPHAN_SECONDS = 3600
_RESEND_EVERY = 1
_ORPHANS_EVERY = 600
_SIGNALS_EVERY = 60
_USAGE_EVERY = 2
_WORKERS_AT_FULL_PACE, _MOST_SLOWDOWN = 6, 5
_CLOCK_SLACK = 1
"""Seconds by which messages may reach a list out of the order of their `sent_at`."""


class _RunStep(Protocol):
    def __call__(self, step_id: str, *, orphaned: bool) -> object: ...


class Sweeper:
    def __init__(
        self,
        *,
        ledger: Ledger,
        broker: Broker,
        publisher: Publisher,
        registry: Registry,
        queues: list[str],
        leases: Leases,
        instrumentation: Instrumentation,
        drain: Drain,
        retention: Retention,
        run_step: _RunStep,
        on_ready_steps: Callable[[], None],
    ) -> None:
        self._ledger, self._broker, self._publisher, self._registry = ledger, broker, publisher, registry
        self._queues, self._leases, self._instrumentation, self._drain = queues, leases, instrumentation, drain
        self._retention, self._run_step, self._on_ready_steps = retention, run_step, on_ready_steps
        self.shared_format = formats.WHOLE
        """The newest format that every live worker reads, as of the last sweep."""
        self._resent_at = self._orphans_at = self._unknown_at = self._signals_at = self._usage_at = time.monotonic()
        self._ticks_to_wait = 0
        self._background: Future[None] | None = None

    def tick(self) -> None:
        """Sweeps, unless the last sweep found nothing and there are plenty of other workers to look."""
        self._ticks_to_wait -= 1
        if self._ticks_to_wait <= 0:
            self.sweep()

    def sweep(self) -> None:
        leases, outbox = self._leases, Outbox()
        abilities = sweeps.Abilities(tuple(self._registry.agents), tuple(self._queues))
        found = sweeps.find_work(self._ledger, abilities)
        self.shared_format = found.shared_format
        slowdown = 1 if found.has_work else min(math.ceil(found.live_workers / _WORKERS_AT_FULL_PACE), _MOST_SLOWDOWN)
        self._ticks_to_wait = slowdown
        if found.ready:
            self._on_ready_steps()
        try:
            if found.due:
                sweeps.wake_due(self._ledger, outbox, abilities)
            if found.timers:
                timers.fire(self._ledger, outbox)
            if found.overdue:
                sweeps.enforce_deadlines(self._ledger, outbox)
            if found.expired and leases.healthy_for >= leases.seconds:
                self._instrumentation.note_lost(lost := claims.reclaim_expired(self._ledger, outbox))
                for step in lost:
                    log.warning("Took %s of run %s back from %s", step.label, step.run_id, step.worker)
            if found.halts:
                unblocking.unblock_sessions(self._ledger, outbox)
            if found.gated:
                outbox.gates.update(gates.with_waiting_steps(self._ledger))
        finally:
            self._publisher.publish(outbox)

        now = time.monotonic()
        if found.halts:
            self._run_in_background(partial(sweeps.wake_stuck_halts, self._ledger, abilities.agents))
        if now - self._unknown_at > leases.seconds and leases.fleet_has_registered:
            self._unknown_at = now
            parking.unpark_unknown(self._ledger)
        if now - self._orphans_at > _ORPHANS_EVERY and leases.healthy_for > _ORPHANS_EVERY:
            self._orphans_at = now
            self.fail_orphans()
        if now - self._signals_at > _SIGNALS_EVERY and not signals.drop_expired(self._ledger):
            self._signals_at = now
        if now - self._usage_at > _USAGE_EVERY * slowdown and not usage.sweep(self._ledger):
            self._usage_at = now
        if found.ready and now - self._resent_at > _RESEND_EVERY:
            self._resent_at = now
            self._resend()
        if found.shared_format < formats.IN_PARTS:
            states.make_whole(self._ledger)
        if not self._drain.has_begun:
            self._retention.tick()

    def fail_orphans(self, silence: float = ORPHAN_SECONDS) -> None:
        """Fails the runs whose agent no worker has offered for `silence` seconds."""
        own_agents = list(self._registry.agents)
        self._run_in_background(partial(sweeps.wake_orphans, self._ledger, silence, own_agents), orphaned=True)

    def _resend(self) -> None:
        """Resends the ready steps whose messages were lost.

        A Redis list is first in, first out. So a step that was sent before the list's oldest message can't be in the
        list, however long the backlog is. A held queue's steps have no messages, and the dispatchers see to them.
        """
        for backlog in sweeps.backlogs(self._ledger):
            sent_before = backlog.now - sweeps.RESEND_AFTER
            if backlog.oldest >= sent_before or holds.is_held(self._broker, backlog.queue):
                continue
            oldest = self._broker.oldest_message(backlog.queue, backlog.rank)
            sent_before = sent_before if oldest is None else min(sent_before, oldest - _CLOCK_SLACK)
            while backlog.oldest < sent_before and sweeps.resend(
                self._ledger, backlog, sent_before, outbox := Outbox()
            ):
                self._publisher.publish(outbox)

    def _run_in_background(self, find: Callable[[], list[str]], *, orphaned: bool = False) -> None:
        """Runs the steps that `find` returns in a background thread.

        These steps end runs. They can't wait for a slot, since the very tools that should stop may be holding every
        slot.
        """
        if self._background is None or self._background.done():
            self._background = in_thread(partial(self._run_all, find, orphaned))

    def _run_all(self, find: Callable[[], list[str]], orphaned: bool) -> None:
        """Calls `find` again after each round, since a member's run that ends wakes a step of its leader."""
        try:
            while not self._drain.has_begun and (step_ids := find()):
                for step_id in step_ids:
                    self._run_step(step_id, orphaned=orphaned)
        except Exception as error:
            log.warning("Runs that should end were left for the next sweep: %r", error)
