"""Deleting runs, which happens only when someone asks."""

from __future__ import annotations

from collections.abc import Iterator

import sqlalchemy as sa

from agent_workers.ledger import line
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import ERRAND
from agent_workers.ledger.rows import RUN_COLUMNS, UNFINISHED, Run, read_run
from agent_workers.ledger.tables import NOW, journal, media, runs, steps, tags

_BATCH = 500


def prune(ledger: Ledger, older_than: float, tenant: str | None = None) -> Iterator[Run]:
    """Deletes, and yields, the runs that ended over `older_than` seconds ago. Their sessions stay."""
    busy = sa.select(steps.c.id).where(steps.c.root == runs.c.id).exists()
    old = [runs.c.root.is_(None), runs.c.status.not_in(UNFINISHED), runs.c.updated_at < NOW - older_than, ~busy]
    old += [] if tenant is None else [runs.c.tenant == tenant]
    last = 0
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
            yield from gone


def unfinished_in(ledger: Ledger, tenant: str, session_id: str) -> list[Run]:
    query = sa.select(*RUN_COLUMNS).filter_by(tenant=tenant, session_id=session_id, root=None, closing_entry=None)
    with ledger.connect() as connection:
        return [read_run(row) for row in connection.execute(query)]


def is_being_written(ledger: Ledger, tenant: str, session_id: str) -> bool:
    """Whether one of the session's runs, or a member of one, still has a step that leads to a write of its session."""
    in_session = sa.select(runs.c.id).filter_by(tenant=tenant, session_id=session_id, root=None)
    query = sa.select(steps.c.id).where(steps.c.root.in_(in_session), steps.c.kind != ERRAND).limit(1)
    with ledger.connect() as connection:
        return connection.scalar(query) is not None


def erase_session(ledger: Ledger, tenant: str, session_id: str) -> list[Run]:
    """Whoever holds one of its steps finds it gone, and drops the result."""
    with ledger.transaction() as connection:
        return _erase(connection, tenant, session_id)


def sessions_of(ledger: Ledger, tenant: str, user_id: str) -> list[str]:
    query = sa.select(runs.c.session_id).filter_by(tenant=tenant, user_id=user_id, root=None).distinct()
    with ledger.connect() as connection:
        return list(connection.scalars(query))


def _erase(connection: sa.Connection, tenant: str, session_id: str, *conditions: sa.ColumnElement[bool]) -> list[Run]:
    line.lock_session(connection, tenant, session_id)
    in_session = sa.select(*RUN_COLUMNS).filter_by(tenant=tenant, session_id=session_id, root=None)
    found = [read_run(row) for row in connection.execute(in_session.where(*conditions).with_for_update(of=runs))]
    for start in range(0, len(found), _BATCH):
        keys = [run.id for run in found[start : start + _BATCH]]
        for column in (steps.c.root, journal.c.root, tags.c.run, runs.c.root, runs.c.id):
            connection.execute(column.table.delete().where(column.in_(keys)))
    if connection.execute(in_session.limit(1)).first() is None:
        connection.execute(media.delete().filter_by(tenant=tenant, session_id=session_id))
    return found
