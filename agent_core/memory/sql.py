"""User memories in SQLite or PostgreSQL, one row for each."""

from __future__ import annotations

import json
from pathlib import Path

import sqlalchemy as sa

from agent_core.memory.db import MemoryDb
from agent_core.storage.database import Database
from agent_core.support.engine import Serial, lock_name, upsert
from agent_core.values.memories import UserMemory
from agent_core.values.memory_edits import MemoryEdit
from agent_core.values.shape import clean

MEMORIES_LOCK = "memories"
"""Like `SESSION_LOCK`, for one user's memories."""


class SqlMemoryDb(MemoryDb):
    def __init__(self, database: Database, table_name: str) -> None:
        self._database = database
        self._table = define_table(database, table_name)

    def create(self) -> None:
        """Creates the table now, instead of on first use."""
        self._database.create()

    def read(self, user_id: str) -> list[UserMemory]:
        query = sa.select(self._table.c.memory).where(self._of(user_id)).order_by(self._table.c.position)
        with self._database.reading() as connection:
            return [UserMemory.model_validate_json(text) for text in connection.scalars(query)]

    def apply(self, user_id: str, edits: list[MemoryEdit]) -> None:
        table = self._table
        with self._database.writing() as connection:
            lock_name(connection, MEMORIES_LOCK, self.tenant, user_id)
            for edit in edits:
                if edit.memory is None:
                    connection.execute(table.delete().where(self._of(user_id), table.c.memory_id == edit.memory_id))
                    continue
                key = {"tenant": self.tenant, "user_id": user_id, "memory_id": edit.memory_id}
                value = stored_columns(edit.memory)
                insert = upsert(connection.dialect.name, table).values(**key, **value)
                connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=value))

    def user_ids(self) -> list[str]:
        query = sa.select(self._table.c.user_id).filter_by(tenant=self.tenant).distinct().order_by("user_id")
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def _of(self, user_id: str) -> sa.ColumnElement[bool]:
        return sa.and_(self._table.c.tenant == self.tenant, self._table.c.user_id == user_id)


class SqliteMemoryDb(SqlMemoryDb):
    def __init__(
        self,
        table_name: str = "memories",
        db_url: str | None = None,
        db_file: str | Path | None = None,
        db_engine: sa.Engine | None = None,
    ) -> None:
        super().__init__(Database.sqlite(db_url, db_file, db_engine), table_name)


class PostgresMemoryDb(SqlMemoryDb):
    def __init__(
        self,
        table_name: str,
        schema: str | None = "ai",
        db_url: str | None = None,
        db_engine: sa.Engine | None = None,
    ) -> None:
        super().__init__(Database.postgres(schema, db_url, db_engine), table_name)


def define_table(database: Database, name: str) -> sa.Table:
    return sa.Table(
        name,
        database.metadata,
        sa.Column("position", Serial, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("memory_id", sa.Text, nullable=False),
        sa.Column("memory", sa.Text, nullable=False),
        sa.UniqueConstraint("tenant", "user_id", "memory_id"),
    )


def stored_columns(memory: UserMemory) -> dict[str, str]:
    return {"memory": json.dumps(clean(memory.to_dict()))}
