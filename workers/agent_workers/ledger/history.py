"""A tenant's top-level runs over time: their statuses, how long they took, and how many were unfinished.

Nothing here is stored, so a retry or a deletion shows at once. Each query reads one span of `aw_runs_by_outcome`,
which has all the columns that it needs. That is several times quicker than grouping a whole period by span.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.values.response import RunStatus
from agent_workers.ledger import listings
from agent_workers.ledger.database import AnySelect, Ledger
from agent_workers.ledger.endings import ENDED_AT
from agent_workers.ledger.rows import UNFINISHED
from agent_workers.ledger.tables import constant, runs

MEDIAN, P95 = _SHARES = (0.5, 0.95)

_PART = 2000
_START, _END = (sa.bindparam(name, type_=sa.Double) for name in ("start", "end"))
_IN_SPAN = (runs.c.created_at >= _START, runs.c.created_at < _END)


class Span(NamedTuple):
    """From `start` until just before `end`."""

    start: float
    end: float


def spans(ledger: Ledger, seconds: int, width: int) -> list[Span]:
    """Covers the last `seconds` with spans that start at round times in UTC. The last one ends now."""
    now = round(listings.now(ledger) + 0.002, 3)  # a link names it in milliseconds
    starts = range(int(now - seconds) // width * width, math.ceil(now), width)
    return [Span(start, min(start + width, now)) for start in starts]


def of_tenant(tenant: str, statuses: Sequence[str] = tuple(RunStatus)) -> sa.ColumnElement[bool]:
    """The tenant's top-level runs. It names the statuses even if it means all, because the index starts with them."""
    return runs.c.root.is_(None) & runs.c.status.in_(map(constant, statuses)) & (runs.c.tenant == tenant)


def outcomes(ledger: Ledger, tenant: str, spans: Sequence[Span]) -> list[dict[str, int]]:
    """For each span, how many of the runs that were submitted in it have each status."""
    counts = (sa.select(sa.func.count()).where(of_tenant(tenant, [status]), *_IN_SPAN) for status in RunStatus)
    query = sa.select(*(count.scalar_subquery() for count in counts))
    return [dict(zip(RunStatus, row, strict=True)) for [row] in _for_each(ledger, query, spans)]


def durations(ledger: Ledger, tenant: str, spans: Sequence[Span]) -> list[dict[float, float]]:
    """For each span, the seconds within which `MEDIAN` and `P95` of its completed runs ended. Empty if it has none."""
    completed = _with_ends(of_tenant(tenant, [RunStatus.completed]), *_IN_SPAN).c
    took = sa.cast((completed.ended_at - completed.created_at) * constant(1000), sa.BigInteger)  # integers sort faster
    if ledger.is_postgresql:
        query = sa.select(sa.func.percentile_disc(sa.literal_column(f"ARRAY{list(_SHARES)}")).within_group(took))
        found = [both or () for [[both]] in _for_each(ledger, query, spans)]
    else:
        ordered = _for_each(ledger, sa.select(took).order_by(took), spans)
        found = [[rows[math.ceil(len(rows) * share) - 1][0] for share in _SHARES if rows] for rows in ordered]
    return [{share: ms / 1000 for share, ms in zip(_SHARES, both, strict=False)} for both in found]


def backlog(ledger: Ledger, tenant: str, spans: Sequence[Span]) -> list[int]:
    """How many runs were unfinished at the end of each span.

    Few runs outlast the span in which they were submitted. Those are counted by the span in which they ended.
    """
    (start, first_end), now = spans[0], spans[-1].end
    ended_at = unfinished_at(_END, of_tenant(tenant), runs.c.created_at >= _START).c.ended_at
    position = sa.cast(sa.func.floor((ended_at - start) / float(first_end - start)), sa.Integer)
    ended_in = sa.case((ended_at < now, position), else_=len(spans)).label("ended_in")
    query = sa.select(ended_in, sa.func.count()).group_by(sa.text("ended_in"))
    counts = [0] * len(spans)
    for submitted_in, rows in enumerate(_for_each(ledger, query, [Span(0, first_end), *spans[1:]])):
        for last, count in rows:
            for index in range(submitted_in, last):
                counts[index] += count
    return counts


def unfinished_at(moment: sa.ColumnElement[float], *conditions: sa.ColumnElement[bool]) -> sa.Subquery:
    """The runs that were submitted before that moment, and ended no earlier than it or haven't ended."""
    return _with_ends(runs.c.created_at < moment, *conditions, not_before=moment)


def had_not_ended(moment: sa.ColumnElement[float]) -> sa.ColumnElement[bool]:
    return sa.func.coalesce(ENDED_AT, moment) >= moment


def store_ends(ledger: Ledger) -> int:
    """Stores the end times that earlier runs lack, in parts, and returns how many. It waits for no run's lock."""
    lacking = (runs.c.root.is_(None), runs.c.status.not_in(UNFINISHED), runs.c.ended_at.is_(None))
    count = 0
    part = first = sa.select(runs.c.id).where(*lacking).order_by(runs.c.id).limit(_PART)
    while True:
        with ledger.transaction() as connection:
            if not (keys := connection.scalars(part.with_for_update(skip_locked=True)).all()):
                return count
            connection.execute(runs.update().where(runs.c.id.in_(keys)).values(ended_at=ENDED_AT))
        count, part = count + len(keys), first.where(runs.c.id > keys[-1])


def _with_ends(*conditions: sa.ColumnElement[bool], not_before: sa.ColumnElement[float] | None = None) -> sa.Subquery:
    """The runs' keys and times. `ENDED_AT` needs a run's row, so it is used only where the index has no time."""
    found = sa.select(runs.c.id, runs.c.created_at).where(*conditions)
    stored = found.add_columns(runs.c.ended_at).where(runs.c.ended_at.is_not(None))
    others = found.add_columns(ENDED_AT).where(runs.c.ended_at.is_(None))
    if not_before is not None:
        stored, others = stored.where(runs.c.ended_at >= not_before), others.where(had_not_ended(not_before))
    return sa.union_all(stored, others).subquery()


def _for_each(ledger: Ledger, query: AnySelect, spans: Sequence[Span]) -> list[Sequence[Any]]:
    with ledger.connect() as connection:
        return [connection.execute(query, span._asdict()).all() for span in spans]
