"""What the sweeper finds and mends. Any number of workers may do each of these at once."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from agent_core.errors import RunTimeout
from agent_core.response import RunStatus
from agent_core.run.failure import Failure
from agent_core.run.outcomes import Halt
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.gates import GATED
from agent_workers.ledger.planning import ERRAND, HALT
from agent_workers.ledger.rows import ACTIVE, News, Step, StepStatus
from agent_workers.ledger.tables import NOW, agents, equals, runs, steps
from agent_workers.ledger.tree import Tree, announce

RESEND_AFTER = 2.0
_HALT_PATIENCE = 0.25
_BATCH = 1000

_READY = equals(steps.c.status, StepStatus.ready)
_DUE = (equals(steps.c.status, StepStatus.delayed), steps.c.due <= NOW)
_STUCK_HALT = (equals(steps.c.kind, HALT), steps.c.due < NOW - _HALT_PATIENCE, steps.c.status == StepStatus.ready.value)


class Findings(NamedTuple):
    due: bool
    gated: bool
    expired: bool
    ready: bool
    halts: bool
    overdue: bool


def _earliest(column: sa.Column[float] | sa.Column[str], *conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """An ordered lookup, since for a bare EXISTS the planner may choose to read the whole table."""
    return sa.select(column).where(*conditions).order_by(column).limit(1).scalar_subquery().is_not(None)


_LOOK = sa.select(
    _earliest(steps.c.due, *_DUE),
    _earliest(steps.c.gate_key, *GATED),
    _earliest(steps.c.due, equals(steps.c.status, StepStatus.running), steps.c.due < NOW),
    _earliest(steps.c.queue, _READY),
    _earliest(steps.c.due, *_STUCK_HALT),
    _earliest(runs.c.deadline, runs.c.deadline < NOW),
)


def look(ledger: Ledger) -> Findings:
    """One cheap query, which is all that an idle worker does."""
    return Findings(*map(bool, ledger.fetch(_LOOK, {})[0]))


def wake_due(ledger: Ledger, news: News) -> None:
    """Ends the backoffs whose time has come."""
    due = sa.select(steps.c.id).where(*_DUE).order_by(steps.c.due).limit(_BATCH).with_for_update(skip_locked=True)
    status = sa.case((steps.c.gate_key.is_(None), StepStatus.ready.value), else_=StepStatus.gated.value)
    wake = steps.update().where(steps.c.id.in_(due)).values(status=status, due=NOW).returning(steps)
    with ledger.connect() as connection:
        announce(news, *map(Step.of, connection.execute(wake).all()))


class Backlog(NamedTuple):
    queue: str
    rank: int
    oldest: float
    now: float


def backlogs(ledger: Ledger) -> list[Backlog]:
    """For each list with ready steps, when the oldest was sent: one index lookup each, however long it is."""
    order = (steps.c.queue, steps.c.rank, steps.c.due)
    query = first = sa.select(*order, NOW).where(_READY).order_by(*order).limit(1)
    found = []
    with ledger.connect() as connection:
        while row := connection.execute(query).first():
            found.append(Backlog(*row))
            query = first.where(sa.tuple_(*order[:2]) >= sa.tuple_(sa.literal(row.queue), sa.literal(row.rank + 1)))
    return found


def resend(ledger: Ledger, backlog: Backlog, sent_before: float, news: News) -> int:
    """Sends again the ready steps whose message must have been lost, each less and less often."""
    patience = RESEND_AFTER * sa.case((steps.c.resends < 2, 1), (steps.c.resends < 4, 2), else_=8)
    lost = (
        sa.select(steps.c.id)
        .where(_READY, steps.c.queue == backlog.queue, steps.c.rank == backlog.rank)
        .where(steps.c.due < sent_before, steps.c.due < NOW - patience)
        .order_by(steps.c.due)
        .limit(_BATCH)
        .with_for_update(skip_locked=True)
    )
    again = steps.update().where(steps.c.id.in_(lost)).values(due=NOW, resends=steps.c.resends + 1).returning(steps)
    with ledger.connect() as connection:
        found = sorted(map(Step.of, connection.execute(again).all()), key=lambda step: step.root)
    news.steps += found
    return len(found)


def enforce_deadlines(ledger: Ledger, news: News) -> None:
    with ledger.connect() as connection:
        overdue = connection.execute(sa.select(runs.c.id, runs.c.root).where(runs.c.deadline < NOW).limit(_BATCH)).all()
    for key, root in overdue:
        with ledger.transaction() as connection:
            if (tree := Tree.lock(connection, root or key, news)) is None:
                continue
            run = tree.run(key)
            if run.deadline is None or run.deadline > tree.now:
                continue
            if run.status in ACTIVE:
                tree.halt(run, Halt(failure=Failure.of(RunTimeout("The run took longer than its timeout."))))
            else:
                tree.update(run, deadline=None)


def stuck_halts(ledger: Ledger, of_agents: Collection[str]) -> list[str]:
    """Cancellations and timeouts that no slot has been free to take."""
    query = sa.select(steps.c.id).join(runs, runs.c.id == steps.c.run).where(*_STUCK_HALT, runs.c.agent.in_(of_agents))
    with ledger.connect() as connection:
        return list(connection.scalars(query.order_by(steps.c.due).limit(100)))


def wake_orphans(ledger: Ledger, silence: float, own_agents: Collection[str]) -> list[str]:
    """Makes ready, for the caller to end, the steps of started runs whose agent has gone for `silence` seconds.

    Most are delayed, since every worker that lacks the agent puts them off.
    """
    unseen = sa.select(agents.c.name).where(agents.c.seen_at < NOW - silence, agents.c.name.not_in(own_agents))
    started = sa.select(runs.c.id).where(
        runs.c.id == steps.c.run, runs.c.agent.in_(unseen), runs.c.status != RunStatus.pending.value
    )
    unclaimed = steps.c.status.in_([StepStatus.ready.value, StepStatus.delayed.value, StepStatus.gated.value])
    found = sa.select(steps.c.id).where(unclaimed, steps.c.kind != ERRAND, started.exists()).limit(_BATCH)
    wake = steps.update().where(steps.c.id.in_(found.with_for_update(skip_locked=True)))
    with ledger.connect() as connection:
        if connection.scalar(unseen.limit(1)) is None:
            return []
        return list(connection.scalars(wake.values(status=StepStatus.ready.value, due=NOW).returning(steps.c.id)))
