"""Counts of open steps and unfinished runs. These queries cost no more as finished runs accumulate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import UNFINISHED
from agent_workers.ledger.tables import NOW, runs, steps


class StepCount(NamedTuple):
    """The open steps that share a queue and a status."""

    queue: str
    status: str
    size: int
    age: float
    """For ready steps, the seconds that the oldest has waited."""


def step_counts(ledger: Ledger, except_agents: Collection[str] = ()) -> list[StepCount]:
    group = (steps.c.queue, steps.c.status)
    query = sa.select(*group, sa.func.count(), NOW - sa.func.min(steps.c.due)).group_by(*group).order_by(*group)
    if except_agents:
        # This uses a correlated subquery. With a join, the planner may scan every finished run.
        agent = sa.select(runs.c.agent).where(runs.c.id == steps.c.run).scalar_subquery()
        query = query.where(agent.not_in(except_agents))
    with ledger.connect() as connection:
        return [StepCount(*row) for row in connection.execute(query)]


def steps_by_tenant(ledger: Ledger) -> Counter[tuple[str, str]]:
    """The number of open steps, by tenant and status."""
    group = (steps.c.tenant, steps.c.status)
    with ledger.connect() as connection:
        found = connection.execute(sa.select(*group, sa.func.count()).group_by(*group))
        return Counter({(tenant, status): count for tenant, status, count in found})


def unfinished_runs(ledger: Ledger) -> dict[tuple[str, str], int]:
    """The number of unfinished top-level runs, by agent and status."""
    group = (runs.c.agent, runs.c.status)
    unfinished = (runs.c.status.in_(UNFINISHED), runs.c.root.is_(None))
    with ledger.connect() as connection:
        found = connection.execute(sa.select(*group, sa.func.count()).where(*unfinished).group_by(*group))
        return {(agent, status): count for agent, status, count in found}


def unfinished_beyond(ledger: Ledger, format: int) -> int:
    """The number of top-level runs that are unfinished in a later format than this, or have a member that is."""
    later = (runs.c.status.in_(UNFINISHED), runs.c.format > format)
    trees = sa.func.count(sa.func.coalesce(runs.c.root, runs.c.id).distinct())
    with ledger.connect() as connection:
        return connection.execute(sa.select(trees).where(*later)).scalar_one()


def agents_of(ledger: Ledger, run_keys: Collection[int]) -> dict[int, str]:
    """The registered agent of each run, by the run's key."""
    with ledger.connect() as connection:
        found = connection.execute(sa.select(runs.c.id, runs.c.agent).where(runs.c.id.in_(run_keys)))
        return {row.id: row.agent for row in found}
