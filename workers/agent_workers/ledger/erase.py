"""Deleting runs, which happens only when someone asks, or has set `RETENTION`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from agent_workers.ledger import (
    directory,
    files,
    leftovers,
    notifications,
    session_queue,
    session_runs,
    usage_backlog,
)
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.directory import Profile, ResultStore
from agent_workers.ledger.planning import NOTIFICATION
from agent_workers.ledger.rows import RUN_COLUMNS, UNFINISHED, Outbox, Run, StepStatus, read_run
from agent_workers.ledger.tables import NOW, forks, journal, media, runs, signals, steps, tags
from agent_workers.ledger.tables import leftovers as leftover_rows
from agent_workers.ledger.tree import Tree

_BATCH = 500


def prune(
    ledger: Ledger, older_than: float, tenant: str | None = None, among: list[int] | None = None
) -> Iterator[Run]:
    """Deletes, and yields, the runs that ended over `older_than` seconds ago. Their sessions stay."""
    # A failed run keeps its paused children's waits for a retry, and those may never end.
    busy = sa.select(steps.c.id).where(steps.c.root == runs.c.id, steps.c.status != StepStatus.waiting.value).exists()
    old = [_ended_before(older_than), ~busy]
    old += [] if tenant is None else [runs.c.tenant == tenant]
    old += [] if among is None else [runs.c.id.in_(among)]
    leftovers.drop_expired(ledger)
    last, profiles = 0, directory.profiles(ledger)
    while True:
        page = sa.select(runs.c.id, runs.c.tenant, runs.c.session_id).where(*old, runs.c.id > last)
        with ledger.connect() as connection:
            found = connection.execute(page.order_by(runs.c.id).limit(_BATCH)).all()
        if not found:
            return
        last = found[-1].id
        for row in found:
            with ledger.transaction() as connection:
                gone = _erase(connection, row.tenant, row.session_id, runs.c.id == row.id, *old)
                for run in gone:
                    if tasks := _tasks_of(run, profiles):
                        leftovers.note(connection, run, tasks)
            yield from gone


def ended_among_oldest(ledger: Ledger, age: float, after: int | None, count: int) -> tuple[list[int], int | None]:
    """Reads the next `count` runs of all tenants, and returns the keys of those that ended over `age` seconds ago.

    It also returns the key to go on after, or None if the later runs were all created too recently.
    """
    query = sa.select(runs.c.id, _ended_before(age).label("is_due"), (runs.c.created_at < NOW - age).label("is_old"))
    query = query if after is None else query.where(runs.c.id > after)
    with ledger.connect() as connection:
        rows = connection.execute(query.order_by(runs.c.id).limit(count)).all()
    goes_on = len(rows) == count and any(row.is_old for row in rows)
    return [row.id for row in rows if row.is_due], rows[-1].id if goes_on else None


def _ended_before(seconds_ago: float) -> sa.ColumnElement[bool]:
    return runs.c.root.is_(None) & runs.c.status.not_in(UNFINISHED) & (runs.c.updated_at < NOW - seconds_ago)


def unfinished_in(ledger: Ledger, tenant: str, session_id: str) -> list[Run]:
    """The session's runs that have work to do, as a paused run has if its waits or children go on."""
    waits = sa.exists().where(steps.c.root == runs.c.id, steps.c.kind != NOTIFICATION)
    query = sa.select(*RUN_COLUMNS).filter_by(tenant=tenant, session_id=session_id, root=None)
    query = query.where(runs.c.closing_entry.is_(None) | waits)
    with ledger.connect() as connection:
        return [read_run(row) for row in connection.execute(query)]


def mark_for_deletion(ledger: Ledger, run: Run) -> None:
    """Marks the run as being deleted. A Celery task that waits for it then fails, and passes on none of its data."""
    if notifications.waiting_tasks(run):
        with ledger.transaction() as connection:
            if Tree.lock(connection, run.id, Outbox()):
                leftovers.note(connection, run, {}, doomed=True)


def is_being_written(ledger: Ledger, tenant: str, session_id: str) -> bool:
    """Whether an open step may still write to the session, or is about to finish a task that waits for its runs."""
    in_session = sa.select(runs.c.id).filter_by(tenant=tenant, session_id=session_id, root=None)
    replies_now = (steps.c.name == notifications.REPLY) & (steps.c.status != StepStatus.delayed.value)
    query = (
        sa.select(steps.c.id).where(steps.c.root.in_(in_session), (steps.c.kind != NOTIFICATION) | replies_now).limit(1)
    )
    with ledger.connect() as connection:
        return connection.scalar(query) is not None


def erase_session(ledger: Ledger, tenant: str, session_id: str) -> None:
    """Deletes the session's runs, and notes what they have left outside the ledger as leftovers.

    A worker that holds one of their steps finds it gone, and drops the result.
    """
    profiles, pruned = directory.profiles(ledger), session_runs.pruned(ledger, tenant, session_id)
    with ledger.transaction() as connection:
        for run in _erase(connection, tenant, session_id):
            leftovers.note(connection, run, _tasks_of(run, profiles))
        for response in pruned:
            _guess_task(connection, tenant, response, profiles)
        leftovers.mark_for_deletion(connection, tenant, session_id)


def sessions_of(ledger: Ledger, tenant: str, user_id: str) -> list[str]:
    with_runs = sa.select(runs.c.session_id).filter_by(tenant=tenant, user_id=user_id, root=None)
    forked = sa.select(runs.c.session_id).filter_by(tenant=tenant, owner=user_id).join(forks, forks.c.run == runs.c.id)
    with_leftovers = sa.select(leftover_rows.c.session_id).filter_by(tenant=tenant, user_id=user_id)
    with ledger.connect() as connection:
        return list(connection.scalars(sa.union(with_runs, forked, with_leftovers)))


def _tasks_of(run: Run, profiles: dict[str, Profile]) -> dict[str, leftovers.Task]:
    """The run's submit tasks, including those finished by a worker of 0.1.0, which noted no leftovers."""
    store = profiles[run.agent].results if run.agent in profiles else ResultStore()
    return {
        task_id: leftovers.Task.of(json.loads(request), store) if request else leftovers.Task(store=store)
        for task_id, request in notifications.tasks(run).items()
    }


def _guess_task(connection: sa.Connection, tenant: str, head: dict[str, Any], profiles: dict[str, Profile]) -> None:
    """Notes the task that a pruned run may have had, since release 0.1.0 kept no note of what it pruned.

    If a Celery task submitted the run, the task's id is the run's id.
    """
    if profile := profiles.get(head["agent_name"]):
        ids = {name: head[name] for name in ("run_id", "session_id", "user_id")}
        run = Run(tenant=tenant, agent=profile.name, queue=profile.queue, **ids)
        leftovers.note(connection, run, {run.run_id: leftovers.Task(store=profile.results, guessed_from=head)})


def _erase(connection: sa.Connection, tenant: str, session_id: str, *conditions: sa.ColumnElement[bool]) -> list[Run]:
    session_queue.lock_session(connection, tenant, session_id)
    in_session = sa.select(*RUN_COLUMNS).filter_by(tenant=tenant, session_id=session_id, root=None)
    found = [read_run(row) for row in connection.execute(in_session.where(*conditions).with_for_update(of=runs))]
    for start in range(0, len(found), _BATCH):
        usage_backlog.charge(connection, batch := found[start : start + _BATCH])  # while their journals last
        keys = [run.id for run in batch]
        files.erase(connection, tenant, session_id, keys)
        for column in (steps.c.root, journal.c.root, tags.c.run, signals.c.run, runs.c.root, runs.c.id):
            connection.execute(column.table.delete().where(column.in_(keys)))
    if connection.execute(in_session.limit(1)).first() is None:
        connection.execute(media.delete().filter_by(tenant=tenant, session_id=session_id))
    return found
