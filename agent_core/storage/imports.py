"""Copies sessions and memories from elsewhere into a SQL store, in a way that is safe to repeat.

Each copy is written in one transaction with a receipt, which says where it came from and how both sides looked. So a
later import can tell which side has changed since, and that a row which is gone was deleted on purpose. A receipt holds
only digests, because it outlives the deletion of its user.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from agent_core.storage.content import write_bytes
from agent_core.storage.database import Database
from agent_core.storage.layout import check_tables
from agent_core.storage.session import AgentSession
from agent_core.storage.tables import SESSION_LOCK, SessionTables
from agent_core.support.engine import connected, lock_name
from agent_core.values.media import Blobs
from agent_core.values.response import RunResponse

_ANOTHER = "Another row with this id was copied already."


class Left(Exception):
    """Something isn't copied. The text says why."""


class Verdict(StrEnum):
    copied = "copied"
    updated = "updated"
    present = "already there"


@dataclass(frozen=True)
class Origin:
    """The row from which a copy is made."""

    identity: str
    """A digest that tells the row from one with the same id in another table."""
    version: str
    """A digest of its content."""
    changed_at: float


class Imports:
    """Copies into one table of a store. With `dry_run` it gives the same verdicts, and writes nothing."""

    def __init__(self, database: Database, table: sa.Table, tenant: str, dry_run: bool) -> None:
        self._database, self._table, self._tenant, self._dry_run = database, table, tenant, dry_run
        self._receipts = sa.Table(
            f"{table.name}_imported",
            database.metadata,
            sa.Column("key", sa.Text, primary_key=True),
            sa.Column("identity", sa.Text, nullable=False),
            sa.Column("version", sa.Text, nullable=False),
            sa.Column("changed_at", sa.Double, nullable=False),
            sa.Column("written", sa.Text, nullable=False),
        )
        self._absent: set[sa.Table] = set()
        """The tables that a dry run can't read, because it doesn't create them."""
        self._pretended: set[str] = set()
        """The receipts that a dry run would have written."""

    def check(self) -> None:
        """Raises ValueError if one of the tables exists with another layout. Call it first; it writes nothing."""
        with connected(self._database.engine) as connection:
            check_tables(connection, self._database.metadata, upgrade=False)
            if self._dry_run:
                inspector, tables = sa.inspect(connection), (self._table, self._receipts)
                self._absent = {table for table in tables if not inspector.has_table(table.name, table.schema)}

    @contextmanager
    def _locked(self, kind: str, name: str) -> Iterator[sa.Connection]:
        """A transaction that holds the lock under which the store's own writers work."""
        with connected(self._database.engine) if self._dry_run else self._database.writing() as connection:
            if not self._dry_run:
                lock_name(connection, kind, self._tenant, name)
            yield connection

    def _copy(self, connection: sa.Connection, key: dict[str, str], values: dict[str, Any], origin: Origin) -> Verdict:
        """Writes the row and its receipt, unless they are there already. Raises `Left` if that would lose something."""
        receipt_key = {"key": digest(key)}
        if receipt_key["key"] in self._pretended:
            raise Left(_ANOTHER)
        ours = self._find(connection, self._table, key)
        written = digest({name: ours[name] for name in values}) if ours else None
        verdict = _judge(origin, self._find(connection, self._receipts, receipt_key), written)
        if self._dry_run:
            self._pretended.add(receipt_key["key"])
        elif verdict is not Verdict.present:
            receipt = asdict(origin) | {"written": digest(values)}
            for table, its_key, its_values in ((self._table, key, values), (self._receipts, receipt_key, receipt)):
                write = table.insert() if verdict is Verdict.copied else table.update().filter_by(**its_key)
                connection.execute(write, its_key | its_values)
        return verdict

    def _find(self, connection: sa.Connection, table: sa.Table, key: dict[str, str]) -> sa.RowMapping | None:
        return None if table in self._absent else connection.execute(table.select().filter_by(**key)).mappings().first()


class SessionImports(Imports):
    def __init__(self, database: Database, table_name: str, tenant: str, dry_run: bool) -> None:
        self._tables = SessionTables(database, table_name)
        super().__init__(database, self._tables.sessions, tenant, dry_run)

    def put(self, session: AgentSession, runs: list[RunResponse], origin: Origin) -> Verdict:
        key, blobs, tables = {"tenant": self._tenant, "session_id": session.session_id}, Blobs(), self._tables
        values = {
            "user_id": session.user_id,
            "used_at": float(session.updated_at),
            "session": json.dumps(session.to_dict()),
        }
        rows = [
            {"run_id": run.run_id, "status": run.status.value, "revision": 0}
            | {"response": run.model_dump_json(exclude_none=True, context=blobs), **key}
            for run in runs
        ]
        with self._locked(SESSION_LOCK, session.session_id) as connection:
            verdict = self._copy(connection, key, values, origin)
            if verdict is Verdict.updated:
                copied = connection.scalars(sa.select(tables.runs.c.run_id).filter_by(**key))
                if not set(copied) <= {run.run_id for run in runs}:
                    raise Left("It lacks runs that were copied earlier, so the copy stays as it is.")
            if verdict is Verdict.present or self._dry_run:
                return verdict
            for table in (tables.runs, tables.media):
                connection.execute(table.delete().filter_by(**key))
            for row in rows:
                connection.execute(tables.runs.insert(), row)
            for name, content in blobs.found.items():
                write_bytes(connection, tables.media.insert(), key | {"digest": name}, content)
        return verdict


def digest(*parts: object) -> str:
    """Receipts depend on this computation, so it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _judge(origin: Origin, receipt: sa.RowMapping | None, written: str | None) -> Verdict:
    """`written` is the digest of the store's row, if it has one."""
    if receipt is None:
        if written:
            raise Left("The destination has one of its own with this id.")
        return Verdict.copied
    if receipt["identity"] != origin.identity:
        raise Left(_ANOTHER)
    if not written:
        raise Left("It was copied earlier, and the copy has been deleted.")
    if receipt["version"] == origin.version:
        return Verdict.present
    if receipt["written"] != written:
        raise Left("It has changed on both sides since it was copied. The copy stays as it is.")
    if receipt["changed_at"] > origin.changed_at:
        raise Left("A later version of it was copied already.")
    return Verdict.updated
