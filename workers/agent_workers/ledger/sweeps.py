"""The sweeper's queries and repairs. Any number of workers may run each of them at once."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.errors import RunTimeout
from agent_core.run.guards import CAN_FAIL
from agent_core.values.failure import Failure
from agent_core.values.outcomes import Halt
from agent_core.values.response import RunStatus
from agent_workers.ledger import directory, fleet, formats, parking, timers
from agent_workers.ledger.database import AnySelect, Ledger
from agent_workers.ledger.gates import GATED
from agent_workers.ledger.planning import HALT, NOTIFICATION
from agent_workers.ledger.rows import Outbox, Step, StepStatus
from agent_workers.ledger.tables import NOW, UNCLAIMED_ENDING, agents, constant, equals, runs, steps, workers
from agent_workers.ledger.tree import Tree, announce

RESEND_AFTER = 2.0
_HALT_STUCK_AFTER = 0.25
_BATCH = 1000

_READY = equals(steps.c.status, StepStatus.ready)
_FREE = (StepStatus.ready.value, StepStatus.delayed.value)
_STUCK_ENDING = (sa.text(UNCLAIMED_ENDING), steps.c.due < NOW - _HALT_STUCK_AFTER)


class Abilities(NamedTuple):
    """The agents and queues of the sweeping worker. It wakes only the parked steps that these let it handle."""

    agents: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()


_NO_AGENTS = Abilities()


class Findings(NamedTuple):
    """Which of the sweeper's jobs have work to do."""

    due: bool
    gated: bool
    expired: bool
    ready: bool
    halts: bool
    overdue: bool
    timers: bool
    shared_format: int
    """The newest format that every live worker reads."""
    live_workers: int

    @property
    def has_work(self) -> bool:
        return any((self.due, self.gated, self.expired, self.ready, self.halts, self.overdue, self.timers))


def _any_row(column: sa.Column[float] | sa.Column[str], *conditions: Any) -> sa.ColumnElement[bool]:
    """Whether any row matches. It is an ordered lookup, since for a bare EXISTS the planner may scan the table."""
    return sa.select(column).where(*conditions).order_by(column).limit(constant(1)).scalar_subquery().is_not(None)


def _due(abilities: Abilities) -> tuple[sa.ColumnElement[bool], ...]:
    wanted = steps.c.needs.in_([sa.literal(needs) for needs in ("", *parking.needs_met_by(abilities.agents))])
    for_us = sa.or_(steps.c.needs == "", *(steps.c.queue == queue for queue in abilities.queues))
    return equals(steps.c.status, StepStatus.delayed), wanted, steps.c.due <= NOW, for_us


@cache
def _findings_query(abilities: Abilities) -> AnySelect:
    return sa.select(
        _any_row(steps.c.needs, *_due(abilities)),
        _any_row(steps.c.gate_key, *GATED),
        _any_row(steps.c.due, equals(steps.c.status, StepStatus.running), steps.c.due < NOW),
        _any_row(steps.c.queue, _READY),
        _any_row(steps.c.due, *_STUCK_ENDING),
        _any_row(runs.c.deadline, runs.c.deadline < NOW),
        _any_row(steps.c.until, *timers.DUE),
        sa.select(sa.func.min(workers.c.format)).where(workers.c.lease_ends > NOW).scalar_subquery(),
        sa.select(sa.func.count()).where(workers.c.lease_ends > NOW).scalar_subquery(),
    )


def find_work(ledger: Ledger, abilities: Abilities = _NO_AGENTS) -> Findings:
    """Finds out what needs sweeping. This one cheap query is all that an idle worker runs."""
    [(*jobs, shared_format, live_workers)] = ledger.fetch(_findings_query(abilities), {})
    return Findings._make([*jobs, shared_format or formats.NEWEST, live_workers])


def wake_due(ledger: Ledger, outbox: Outbox, abilities: Abilities = _NO_AGENTS) -> None:
    """Ends the backoffs whose time has come, and wakes the parked steps that this worker can take up."""
    due = sa.select(steps.c.id).where(*_due(abilities)).order_by(steps.c.needs, steps.c.due)
    due = due.limit(_BATCH).with_for_update(skip_locked=True)
    status = sa.case((steps.c.gate_key.is_(None), StepStatus.ready.value), else_=StepStatus.gated.value)
    wake = steps.update().where(steps.c.id.in_(due)).values(status=status, due=NOW).returning(steps)
    with ledger.connect() as connection:
        announce(outbox, *map(Step.of, connection.execute(wake).all()))


class Backlog(NamedTuple):
    queue: str
    rank: int
    oldest: float
    now: float


def backlogs(ledger: Ledger) -> list[Backlog]:
    """For each Redis list that has ready steps, when the oldest was sent. It costs one index lookup for each list."""
    order = (steps.c.queue, steps.c.rank, steps.c.due)
    query = first = sa.select(*order, NOW).where(_READY).order_by(*order).limit(1)
    found = []
    with ledger.connect() as connection:
        while row := connection.execute(query).first():
            found.append(Backlog(*row))
            query = first.where(sa.tuple_(*order[:2]) >= sa.tuple_(sa.literal(row.queue), sa.literal(row.rank + 1)))
    return found


def resend(ledger: Ledger, backlog: Backlog, sent_before: float, outbox: Outbox) -> int:
    """Resends the ready steps whose message must have been lost. The wait grows with each resend of a step."""
    wait = RESEND_AFTER * sa.case((steps.c.resends < 2, 1), (steps.c.resends < 4, 2), else_=8)
    lost = (
        sa.select(steps.c.id)
        .where(_READY, steps.c.queue == backlog.queue, steps.c.rank == backlog.rank)
        .where(steps.c.due < sent_before, steps.c.due < NOW - wait)
        .order_by(steps.c.due)
        .limit(_BATCH)
        .with_for_update(skip_locked=True)
    )
    again = steps.update().where(steps.c.id.in_(lost)).values(due=NOW, resends=steps.c.resends + 1).returning(steps)
    with ledger.connect() as connection:
        found = sorted(map(Step.of, connection.execute(again).all()), key=lambda step: step.root)
    outbox.steps += found
    return len(found)


def enforce_deadlines(ledger: Ledger, outbox: Outbox) -> None:
    """Fails the runs whose deadline has passed."""
    with ledger.connect() as connection:
        overdue = connection.execute(sa.select(runs.c.id, runs.c.root).where(runs.c.deadline < NOW).limit(_BATCH)).all()
    for key, root in overdue:
        with ledger.transaction() as connection:
            if (tree := Tree.lock(connection, root or key, outbox)) is None:
                continue
            run = tree.run(key)
            if run.deadline is None or run.deadline > tree.now:
                continue
            if run.status in CAN_FAIL:
                tree.halt(run, Halt(failure=Failure.of(RunTimeout("The run took longer than its timeout."))))
            else:
                tree.update(run, deadline=None)


def wake_stuck_halts(ledger: Ledger, own_agents: Collection[str]) -> list[str]:
    """Finds the cancellations and timeouts that no worker has claimed, on any queue. Returns their steps' ids.

    The steps are made ready, and the caller should carry them out. Such a run blocks its session, so this includes runs
    whose agent no live worker has, provided that a placeholder can store them.
    """
    left_to_others = (fleet.served(ledger) | directory.with_own_stores(ledger)) - set(own_agents)
    stopped = (steps.c.kind == HALT) | (runs.c.status == RunStatus.cancelled.value)
    ours = sa.select(runs.c.id).where(runs.c.id == steps.c.run, runs.c.agent.not_in(left_to_others), stopped).exists()
    stuck = sa.select(steps.c.id).where(*_STUCK_ENDING, steps.c.status.in_(_FREE), ours).order_by(steps.c.due)
    wake = steps.update().where(steps.c.id.in_(stuck.limit(100).with_for_update(skip_locked=True)))
    with ledger.connect() as connection:
        return list(connection.scalars(wake.values(status=StepStatus.ready.value).returning(steps.c.id)))


def wake_orphans(ledger: Ledger, silence: float, own_agents: Collection[str]) -> list[str]:
    """Finds the steps of started runs whose agent no worker has offered for `silence` seconds. Returns their ids.

    The steps are made ready, and the caller should end their runs. Most were parked by a worker that lacks the agent.
    """
    unseen = sa.select(agents.c.name).where(agents.c.seen_at < NOW - silence, agents.c.name.not_in(own_agents))
    started = sa.select(runs.c.id).where(
        runs.c.id == steps.c.run, runs.c.agent.in_(unseen), runs.c.status != RunStatus.pending.value
    )
    unclaimed = steps.c.status.in_([*_FREE, StepStatus.gated.value])
    found = sa.select(steps.c.id).where(unclaimed, steps.c.kind != NOTIFICATION, started.exists()).limit(_BATCH)
    wake = steps.update().where(steps.c.id.in_(found.with_for_update(skip_locked=True)))
    with ledger.connect() as connection:
        if connection.scalar(unseen.limit(1)) is None:
            return []
        return list(connection.scalars(wake.values(status=StepStatus.ready.value, due=NOW).returning(steps.c.id)))
