"""Reads across runs, for the pages and the gateway's quota. The filtered search is `search.py`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.values.response import RunStatus
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.endings import ENDED_AT
from agent_workers.ledger.rows import ACTIVE, RUN_COLUMNS, Run, read_run
from agent_workers.ledger.tables import NOW, charges, runs, uncharged

_COUNT = sa.select(sa.func.count()).select_from(runs).where(runs.c.tenant == sa.bindparam("tenant"))
_COUNT_PENDING = _COUNT.where(runs.c.status == RunStatus.pending.value, runs.c.root.is_(None))


class RunTimes(NamedTuple):
    """A run's times, and the present time, all on the database's clock."""

    created_at: float
    updated_at: float
    ended_at: float | None
    now: float

    def elapsed(self, status: str) -> float:
        """The seconds from the run's submission until it ended, until it paused, or until now."""
        return (self.ended_at or (self.now if status in ACTIVE else self.updated_at)) - self.created_at


class RunCost(NamedTuple):
    dollars: float
    """For those requests whose cost is known."""
    is_whole: bool


def now(ledger: Ledger) -> float:
    """The time on the database's clock."""
    with ledger.connect() as connection:
        return connection.execute(sa.select(NOW)).scalar_one()


def times(ledger: Ledger, tenant: str, run_ids: Collection[str]) -> dict[str, RunTimes]:
    """When each run was created, last changed and ended, by run id. A deleted run is left out."""
    query = sa.select(runs.c.run_id, runs.c.created_at, runs.c.updated_at, ENDED_AT, NOW)
    with ledger.connect() as connection:
        found = connection.execute(query.where(runs.c.tenant == tenant, runs.c.run_id.in_(run_ids)))
        return {run_id: RunTimes(*rest) for run_id, *rest in found}


def costs(ledger: Ledger, tenant: str, run_ids: Collection[str]) -> dict[str, RunCost]:
    """What each top-level run and those below it have been charged, by run id. A run with no request is left out."""
    may_lack_charges = sa.exists().where(runs.c.id.between(uncharged.c.lowest, uncharged.c.highest))
    sums = (sa.func.sum(charges.c.cost), sa.func.count(charges.c.entry), sa.func.count(charges.c.cost))
    query = sa.select(runs.c.run_id, may_lack_charges, *sums).outerjoin(charges, charges.c.root == runs.c.id)
    with ledger.connect() as connection:
        found = connection.execute(query.where(runs.c.tenant == tenant, runs.c.run_id.in_(run_ids)).group_by(runs.c.id))
        return {
            run_id: RunCost(dollars or 0, is_whole=priced == requests and not is_behind)
            for run_id, is_behind, dollars, requests, priced in found
            if requests or is_behind
        }


def first_in_session_queue(ledger: Ledger, run: Run) -> str | None:
    """The id of the run that the other runs of this run's session are queued behind."""
    query = sa.select(runs.c.run_id).filter_by(tenant=run.tenant, session_id=run.session_id)
    with ledger.connect() as connection:
        first: str | None = connection.scalar(query.where(runs.c.place.is_not(None)).order_by(runs.c.place).limit(1))
    return first


def paused(ledger: Ledger, tenant: str, limit: int, after: Run | None) -> list[Run]:
    """Paused top-level runs that are newer than the run `after`, oldest first."""
    query = _paused(tenant).with_only_columns(*RUN_COLUMNS).order_by(runs.c.id).limit(limit)
    if after:
        query = query.where(runs.c.id > after.id)
    with ledger.connect() as connection:
        return [read_run(row) for row in connection.execute(query)]


def count_paused(ledger: Ledger, tenant: str, at_most: int) -> int:
    count = sa.select(sa.func.count()).select_from(_paused(tenant).limit(at_most).subquery())
    with ledger.connect() as connection:
        return connection.execute(count).scalar_one()


def count_pending(ledger: Ledger, tenant: str) -> int:
    with ledger.connect() as connection:
        return connection.execute(_COUNT_PENDING, {"tenant": tenant}).scalar_one()


def count_existing(ledger: Ledger, tenant: str, run_ids: Collection[str], idempotency_keys: Collection[str]) -> int:
    """How many runs have one of these ids or one of these keys."""
    query = _COUNT.where(runs.c.run_id.in_(run_ids) | runs.c.idempotency_key.in_(idempotency_keys))
    with ledger.connect() as connection:
        return connection.execute(query, {"tenant": tenant}).scalar_one()


def _paused(tenant: str) -> sa.Select[Any]:
    return sa.select(runs.c.id).filter_by(tenant=tenant, status=RunStatus.paused.value, root=None)
