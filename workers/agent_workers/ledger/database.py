"""The connection to the ledger, and its migrations."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from weakref import WeakValueDictionary, finalize

import sqlalchemy as sa

from agent_core.definition.fields import Definition
from agent_core.memory.sql import SqlMemoryDb
from agent_core.prompts.system import shows_memories
from agent_core.support.engine import lock_name, new_engine, parse_url, writing
from agent_core.support.outages import driver_error, is_lock_conflict, is_too_large, is_transient, lacks_schema
from agent_workers.errors import SetupError, Unavailable
from agent_workers.ledger.fence import FencedDatabase
from agent_workers.ledger.media import LedgerSessions

AnySelect = sa.Select[*tuple[Any, ...]]
Query = AnySelect | sa.Update
"""A statement that returns rows."""

VERSION_TABLE = "aw_version"
_MIGRATIONS = Path(__file__).with_name("migrations")
_SCHEMA_CHECK_SECONDS = 10
"""How long to go without checking the schema again. A pooler can hide a failover or a restore from us."""
_UPGRADE_SECONDS, _UPGRADE_PAUSE = 30, 0.5


class Ledger:
    """Connects when first used. Outside a transaction, each statement commits by itself."""

    def __init__(self, url: str) -> None:
        try:
            parsed = parse_url(url)
        except (sa.exc.ArgumentError, ValueError):
            raise SetupError(
                "The database URL can't be read. It looks like postgresql://user:password@host/name, "
                "with any @ in the password written as %40."
            ) from None
        if parsed.get_backend_name() not in ("postgresql", "sqlite"):
            raise SetupError(f"The ledger needs PostgreSQL or SQLite, not {parsed.get_backend_name()}.")
        try:
            # A standby lags, so it would deny that a run exists, or give a worker an earlier state of one.
            self.engine = new_engine(
                parsed, primary_only=True, isolation_level="AUTOCOMMIT", pool_use_lifo=True, pool_reset_on_return=None
            )
        except ModuleNotFoundError as error:
            raise SetupError(str(error)) from None
        finalize(self, self.engine.dispose).atexit = False
        self.is_postgresql = self.engine.dialect.name == "postgresql"
        if self.is_postgresql:
            sa.event.listen(self.engine, "do_executemany", _one_by_one)
        self.address = parsed.set(query={}).render_as_string(hide_password=True)
        self._compiled: dict[Query, tuple[str, Mapping[str, Any]]] = {}
        self._commit_locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._adding_lock = threading.Lock()
        self._migrated_at = float("-inf")
        self._migrating = threading.Lock()

    @cached_property
    def sessions(self) -> LedgerSessions:
        """The session store for agents that have no storage of their own."""
        return LedgerSessions(FencedDatabase(self.engine), "aw_sessions")

    @cached_property
    def memories(self) -> SqlMemoryDb:
        return SqlMemoryDb(FencedDatabase(self.engine), "aw_memories")

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        self.migrate()
        with self.translating_outages(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        self.migrate()
        with self.translating_outages(), writing(self.engine) as connection:
            yield connection

    def commit_lock(self, root: int) -> threading.Lock:
        """The lock at which this process's threads queue before they lock a run in the database.

        If they queued in PostgreSQL and this process froze, each would get the run's lock and hold it for 5 s.
        """
        with self._adding_lock:  # this setdefault isn't atomic
            return self._commit_locks.setdefault(root, threading.Lock())

    def fetch(self, statement: str | Query, values: dict[str, Any]) -> list[Any]:
        """Runs a very frequent statement, and returns its rows as tuples.

        On PostgreSQL the statement is compiled once and goes straight to the driver, which halves its cost.
        """
        if not self.is_postgresql:
            with self.connect() as connection:
                return list(connection.execute(cast("Query", statement), values))
        self.migrate()
        with self.translating_outages(), closing(self.engine.raw_connection()) as pooled:
            driver: Any = pooled.dbapi_connection
            try:
                return list(driver.execute(*self._for_driver(statement, values)).fetchall())
            finally:
                if driver.closed:
                    pooled.invalidate()

    def _for_driver(self, statement: str | Query, values: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        if isinstance(statement, str):
            return statement, values
        if statement not in self._compiled:
            compiled = statement.compile(self.engine)
            self._compiled[statement] = str(compiled), compiled.params
        sql, constants = self._compiled[statement]
        return sql, {**constants, **values}

    @contextmanager
    def translating_outages(self) -> Iterator[None]:
        """Turns an outage into `Unavailable`, so that callers can tell it from a mistake."""
        try:
            yield
        except (sa.exc.SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            from_the_driver = isinstance(error, self.engine.dialect.loaded_dbapi.OperationalError)
            if is_too_large(error) or not (from_the_driver or is_transient(error) or lacks_schema(error)):
                raise
            self._migrated_at = float("-inf")  # the database may come back with an older schema
            cause = str(driver_error(error)).strip().partition("\n")[0]
            raise Unavailable(f"The database at {self.address} can't be used: {cause}") from error

    def migrate(self) -> None:
        """Brings the schema up to date, safely even if many processes start at once. A later schema is left alone."""
        if time.monotonic() - self._migrated_at < _SCHEMA_CHECK_SECONDS:
            return
        # Check outside the lock first. Otherwise, in an outage, each thread would wait for the others' timeouts.
        if self.is_behind():
            with self._migrating, self.translating_outages():
                if self.is_behind():
                    self._upgrade()
        self._migrated_at = time.monotonic()

    def is_behind(self) -> bool:
        *older, _ = sorted(path.name.split("_")[0] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))
        return self.revision() in (None, *older)

    def revision(self) -> str | None:
        with self.translating_outages(), self.engine.connect() as connection:
            if not sa.inspect(connection).has_table(VERSION_TABLE):
                return None
            return connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))

    def server_version(self) -> tuple[int, ...]:
        with self.translating_outages(), self.engine.connect() as connection:
            return tuple(map(int, connection.dialect.server_version_info or ()))

    def is_read_only(self) -> bool:
        with self.translating_outages(), self.engine.connect() as connection:
            return self.is_postgresql and connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on"

    def close(self) -> None:
        self.engine.dispose()

    def _upgrade(self) -> None:
        """Runs the migrations, retrying if a table is locked.

        While a migration waits for a table's lock, the whole fleet waits behind it, so each try gives up quickly.
        """
        deadline = time.monotonic() + _UPGRADE_SECONDS
        while True:
            try:
                return self._try_to_upgrade()
            except sa.exc.DBAPIError as error:
                if not is_lock_conflict(error):
                    raise
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"The database at {self.address} wasn't migrated: a long transaction, such as a backup, "
                        "is using its tables. Try again when that has ended."
                    ) from error
            time.sleep(_UPGRADE_PAUSE)

    def _try_to_upgrade(self) -> None:
        from alembic import command
        from alembic.config import Config

        with _one_upgrade_at_a_time, writing(self.engine) as connection:
            if self.is_postgresql:
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
                lock_name(connection, "schema")
                # Stop waiting for a table's lock well before PostgreSQL checks for deadlocks.
                connection.exec_driver_sql("SET LOCAL lock_timeout = '200ms'")
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")


_one_upgrade_at_a_time = threading.Lock()  # Alembic keeps its context in module globals


def _one_by_one(cursor: Any, statement: str, rows: list[Any], _: object) -> bool:
    """Replaces `executemany`, which psycopg would run as a pipeline.

    A process that freezes in a pipeline doesn't count as idle, so PostgreSQL would let it keep its locks.
    """
    for row in rows:
        cursor.execute(statement, row)
    return True


def has_only_ledger_stores(agent: Definition) -> bool:
    """Whether a bound agent's sessions and memories are both in the ledger, so that reading them waits for no lock."""
    sessions, memories = agent.storage, agent.memory and agent.memory.db
    if not (isinstance(sessions, LedgerSessions) and isinstance(memories, SqlMemoryDb)):
        return False
    has_tables = sessions.database.has_tables and (memories._database.has_tables or not shows_memories(agent))
    return has_tables and isinstance(memories._database, FencedDatabase)


def is_outage(error: BaseException) -> bool:
    """Whether trying again later may help. The error may come from the ledger or from an agent's own store."""
    return isinstance(error, Unavailable) or is_transient(error)
