"""The steps that this process holds, and the heartbeat that renews their leases."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from agent_core.support.concurrency import Abort
from agent_workers.errors import Unavailable
from agent_workers.ledger import claims, directory, fleet
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox, Step
from agent_workers.registry import DEFAULT_QUEUE

log = logging.getLogger(__name__)

_BEATS_IN_A_LEASE = 4
_LEASES_TO_REGISTER = 4
_CHECK_SECONDS = 0.4


@dataclass(eq=False)
class Lease:
    step: Step
    abort: Abort = field(default_factory=Abort)
    since: float = field(default_factory=time.monotonic)


class Leases:
    def __init__(
        self,
        ledger: Ledger,
        lease_owner: claims.LeaseOwner,
        worker_info: fleet.WorkerInfo,
        profiles: Callable[[], list[directory.Profile]],
    ) -> None:
        self._ledger, self._lease_owner, self._worker_info, self._profiles = ledger, lease_owner, worker_info, profiles
        self.seconds = lease_owner.lease_seconds
        """The length of a lease."""
        self._has_joined = False
        self._held: set[Lease] = set()
        self._lock = threading.Lock()
        self._last_beat = self._last_check = float("-inf")
        self._healthy_since: float | None = None

    def hold(self, step: Step) -> Lease:
        with self._lock:
            self._held.add(lease := Lease(step))
            return lease

    def release(self, lease: Lease) -> None:
        with self._lock:
            self._held.discard(lease)

    @property
    def held(self) -> list[Lease]:
        with self._lock:
            return list(self._held)

    @property
    def healthy_for(self) -> float:
        """How many seconds this process's heartbeat has reached the ledger without a break.

        The process may reclaim other workers' steps only once this is at least a whole lease.
        """
        now = time.monotonic()
        broken = self._healthy_since is None or now - self._last_beat > self.seconds / 2
        return 0 if broken or self._healthy_since is None else now - self._healthy_since

    @property
    def fleet_has_registered(self) -> bool:
        """Whether the other workers have had time to register their agents. Until then, no name counts as unknown."""
        return self.healthy_for > _LEASES_TO_REGISTER * self.seconds

    def keep(self) -> None:
        """Sends the heartbeat when it is due, and aborts steps that were taken away. Call it several times a second."""
        now = time.monotonic()
        try:
            if now - self._last_beat >= self.seconds / _BEATS_IN_A_LEASE:
                self._beat()
            if now - self._last_check >= _CHECK_SECONDS:
                self._last_check = now
                self._abort_unwanted([lease for lease in self.held if now - lease.since > _CHECK_SECONDS / 2])
        except Unavailable:
            self.note_outage()
            raise

    def note_outage(self) -> None:
        """Resets `healthy_for` after a database outage.

        Other workers couldn't renew their leases either, so an expired one proves nothing yet.
        """
        self._healthy_since, self._last_beat = None, float("-inf")

    def release_steps(self) -> Outbox:
        """Returns all held steps to the ledger for other workers to claim, and aborts them here."""
        held, outbox = self.held, Outbox()
        claims.release_steps(self._ledger, [lease.step for lease in held], outbox)
        for lease in held:
            lease.abort.set()
        return outbox

    def _beat(self) -> None:
        if held := self.held:
            claims.renew(self._ledger, [lease.step for lease in held], self._lease_owner)
        if not fleet.beat(self._ledger, self._worker_info, self.seconds):
            if self._has_joined:  # a failover that lost this worker's row may have lost its agents' rows too
                directory.register(self._ledger, self._profiles(), DEFAULT_QUEUE)
            fleet.join(self._ledger, self._worker_info, self.seconds)
        self._has_joined = True
        if not self.healthy_for:
            self._healthy_since = time.monotonic()
        self._last_beat = time.monotonic()

    def _abort_unwanted(self, leases: list[Lease]) -> None:
        """Aborts each step that this process no longer holds, because it was cancelled, timed out or reclaimed."""
        leases = [lease for lease in leases if not lease.abort.is_set]
        tokens = claims.still_held(self._ledger, [lease.step for lease in leases]) if leases else set()
        for lease in leases:
            if lease.step.token not in tokens:
                lease.abort.set()
