"""What a tenant has used in a period.

A query reads the daily totals for the period's whole days, and the charges for the rest: those at either end, and those
that the sweeper hasn't summed yet. It is one statement, so it sees each charge in exactly one of these places.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from agent_workers.ledger import usage_backlog
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import charges, daily_totals
from agent_workers.ledger.usage_totals import AMOUNTS, DAY, KINDS, UNSUMMED, as_totals, rounded, sum_up
from agent_workers.views import UsageBy, UsageRow

_END_OF_TIME = 3_000_000 * DAY


class Cost(NamedTuple):
    dollars: float
    unpriced: int
    """The requests whose cost is unknown, and so not among the dollars."""


def report(
    ledger: Ledger, tenant: str | None, since: datetime | None, until: datetime | None, by: UsageBy | Literal["tenant"]
) -> list[UsageRow]:
    """One row for each key, in order, with the key None last. A `tenant` of None stands for all of them."""
    if since and until and since > until:
        raise ValueError("since must not be later than until.")
    usage_backlog.catch_up(ledger)  # so that a small ledger of 0.1.0 is counted even before a worker has started
    start, end = since.timestamp() if since else 0, until.timestamp() if until else _END_OF_TIME
    kind, column = (by, "key") if by in KINDS else ("agent", by)
    parts = _in_period(kind, ledger.engine.dialect.name, tenant, start, end).c
    sums = (sa.cast(sa.func.sum(parts[name]), daily_totals.c[name].type) for name in AMOUNTS)
    query = sa.select(parts[column], *sums).group_by(parts[column])
    with ledger.connect() as connection:
        rows = [_row(_key(by, key), *amounts) for key, *amounts in connection.execute(query).all()]
    return sorted(rows, key=lambda row: (row.key is None, row.key))


def costs(ledger: Ledger, tenant: str, starts: Sequence[float]) -> list[Cost]:
    """What `report` would add up from each of these times until the next, and from the last on."""
    usage_backlog.catch_up(ledger)
    found = []
    with ledger.connect() as connection:
        for start, end in pairwise([*starts, _END_OF_TIME]):
            parts = _in_period("agent", connection.dialect.name, tenant, start, end).c
            dollars, unpriced = connection.execute(sa.select(*map(sa.func.sum, (parts.cost, parts.unpriced)))).one()
            found.append(Cost(rounded(dollars or 0), int(unpriced or 0)))
    return found


def sweep(ledger: Ledger) -> bool:
    """Does a small part of the upkeep. Returns whether more may wait."""
    return usage_backlog.catch_up(ledger) | sum_up(ledger)


def _in_period(kind: str, dialect: str, tenant: str | None, start: float, end: float) -> sa.Subquery:
    """Rows in the shape of daily totals, which together cover the period."""
    first_day, end_day = math.ceil(start / DAY), math.floor(end / DAY)
    whole_start = min(first_day * DAY, end)
    whole_end = max(end_day * DAY, whole_start)

    summed = sa.select(daily_totals).filter_by(kind=kind)
    single = as_totals(kind, dialect)
    if tenant is not None:
        summed, single = summed.where(daily_totals.c.tenant == tenant), single.where(charges.c.tenant == tenant)
    return sa.union_all(
        summed.where(daily_totals.c.day >= first_day, daily_totals.c.day < end_day),
        single.where(charges.c.at >= whole_start, charges.c.at < whole_end, UNSUMMED),
        single.where(charges.c.at >= start, charges.c.at < whole_start),
        single.where(charges.c.at >= whole_end, charges.c.at < end),
    ).subquery()


def _key(by: str, stored: Any) -> str | None:
    if by == "day":
        return datetime.fromtimestamp(stored * DAY, UTC).date().isoformat()
    return str(stored) if stored or by == "tenant" else None  # the default tenant's name is empty


def _row(key: str | None, runs: int, unpriced: int, input_tokens: int, output_tokens: int, cost: float) -> UsageRow:
    counts = {"runs": runs, "input_tokens": input_tokens, "output_tokens": output_tokens}
    dollars = rounded(cost)
    return UsageRow(key=key, **counts, cost=None if unpriced else dollars, known_cost=dollars if unpriced else None)
