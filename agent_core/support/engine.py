"""SQLAlchemy engines for PostgreSQL and SQLite, set up alike for every store."""

from __future__ import annotations

import re
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.pool.base import _ConnectionRecord

from agent_core.support.extras import needs_extra
from agent_core.support.forks import after_fork
from agent_core.support.outages import needs_new_connection

Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
"""The type of an auto-incrementing key. SQLite auto-increments only INTEGER keys."""

_AT_IN_PASSWORD = re.compile(r"://[^:/]*:[^@]*@[^?]*(\?[^=]*)?@")
"""Finds an unescaped @ in a password. The rest of it would be taken for the host, sent to DNS and shown in errors."""

_CONNECT_TIMEOUT = {"connect_timeout": 5}
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 3, "keepalives_count": 3, "tcp_user_timeout": 20_000}
"""libpq's TCP options. They keep a NAT from dropping an idle connection, and end one to a dead host in about 20 s."""

_engines: dict[sa.URL, sa.Engine] = {}
_creating = threading.Lock()
_all_engines: WeakSet[sa.Engine] = WeakSet()


def parse_url(db_url: str | sa.URL) -> sa.URL:
    if isinstance(db_url, str) and _AT_IN_PASSWORD.search(db_url):
        raise ValueError("The database URL's password has an @. Write it as %40.")
    url = sa.make_url(db_url)
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def engine_for(db_url: str | sa.URL) -> sa.Engine:
    """This process's engine for a URL. It connects when first used, and a forked child gets its own connections."""
    url = parse_url(db_url)
    with _creating:
        if url not in _engines:
            _engines[url] = new_engine(url, wal=False, pool_pre_ping=True)
        return _engines[url]


def new_engine(url: sa.URL, *, primary_only: bool = False, wal: bool = True, **options: Any) -> sa.Engine:
    """Creates an engine with its own pool.

    With `primary_only`, a PostgreSQL standby counts as a server that is down. With `wal`, connecting switches a SQLite
    file to write-ahead logging.
    """
    options = {"hide_parameters": True, "pool_size": 8, "max_overflow": 0, "pool_timeout": 120, **options}
    if url.get_backend_name() == "sqlite":
        engine = _sqlite_engine(url, options, wal)
    else:
        with needs_extra("postgres"):
            engine = _postgres_engine(url, options, primary_only)
    _all_engines.add(engine)
    return engine


def _forget_connections() -> None:
    """In a forked child, forgets the pooled connections without closing them, since the parent still uses them."""
    for engine in _all_engines:
        engine.dispose(close=False)


after_fork(_forget_connections)


class _Pool(sa.QueuePool):
    """A pool that reserves a slot before it connects, so that a failure to connect hands the slot to a waiting thread.

    `QueuePool` wakes no one when a new connection fails, so its waiting threads would wait for their whole timeout.

    SQLAlchemy has no public way to delay connecting, so this class uses three private names: `_create_connection`,
    `_ConnectionRecord` and `_sqla_logger_namespace`. tests/libraries/test_sqlalchemy.py checks them.
    """

    _sqla_logger_namespace = "sqlalchemy.pool.impl.QueuePool"  # so that SQLAlchemy's log settings still apply

    def _create_connection(self) -> sa.pool.ConnectionPoolEntry:
        return _ConnectionRecord(self, connect=False)


def _postgres_engine(url: sa.URL, options: dict[str, Any], primary_only: bool) -> sa.Engine:
    driver, options = url.get_driver_name(), {"poolclass": _Pool, **options}
    defaults = _CONNECT_TIMEOUT | (_KEEPALIVES if driver in ("psycopg", "psycopg2") else {})
    connect_args = {name: value for name, value in defaults.items() if name not in url.query}
    if driver != "psycopg":
        return sa.create_engine(url, connect_args=connect_args, **options)

    from agent_core.support.postgres import use_bounded_connections

    # Our check replaces SQLAlchemy's ping, which would run first and wait on a connection that we know is dead.
    always_check = options.pop("pool_pre_ping", False)
    engine = sa.create_engine(url, connect_args=connect_args, **options)
    use_bounded_connections(
        engine, always_check=always_check, primary_only=primary_only and "target_session_attrs" not in url.query
    )
    return engine


def _sqlite_engine(url: sa.URL, options: dict[str, Any], wal: bool) -> sa.Engine:
    connect_args = {"timeout": 60, "check_same_thread": False}
    if url.database in (None, "", ":memory:"):
        # Each connection to `:memory:` is a separate database, so all threads must share one connection.
        return sa.create_engine(url, connect_args=connect_args, poolclass=sa.QueuePool, **{**options, "pool_size": 1})
    path = Path(str(url.database)).absolute()
    engine = sa.create_engine(url.set(database=str(path)), connect_args=connect_args, **options)

    @sa.event.listens_for(engine, "do_connect")
    def make_folder(*_: object) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)

    if wal:
        sa.event.listen(engine, "connect", lambda connection, _: use_wal(connection, path))
    return engine


def use_wal(connection: sqlite3.Connection, path: str | Path) -> None:
    """Switches a SQLite file to write-ahead logging, so that its readers don't wait for a writer. It stays so."""
    if connection.execute("PRAGMA journal_mode").fetchone()[0] not in ("wal", "memory"):
        with FileLock(f"{path}.lock"):  # switching to WAL ignores the busy timeout
            connection.execute("PRAGMA journal_mode=WAL")


@contextmanager
def connected(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A connection that is discarded, not pooled, if it proves broken or read-only. This covers a user's engine too."""
    with engine.connect() as connection:
        try:
            yield connection
        except sa.exc.DBAPIError as error:
            if needs_new_connection(error):
                connection.invalidate()
            raise


@contextmanager
def writing(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A transaction. On SQLite it takes the write lock at once, which stands in for row locks."""
    with connected(engine) as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif connection.connection.dbapi_connection.autocommit:  # type: ignore[union-attr]
            # The timeout keeps a frozen process from holding its locks.
            connection.exec_driver_sql("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'")
        else:
            limit_idling(connection)
        try:
            yield connection
            connection.commit()
        except BaseException:
            with suppress(sa.exc.DBAPIError):
                connection.rollback()
            raise


def limit_idling(connection: sa.Connection) -> None:
    """Has PostgreSQL end this transaction, and free its locks, if the client is cut off in the middle of it."""
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '20s'")


_ADVISORY_LOCK = sa.select(sa.func.pg_advisory_xact_lock(sa.bindparam("key", type_=sa.BigInteger)))


def lock_name(connection: sa.Connection, *name: str) -> None:
    """Takes an advisory lock on `name` until the transaction ends, for something that may have no row to lock.

    On SQLite it does nothing, since `writing` has locked the whole database.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(_ADVISORY_LOCK, {"key": lock_key(*name)})


def lock_key(kind: str, *name: str) -> int:
    return (zlib.crc32(kind.encode()) >> 1) << 32 | zlib.crc32(repr(name).encode())


def upsert(dialect: str, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
