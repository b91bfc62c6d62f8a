"""The SQL of taking turns: which tenants wait, and each one's next steps.

A step that is held for its tenant's turn is an ordinary ready step whose message hasn't been sent. So it counts in the
queue's depth, and if the turns stop, any sweeper sends it like one whose message was lost.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from agent_workers.ledger import skip_scan
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Step, StepStatus
from agent_workers.ledger.tables import NOW, equals, steps
from agent_workers.ledger.tenants import TenantLimits

_OFFER_SECONDS = 5
"""How long an offered step may go unclaimed before its message counts as lost."""

_READY = equals(steps.c.status, StepStatus.ready)
# Whatever makes a step ready again also sets `due`, and so voids an earlier offer.
_IS_ON_OFFER = (steps.c.offered_at >= steps.c.due) & (steps.c.offered_at > NOW - _OFFER_SECONDS)
_HELD = (_READY, _IS_ON_OFFER.is_not(True))
_IN_QUEUE = steps.c.queue == sa.bindparam("in_queue")
_IN_ORDER = (steps.c.gate_key.is_(None), steps.c.rank, steps.c.due)
"""A tenant's steps go by priority and age. Those that a gate has admitted go first, since others need their permits."""


def _next_steps(queue: Any, tenant: Any, count: Any) -> sa.Select[str]:
    theirs = sa.select(steps.c.id).where(*_HELD, steps.c.queue == queue, steps.c.tenant == tenant)
    return theirs.order_by(*_IN_ORDER).limit(count).with_for_update(skip_locked=True)


_COLUMNS = {"queue": sa.Text, "tenant": sa.Text, "count": sa.Integer}
_ARRAYS: list[Any] = [sa.cast(sa.bindparam(f"each_{name}"), postgresql.ARRAY(kind)) for name, kind in _COLUMNS.items()]
_WANTED = sa.func.unnest(*_ARRAYS).table_valued(*_COLUMNS).render_derived("wanted")
_NEXT = _next_steps(*_WANTED.c).correlate(_WANTED).lateral("next")
_OFFER = steps.update().values(offered_at=NOW).returning(steps)
_OFFER_AT_ONCE = _OFFER.where(
    steps.c.id
    == sa.any_(sa.func.array(sa.select(_NEXT.c.id).select_from(_WANTED.join(_NEXT, sa.true())).scalar_subquery()))
)
_OFFERS = sa.select(steps.c.id, _READY & _IS_ON_OFFER).where(steps.c.id.in_(sa.bindparam("offered")))
_WAITING = skip_scan.distinct(steps.c.tenant, *_HELD, _IN_QUEUE)
_RUNNING = sa.select(steps.c.tenant, sa.func.count()).where(equals(steps.c.status, StepStatus.running))
_RUNNING = _RUNNING.group_by(steps.c.tenant)


def waiting(ledger: Ledger, queues: Collection[str]) -> dict[str, list[str]]:
    """The tenants that have ready steps in these queues, apart from offered ones, each with its queues."""
    found: dict[str, list[str]] = {}
    for queue in queues:
        for (tenant,) in ledger.fetch(_WAITING, {"in_queue": queue}):
            found.setdefault(tenant, []).append(queue)
    return found


def offer(ledger: Ledger, wanted: Mapping[tuple[str, str], int]) -> list[Step]:
    """Marks so many of the next steps of each queue and tenant as offered, and returns them in their order.

    If the worker crashes before it has sent their messages, they are offered again a few seconds later.
    """
    lines = [(queue, tenant, count) for (queue, tenant), count in wanted.items()]
    if ledger.is_postgresql:
        arrays = {f"each_{name}": list(each) for name, each in zip(_COLUMNS, zip(*lines, strict=True), strict=True)}
        rows = ledger.fetch(_OFFER_AT_ONCE, arrays)
    else:
        rows = [row for line in lines for row in ledger.fetch(_OFFER.where(steps.c.id.in_(_next_steps(*line))), {})]
    return sorted(map(Step.of, rows), key=lambda step: (step.gate_key is None, step.rank, step.due))


def unclaimed(ledger: Ledger, offered: Collection[str]) -> set[str]:
    """Those of the offered steps that are still on their way to a slot."""
    with ledger.connect() as connection:
        found = connection.execute(_OFFERS, {"offered": list(offered)})
        return {step_id for step_id, is_on_its_way in found if is_on_its_way}


def held(ledger: Ledger, queue: str) -> list[Step]:
    """The first thousand of the queue's held steps."""
    query = sa.select(steps).where(*_HELD, steps.c.queue == queue).order_by(steps.c.rank, steps.c.due).limit(1000)
    with ledger.connect() as connection:
        return [Step.of(row) for row in connection.execute(query)]


def room(ledger: Ledger, limits: Mapping[str, TenantLimits]) -> Counter[str]:
    """How many more steps each tenant that has a `max_running` may run. Negative if it runs too many."""
    left = Counter({tenant: each.max_running for tenant, each in limits.items() if each.max_running})
    if left:
        left.subtract({tenant: running for tenant, running in ledger.fetch(_RUNNING, {}) if tenant in left})
    return left
