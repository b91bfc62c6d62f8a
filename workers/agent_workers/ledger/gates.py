"""Steps that wait at a gate. An admitted step is itself the permit, so a dead worker can't keep one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from agent_core.support.engine import lock_name
from agent_core.values.gate import Gate
from agent_workers.ledger import fleet, skip_scan, turns
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox, Step, StepStatus
from agent_workers.ledger.shares import Shares
from agent_workers.ledger.tables import NOW, equals, steps
from agent_workers.ledger.tenants import CachedLimits

_MOST_AT_ONCE = 500
_IDLE_SECONDS = 0.5
"""An admitted step that hasn't started after this long is waiting for a slot."""
_LOCK_NOT_AVAILABLE = "55P03"

GATED = (steps.c.gate_key.is_not(None), equals(steps.c.status, StepStatus.gated))

_AT_GATE = steps.c.gate_key == sa.bindparam("key")
_SERVED = steps.c.queue.in_(sa.bindparam("served", expanding=True))
_WAITING = (*GATED, _AT_GATE, _SERVED | sa.bindparam("any_queue", type_=sa.Boolean))
_IN_ORDER = sa.select(steps.c.id, steps.c.tenant, steps.c.cost).where(*_WAITING).order_by(steps.c.rank, steps.c.due)
_FIRST = _IN_ORDER.add_columns(steps.c.gate).limit(1)
_KEYS = skip_scan.distinct(steps.c.gate_key, *GATED)
_TENANTS = skip_scan.distinct(steps.c.tenant, *_WAITING)
_NEXT_OF_TENANT = (
    _IN_ORDER.where(steps.c.tenant == sa.bindparam("of_tenant"))
    .limit(sa.bindparam("count"))
    .offset(sa.bindparam("skip"))
    .with_for_update(skip_locked=True)
)
_HAS_PERMIT = steps.c.status.in_([StepStatus.ready.value, StepStatus.running.value])
_IS_IDLE = (steps.c.due < NOW - _IDLE_SECONDS).label("is_idle")
_ADMITTED = sa.select(*steps.c["id", "status", "tenant", "rank", "cost"], _IS_IDLE).where(_HAS_PERMIT, _AT_GATE)
_LET_IN = (
    steps.update()
    .where(steps.c.id.in_(sa.bindparam("chosen", expanding=True)))
    .values(status=StepStatus.ready.value, due=NOW)
    .returning(steps)
)


def _revoke(which: sa.ColumnElement[bool]) -> sa.Update:
    """Revokes the permits of steps that haven't started. Their messages will find nothing to claim."""
    admitted = sa.select(steps.c.id).where(steps.c.status == StepStatus.ready.value, which)
    revoke = steps.update().where(steps.c.id.in_(admitted.with_for_update(skip_locked=True)))
    return revoke.values(status=StepStatus.gated.value)


_REVOKE_UNSERVED = _revoke(_AT_GATE & ~_SERVED)
_REVOKE_THESE = _revoke(steps.c.id.in_(sa.bindparam("these"))).returning(steps.c.id)


def with_waiting_steps(ledger: Ledger) -> list[str]:
    """The keys of the gates at which steps wait."""
    with ledger.connect() as connection:
        return list(connection.scalars(_KEYS))


class Gates:
    """Admits steps at gates. It remembers what each tenant has had at each, and the gate's lock guards that memory."""

    def __init__(self, ledger: Ledger, limits: CachedLimits) -> None:
        self._ledger, self._limits = ledger, limits
        self._shares: dict[str, Shares[Any]] = {}

    def admit(self, key: str, rate_allows: Callable[[Gate], tuple[int, int]], outbox: Outbox) -> None:
        """Admits as many waiting steps as fit: the tenants in turn, and each one's most urgent first.

        `rate_allows` returns the number of calls and tokens that the gate's rate allows at present.
        """
        at: dict[str, Any] = {"key": key, "served": [], "any_queue": True}
        with self._ledger.connect() as connection:
            first = connection.execute(_FIRST, at).first()
        if first is None:
            return
        gate = Gate.model_validate_json(first.gate)
        calls, tokens = rate_allows(gate)
        if not calls or not tokens:
            return

        at["served"] = list({queue for worker in fleet.alive(self._ledger) for queue in worker.queues})
        under_caps = turns.room(self._ledger, self._limits.all())
        with self._ledger.transaction() as connection:
            if not _lock_gate(connection, key):
                return
            # A step on a queue that no worker serves may hold a permit only while no other step wants one.
            if connection.execute(_FIRST, at | {"any_queue": False}).first():
                at["any_queue"] = False
                connection.execute(_REVOKE_UNSERVED, {"key": key, "served": at["served"]})
            shares = self._shares.setdefault(key, Shares(self._limits.share_of))
            admission = _Admission(connection, at, shares, under_caps, gate, calls, tokens, max(first.cost, 1))
            chosen = admission.choose()
            found = [Step.of(row) for row in connection.execute(_LET_IN, {"chosen": chosen})] if chosen else []
        outbox.steps += sorted(found, key=lambda step: chosen.index(step.id))


@dataclass
class _Admission:
    """Chooses the steps to admit, under the gate's lock. A step counts as its tokens if known, or else as one call."""

    connection: sa.Connection
    at: dict[str, Any]
    """The parameters that select the waiting steps."""
    shares: Shares[Any]
    under_caps: Counter[str]
    """How many more steps each tenant that has a `max_running` may run."""
    gate: Gate
    calls: int
    tokens: int
    usual_cost: int

    def __post_init__(self) -> None:
        self._permits = list(self.connection.execute(_ADMITTED, self.at))
        self._taken = Counter[str]()

    def choose(self) -> list[str]:
        unstarted = Counter(permit.tenant for permit in self._unstarted)
        # A tenant at its cap gets one permit, or its other steps would always take the next slot that it may use.
        room = {tenant: max(left, 1) - unstarted[tenant] for tenant, left in self.under_caps.items()}
        if self._places <= 0 and self._take_back_idle_permits(unstarted):
            room |= dict.fromkeys([*unstarted, *self._at_cap], 0)
        if self._places <= 0 or not self._find_waiting():
            return []
        tokens, chosen = self._free_tokens, []
        for step in self.shares.deal(self._places, self._take, room=room, cost=self.usual_cost):
            if (tokens := tokens - max(step.cost, 1)) < 0:
                break
            self.shares.charge(step.tenant, max(step.cost, 1))
            chosen.append(step.id)
        return chosen

    @property
    def _unstarted(self) -> list[Any]:
        """The rate is counted when a step starts, so room is reserved for the admitted steps that haven't yet."""
        return [permit for permit in self._permits if permit.status == StepStatus.ready]

    @property
    def _free_tokens(self) -> int:
        return self.tokens - sum(permit.cost for permit in self._unstarted)

    @property
    def _places(self) -> int:
        at_once = _MOST_AT_ONCE if self.gate.concurrency is None else self.gate.concurrency - len(self._permits)
        return min(at_once, self.calls - len(self._unstarted), self._free_tokens // self.usual_cost + 1)

    @property
    def _at_cap(self) -> set[str]:
        return {tenant for tenant, left in self.under_caps.items() if left <= 0}

    def _take_back_idle_permits(self, unstarted: Counter[str]) -> bool:
        """Frees a permit for each waiting tenant that has none, from steps that are getting no slot.

        Otherwise one tenant's steps could reserve a whole period's rate before another's arrive. Each tenant keeps one
        permit, unless its cap holds that step back.
        """
        spare, left, at_cap = [], unstarted.copy(), self._at_cap
        for permit in sorted(self._unstarted, key=lambda each: each.rank, reverse=True):
            if permit.is_idle and (left[permit.tenant] > 1 or permit.tenant in at_cap):
                left[permit.tenant] -= 1
                spare.append(permit.id)
        if not (spare and (without := self._find_waiting() - unstarted.keys() - at_cap)):
            return False
        revoked = set(self.connection.scalars(_REVOKE_THESE, {"these": spare[: len(without)]}))
        self._permits = [permit for permit in self._permits if permit.id not in revoked]
        return bool(revoked)

    def _find_waiting(self) -> Set[str]:
        return self.shares.find_waiting(lambda: self.connection.scalars(_TENANTS, self.at))

    def _take(self, wanted: Counter[str]) -> list[Any]:
        lines = [{"of_tenant": tenant, "skip": self._taken[tenant], "count": wanted[tenant]} for tenant in wanted]
        self._taken.update(wanted)
        return [row for line in lines for row in self.connection.execute(_NEXT_OF_TENANT, self.at | line)]


def _lock_gate(connection: sa.Connection, key: str) -> bool:
    """Locks the gate, or returns False after a short wait. The sweeper will try again.

    A frozen worker may hold the lock, and waiting for it would stall every commit at this gate.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL lock_timeout = '100ms'")
    try:
        lock_name(connection, "gate", key)
    except sa.exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
            raise
        return False
    return True
