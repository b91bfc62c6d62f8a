"""Sessions in SQLite or PostgreSQL: one row for each session, run and medium."""

from __future__ import annotations

import json
import time
from functools import cache
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from agent_core.errors import UnknownRun
from agent_core.storage.base import IN_HISTORY, Storage
from agent_core.storage.content import read_bytes, write_bytes
from agent_core.storage.database import Database
from agent_core.storage.session import AgentSession, SessionUpdate
from agent_core.storage.tables import SESSION_LOCK, SessionTables
from agent_core.support.engine import lock_name
from agent_core.values.media import Blobs
from agent_core.values.response import RunResponse
from agent_core.values.snapshot import Snapshot


class SqlStorage(Storage):
    def __init__(self, database: Database, table_name: str, upgrades: bool = False, mode: str = "agent") -> None:
        if mode != "agent":
            raise ValueError(f"A storage's only mode is 'agent', not {mode!r}. Teams and workflows use that one too.")
        self.database, database.upgrades = database, upgrades
        self.tables = SessionTables(database, table_name)

    def create(self) -> None:
        """Creates the tables now, instead of on first use."""
        self.database.create()

    def _require_usable(self) -> None:
        self.database.create_once()

    def get_all_session_ids(
        self, user_id: str | None = None, limit: int | None = None, before: str | None = None
    ) -> list[str]:
        """The ids of the top-level sessions, most recently used first. `before` is the last id of the previous page."""
        table = self.tables.sessions
        query = sa.select(table.c.session_id).where(table.c.tenant == self.tenant, table.c.leader_session_id.is_(None))
        if user_id is not None:
            query = query.where(table.c.user_id == user_id)
        order = (table.c.used_at, table.c.session_id)
        if before is not None:
            mark = sa.select(*order).where(table.c.tenant == self.tenant, table.c.session_id == before)
            query = query.where(sa.tuple_(*order) < mark.correlate(None).scalar_subquery())
        with self.database.reading() as connection:
            return list(connection.scalars(query.order_by(*(column.desc() for column in order)).limit(limit)))

    def delete_session(self, session_id: str) -> None:
        sessions = self.tables.sessions
        members = sa.select(sessions.c.session_id).where(
            sessions.c.tenant == self.tenant, sessions.c.leader_session_id == session_id
        )
        with self.database.writing() as connection:
            lock_name(connection, SESSION_LOCK, self.tenant, session_id)
            ids = [session_id, *connection.scalars(members)]
            for table in (self.tables.media, self.tables.runs, sessions):
                connection.execute(table.delete().where(table.c.tenant == self.tenant, table.c.session_id.in_(ids)))

    def head(self, session_id: str) -> AgentSession | None:
        with self.database.reading() as connection:
            return self._head(connection, session_id)

    def runs(self, session_id: str, history: int | None = None) -> list[RunResponse]:
        table = self.tables.runs
        query = sa.select(table.c.response).filter_by(**self._key(session_id)).order_by(table.c.position.desc())
        if history is not None:
            query = query.where(table.c.status.in_(IN_HISTORY)).limit(history)
        with self.database.reading() as connection:
            blobs = self._blobs(connection, session_id)
            texts = connection.scalars(query).all()
            return [RunResponse.model_validate_json(text, context=blobs) for text in reversed(texts)]

    def save(self, update: SessionUpdate) -> None:
        session_id, tables = update.run.session_id, self.tables
        run = self._run_row(update, blobs := Blobs())
        if self._put(update, run, blobs) or update.is_current is None:
            return
        other = sa.select(tables.runs.c.revision).filter_by(**self._key(session_id), run_id=update.run.run_id)
        with self.database.reading() as connection:
            revision = connection.scalar(other.where(tables.runs.c.response != run["response"]))
        if revision is not None and update.is_current():
            self._put(update, run, blobs, replaces=revision)

    def _put(self, update: SessionUpdate, run: dict[str, Any], blobs: Blobs, replaces: int | None = None) -> bool:
        """Stores the run, its session and its media in one transaction. Returns False if the revision isn't newer."""
        session_id, tables = update.run.session_id, self.tables
        with self.database.writing() as connection:
            lock_name(connection, SESSION_LOCK, self.tenant, session_id)
            if not connection.execute(tables.put_run, run | {"replaces": replaces}).first():
                return False
            connection.execute(tables.put_session, self._session_row(update, self._head(connection, session_id)))
            for digest, content in blobs.found.items():
                self._put_medium(connection, update, digest, content)
        return True

    def _put_medium(self, connection: sa.Connection, update: SessionUpdate, digest: str, content: bytes) -> None:
        """Stores the bytes unless the session has them already. The caller must hold the session's lock."""
        table, key = self.tables.media, self._key(update.run.session_id) | {"digest": digest}
        if connection.scalar(sa.select(table.c.digest).filter_by(**key)) is None:
            write_bytes(connection, table.insert(), key, content)

    def _run_row(self, update: SessionUpdate, blobs: Blobs) -> dict[str, Any]:
        """The run's media are put into `blobs`."""
        return self._key(update.run.session_id) | {
            "run_id": update.run.run_id,
            "status": update.run.status.value,
            "revision": update.revision,
            "response": update.run.model_dump_json(exclude_none=True, context=blobs),
            "snapshot": update.snapshot and update.snapshot.model_dump_json(exclude_none=True, context=blobs),
        }

    def _session_row(self, update: SessionUpdate, stored: AgentSession | None) -> dict[str, Any]:
        session = update.applied_to(stored)
        return self._key(session.session_id) | {
            "user_id": session.user_id,
            "leader_session_id": update.leader_session_id,
            "used_at": time.time(),
            "session": json.dumps(session.to_dict()),
        }

    def paused(self, session_id: str | None, run_id: str) -> Snapshot | None:
        table = self.tables.runs
        query = sa.select(table.c.session_id, table.c.snapshot).filter_by(tenant=self.tenant, run_id=run_id)
        with self.database.reading() as connection:
            row = connection.execute(query if session_id is None else query.filter_by(session_id=session_id)).first()
            if row is None:
                raise UnknownRun(
                    f"No run {run_id!r} is stored" + (f" in session {session_id!r}." if session_id else ".")
                )
            blobs = self._blobs(connection, row.session_id)
            return Snapshot.model_validate_json(row.snapshot, context=blobs) if row.snapshot else None

    def take_pause(self, snapshot: Snapshot) -> bool:
        table, state = self.tables.runs, snapshot.state
        this_pause = self._key(state.spec.session_id) | {"run_id": state.spec.run_id, "revision": state.last_effect}
        take = table.update().filter_by(**this_pause).where(table.c.snapshot.is_not(None)).values(snapshot=None)
        with self.database.writing() as connection:
            return connection.execute(take).rowcount == 1

    def _key(self, session_id: str) -> dict[str, Any]:
        return {"tenant": self.tenant, "session_id": session_id}

    def _head(self, connection: sa.Connection, session_id: str) -> AgentSession | None:
        text = connection.scalar(self.tables.get_session, self._key(session_id))
        return AgentSession.from_dict(json.loads(text)) if text else None

    def _blobs(self, connection: sa.Connection, session_id: str) -> Blobs:
        key = self._key(session_id)
        return Blobs(cache(lambda digest: self._get_medium(connection, key | {"digest": digest})))

    def _get_medium(self, connection: sa.Connection, key: dict[str, Any]) -> bytes:
        return read_bytes(connection, self.tables.media, key)


class SqliteStorage(SqlStorage):
    def __init__(
        self,
        table_name: str,
        db_url: str | None = None,
        db_file: str | Path | None = None,
        db_engine: sa.Engine | None = None,
        *,
        auto_upgrade_schema: bool = False,
        mode: Literal["agent"] = "agent",
    ) -> None:
        super().__init__(Database.sqlite(db_url, db_file, db_engine), table_name, auto_upgrade_schema, mode)


class PostgresStorage(SqlStorage):
    def __init__(
        self,
        table_name: str,
        schema: str | None = "ai",
        db_url: str | None = None,
        db_engine: sa.Engine | None = None,
        *,
        auto_upgrade_schema: bool = False,
        mode: Literal["agent"] = "agent",
    ) -> None:
        super().__init__(Database.postgres(schema, db_url, db_engine), table_name, auto_upgrade_schema, mode)
