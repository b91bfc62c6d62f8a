"""The session queue: the runs of one session go one at a time, in order. Callers must hold the session's lock."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from agent_core.support.engine import lock_name
from agent_core.values.response import RunStatus
from agent_workers.ledger.rows import Outbox, Step, StepStatus
from agent_workers.ledger.tables import NOW, runs, steps
from agent_workers.ledger.tree import Tree

IS_SCHEDULED = sa.and_(runs.c.status == RunStatus.pending.value, runs.c.root.is_(None), runs.c.place.is_(None))
"""A run that waits for its `start_at` has no place in its session's queue yet."""

_SESSION_OF_RUN = sa.select(runs.c.tenant, runs.c.session_id).where(runs.c.id == sa.bindparam("root_id"))
_IN_QUEUE = (
    runs.c.tenant == sa.bindparam("of_tenant"),
    runs.c.session_id == sa.bindparam("of_session"),
    runs.c.place.is_not(None),
)
_MARK_FOLLOWED = runs.update().where(*_IN_QUEUE, runs.c.followed.is_(None)).values(followed=True)
_LAST_PLACE = sa.select(sa.func.max(runs.c.place)).where(*_IN_QUEUE)
_QUEUED_RUNS = sa.select(runs.c.id).where(*_IN_QUEUE).order_by(runs.c.place)
_START_NEXT = (
    steps.update()
    .where(steps.c.root == _QUEUED_RUNS.limit(1).scalar_subquery(), steps.c.status == StepStatus.queued.value)
    .values(status=StepStatus.ready.value, due=NOW)
    .returning(steps)
)


def lock_session(connection: sa.Connection, tenant: str, session_id: str) -> None:
    lock_name(connection, "session", tenant, session_id)


def lock_with_session(connection: sa.Connection, root_id: int, outbox: Outbox) -> Tree | None:
    """Locks a top-level run's session, and then the run. Returns None if the run has been deleted."""
    if session := connection.execute(_SESSION_OF_RUN, {"root_id": root_id}).first():
        lock_session(connection, *session)
    return Tree.lock(connection, root_id, outbox)


def next_place(connection: sa.Connection, tenant: str, session_id: str) -> tuple[int, StepStatus]:
    """Returns the place at the end of the queue, and the first status for the step of the run that takes it."""
    session = {"of_tenant": tenant, "of_session": session_id}
    # A run with nobody behind it may leave the queue without the session's lock, by the commit's shortcut. Marking it
    # as followed rules that out, so it will start the next run when it leaves.
    connection.execute(_MARK_FOLLOWED, session)
    last = connection.scalar(_LAST_PLACE, session)
    return (1, StepStatus.ready) if last is None else (last + 1, StepStatus.queued)


def join(tree: Tree, **values: Any) -> StepStatus:
    """Puts the tree's run at the end of its queue. Returns the first status for the step with which it goes on."""
    place, status = next_place(tree.connection, tree.root.tenant, tree.root.session_id)
    tree.update(tree.root, place=place, **values)
    return status


def busy_runs(connection: sa.Connection, tenant: str, session_id: str) -> list[int]:
    """The keys of the runs in the queue, in order, and then of those that have left it to rest, newest first."""
    queued = connection.scalars(_QUEUED_RUNS, {"of_tenant": tenant, "of_session": session_id}).all()
    return [*queued, *outside(connection, tenant, session_id, RunStatus.running)]


def outside(connection: sa.Connection, tenant: str, session_id: str, status: RunStatus) -> list[int]:
    """The keys of the session's runs that have this status and aren't in its queue, newest first."""
    query = sa.select(runs.c.id).filter_by(
        tenant=tenant, session_id=session_id, root=None, place=None, status=status.value
    )
    return list(connection.scalars(query.order_by(runs.c.id.desc())))


def start_next(tree: Tree) -> None:
    """Makes the step of the first run in the queue ready. Call it once the tree's run has left the queue."""
    session = {"of_tenant": tree.root.tenant, "of_session": tree.root.session_id}
    tree.outbox.steps += [Step.of(row) for row in tree.connection.execute(_START_NEXT, session)]
