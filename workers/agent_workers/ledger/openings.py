"""Storing new sessions with their first runs, many in one PostgreSQL statement.

It stores what `SqlStorage.save` would, and leaves to that whatever it passes over.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.storage.session import SessionUpdate
from agent_core.storage.tables import SESSION_LOCK
from agent_core.support.engine import lock_key
from agent_core.values.media import Blobs
from agent_workers.ledger.database import Ledger, Query
from agent_workers.ledger.json_rows import as_json, given_rows, insert_rows, new_rows
from agent_workers.ledger.media import LedgerSessions
from agent_workers.ledger.rows import Step
from agent_workers.ledger.tables import steps


class Opening(NamedTuple):
    step: Step
    session: dict[str, Any]
    run: dict[str, Any]

    @property
    def key(self) -> tuple[str, str]:
        return self.run["tenant"], self.run["session_id"]


def plan(storage: LedgerSessions, update: SessionUpdate, step: Step) -> Opening | None:
    """None if the run has media, which need rows of their own."""
    run = storage._run_row(update, blobs := Blobs())
    return None if blobs.found else Opening(step, storage._session_row(update, None), run)


def store(ledger: Ledger, openings: list[Opening]) -> list[bool]:
    """Passes over a session that exists or is locked, and a step whose claim no longer holds."""
    if not ledger.sessions.database.has_tables:  # the store makes them
        return [False] * len(openings)
    first, tables = {each.key: each for each in reversed(openings)}, ledger.sessions.tables
    given = (
        {"tenant": tenant, "session_id": session_id, "step_id": each.step.id, "token": each.step.token}
        | {"lock": lock_key(SESSION_LOCK, tenant, session_id)}
        for (tenant, session_id), each in first.items()
    )
    values = {
        "given": as_json(*given),
        tables.sessions.name: as_json(*(each.session for each in first.values())),
        tables.runs.name: as_json(*(each.run for each in first.values())),
    }
    stored = set(ledger.fetch(_store(tables.sessions, tables.runs), values))
    return [each.key in stored and first[each.key] is each for each in openings]


@lru_cache(maxsize=4)  # each ledger has its own tables
def _store(sessions: sa.Table, runs: sa.Table) -> Query:
    given = given_rows(tenant=sa.Text, session_id=sa.Text, step_id=sa.Text, token=sa.Text, lock=sa.BigInteger)
    token = sa.select(steps.c.token).where(steps.c.id == given.c.step_id).scalar_subquery()
    held = sa.select(given).where(token == given.c.token, sa.func.pg_try_advisory_xact_lock(given.c.lock)).cte("held")

    def insert(table: sa.Table, after: sa.CTE) -> Any:
        row = new_rows(table, (name for name in table.c.keys() if name != "position"))  # noqa: SIM118
        same = row["tenant"] == after.c.tenant, row["session_id"] == after.c.session_id
        return insert_rows(table, row, *same).on_conflict_do_nothing().returning(table.c.tenant, table.c.session_id)

    return sa.select(insert(runs, insert(sessions, held).cte("opened")).cte("stored"))
