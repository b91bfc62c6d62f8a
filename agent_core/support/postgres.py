"""psycopg connections that keep working behind a pooler, across a failover, and when the network goes silent.

TCP keepalives don't notice a proxy that acknowledges packets but forwards none, and a plain timeout would end
statements that are slow for a good reason. So when an answer is late, we open a new connection and ask the server what
it is doing. If it is working on our statement, we keep waiting. Otherwise we close the connection.

Whatever breaks one connection has usually broken the others. So all of this process's connections to that URL are then
replaced before their next use.
"""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple, Self, TypeVar
from weakref import WeakValueDictionary

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus

from agent_core.support.outages import is_read_only, needs_new_connection

T = TypeVar("T")

ASK_SECONDS: float = 2
"""How often the server is asked about an answer that is late."""
SILENT_SECONDS: float = 8
"""How long a connection may stay silent.

This plus the time between two heartbeats, which is a quarter of a lease, still fits in the default lease.
"""
BUSY_SECONDS: float = 120
"""How long a connection may stay silent while the server or pooler is too busy to answer our check.

PgBouncer keeps a query queued for up to this long.
"""
CHECK_SECONDS: float = 5
"""How long a pooled connection is used without checking that it still leads to a writable server."""

_TICK_SECONDS = 0.1
_COOLDOWN_SECONDS = 0.5
_FULL = re.compile("too many (clients|connections)|connection slots|no more connections")

_IDENTIFY = "SELECT pg_backend_pid(), now(), pg_is_in_recovery()"
_ACTIVE_BACKENDS = """
    SELECT pid, CASE WHEN xact_start < now() - %s * interval '1 second' THEN query END FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()
        AND wait_event_type IS DISTINCT FROM 'Client'
"""
_EVICT = """
    SELECT pg_terminate_backend(pid)
    FROM pg_stat_activity JOIN unnest(%(pids)s::int[], %(times)s::timestamptz[]) AS ours (pid, greeted_at) USING (pid)
    WHERE usename = session_user AND backend_start BETWEEN greeted_at - interval '1 minute' AND greeted_at
        AND (pid = %(silent)s OR state_change < now() - %(seconds)s * interval '1 second'
            AND (state = 'idle' OR pg_blocking_pids(pid) && %(pids)s::int[]))
    ORDER BY wait_event_type IS DISTINCT FROM 'Lock'
"""
"""Ends those that wait for a lock first. If its holder went first, the next would take the lock and be passed over."""


class _Report(NamedTuple):
    """What the server's backends were doing when we last asked."""

    active: dict[int, str | None]
    """The pid of each backend that isn't waiting for its client, with its statement if its transaction isn't new."""
    too_busy: bool = False


@dataclass(eq=False)
class _Server:
    """What this process knows of the database at one URL. All its engines for that URL share it."""

    parameters: dict[str, Any] = field(default_factory=dict, repr=False)
    generation: int = 0
    """Connections of an earlier generation aren't used again."""
    backends: dict[int, datetime] = field(default_factory=dict)
    """The pid of each of our direct connections, and when it was made."""
    report: _Report | None = None
    asked_at: float = float("-inf")
    timed_out_at: float = float("-inf")

    def connect(self, parameters: dict[str, Any]) -> _Connection:
        if time.monotonic() - self.timed_out_at < _COOLDOWN_SECONDS:
            # Fail at once just after a timeout. Otherwise the threads that are queued for the pool would each wait for
            # the whole timeout, a few at a time.
            raise psycopg.errors.ConnectionTimeout("connection timeout expired")
        self.parameters = parameters
        try:
            connection = _Connection.connect(**parameters, autocommit=True, prepare_threshold=None)
        except psycopg.errors.ConnectionTimeout:
            self.timed_out_at = time.monotonic()
            raise
        connection.server, connection.generation = self, self.generation
        return connection

    def ask(self) -> None:
        """Refreshes `report` in the background, at most every `ASK_SECONDS`.

        All waiting connections share the result.
        """
        if time.monotonic() - self.asked_at >= ASK_SECONDS:
            self.asked_at = time.monotonic()
            _in_background(self._renew_report)

    def evict(self, silent: int) -> None:
        """Ends the backend of a silent connection, and our other backends that have been idle for a while.

        The server doesn't know that we have closed them, and would keep their locks and connection slots for hours.

        Our backends that wait for a lock behind another of ours are ended too. If they are also silent, each would get
        the lock and hold it until its transaction timed out.
        """
        backends = self.backends.copy()
        values = {"pids": list(backends), "times": list(backends.values()), "silent": silent, "seconds": ASK_SECONDS}
        _in_background(lambda: self._query(_EVICT, values))

    def _renew_report(self) -> None:
        try:
            self.report = _Report(dict(self._query(_ACTIVE_BACKENDS, [ASK_SECONDS / 2])))
        except psycopg.Error as error:
            if isinstance(error, _NoAnswer | psycopg.errors.InsufficientPrivilege) or _FULL.search(str(error)):
                self.report = _Report({}, too_busy=True)

    def _query(self, statement: str, values: Any) -> list[Any]:
        with closing(_BoundedConnection.connect(**self.parameters, prepare_threshold=None)) as connection:
            connection.execute("SET LOCAL ROLE NONE")  # only the role that logged in may see and end its backends
            rows = connection.execute(statement, values).fetchall()
            connection.commit()
            return rows


class _NoAnswer(psycopg.OperationalError):
    pass


class _BoundedConnection(psycopg.Connection[Any]):
    """A connection that raises `_NoAnswer` instead of waiting for ever.

    This base class allows `ASK_SECONDS` of silence, which suits a query that the server answers at once.
    """

    def wait(self, gen: PQGen[T], interval: float = _TICK_SECONDS, *more: Any, **options: Any) -> T:
        """Overrides the method in which psycopg does all its waiting for the server, even for a commit or rollback.

        psycopg doesn't document this method or the generator that it takes, but has no other way to bound a wait on
        the client's side. tests/libraries/test_psycopg.py checks what we rely on.
        """
        return super().wait(self._monitored(gen, interval), interval, *more, **options)

    def _monitored(self, gen: PQGen[T], interval: float) -> PQGen[T]:
        """Wraps psycopg's generator to notice silence. psycopg resumes the wrapper with a true value when the socket is
        ready, and with a false one after each `interval` in which it wasn't.
        """
        silence = None
        try:
            wanted = next(gen)
            while True:
                if ready := (yield wanted):
                    silence = None
                else:
                    # Count intervals instead of reading the clock, so that time in which this process was frozen isn't
                    # taken for the server's silence.
                    silence = silence or self._check_silence(count(interval, interval))
                    next(silence)
                wanted = gen.send(ready)
        except StopIteration as stop:
            result: T = stop.value
            return result
        finally:
            gen.close()  # psycopg's compiled generators can crash the process if they are collected unfinished

    def _check_silence(self, lengths: Iterator[float]) -> Iterator[None]:
        """Yields once for each interval of a silence, and raises `_NoAnswer` once the silence is too long."""
        while next(lengths) < ASK_SECONDS:
            yield
        raise _NoAnswer


class _Connection(_BoundedConnection):
    """A connection in an engine's pool. It waits for as long as the server is working on its statement."""

    server: _Server
    generation: int
    opened_at: float
    pid: int | None = None
    """The pid of the server's backend. None behind a pooler, where the backend may change between transactions."""
    statement: str | None = None
    """The latest statement.

    It is recorded only when there is no `pid`, to recognise our work in the server's report.
    """
    checked_at: float | None = None
    """When the connection was last checked. None until it is first taken from the pool."""

    def identify_server(self, *, primary_only: bool) -> None:
        """Finds out whether this connection leads to a standby or through a pooler, and sets it up accordingly."""
        self.opened_at, self.cursor_factory = time.monotonic(), _RecordingCursor
        [(pid, now, is_standby)] = self.execute(_IDENTIFY)
        if is_standby and primary_only:
            raise psycopg.OperationalError("it is a read-only standby")
        # A pooler invents the pid that it reports at login, so equal pids mean a direct connection. Only then do we
        # prepare statements: behind a pooler, the next use might reach a backend that lacks them.
        if pid == self.info.backend_pid:
            self.pid, self.server.backends[pid] = pid, now
            self.cursor_factory, self.prepare_threshold = psycopg.Cursor, 5
        self.autocommit = False

    def is_usable(self, check_every: float) -> bool:
        """Whether the pool may hand this connection out. It asks the server at most every `check_every` seconds."""
        now = time.monotonic()
        if self.checked_at is None:
            self.checked_at = now
            return True
        if self.generation != self.server.generation or self.pgconn.transaction_status != TransactionStatus.IDLE:
            return False
        if now - self.checked_at < check_every:
            return True
        self.checked_at, autocommit = now, self.autocommit
        try:
            self.autocommit = True
            [(read_only,)] = self.execute("SHOW transaction_read_only")
            self.autocommit = autocommit
        except psycopg.Error:
            return False
        # Replace a read-only connection unless it is new. Reads still succeed on a demoted server, so nothing else
        # would move a reader to the new primary.
        return read_only == "off" or now - self.opened_at < CHECK_SECONDS

    def wait(self, gen: PQGen[T], *more: Any, **options: Any) -> T:
        try:
            return super().wait(gen, *more, **options)
        except psycopg.Error as error:
            if self.closed or isinstance(error, _NoAnswer) or needs_new_connection(error):
                self._give_up(error)
            raise

    def close(self) -> None:
        if self.pid:
            self.server.backends.pop(self.pid, None)
        super().close()

    def _check_silence(self, lengths: Iterator[float]) -> Iterator[None]:
        seen, limit = self.server.report, SILENT_SECONDS
        for seconds in lengths:
            if (report := self.server.report) and report is not seen:
                seen = report
                if self._is_active(report) or (report.too_busy and seconds < BUSY_SECONDS):
                    limit = seconds + SILENT_SECONDS
            if seconds >= limit:
                raise _NoAnswer(f"the connection has been silent for {seconds:.0f} s")
            if seconds >= ASK_SECONDS:
                self.server.ask()
            yield

    def _is_active(self, report: _Report) -> bool:
        if self.pid:
            return self.pid in report.active
        # Behind a pooler we can recognise our statement only by its text. The server's copy has other placeholders and
        # may be truncated, so compare just the start.
        start = (self.statement or "").partition("%")[0][:200]
        return any(query and query.startswith((start, "COMMIT")) for query in report.active.values())

    def _give_up(self, error: psycopg.Error) -> None:
        """Closes this connection, and marks the process's other connections to the server for replacement."""
        if self.generation == self.server.generation:
            self.server.generation += 1
        if self.pid and isinstance(error, _NoAnswer):
            self.server.evict(self.pid)
        if not self.pid and is_read_only(error):
            # Make the pooler discard the read-only backend instead of reusing it. It does so when a client disconnects
            # in the middle of a transaction.
            with suppress(psycopg.Error):
                self.pgconn.send_query(b"BEGIN")
        self.close()


class _RecordingCursor(psycopg.Cursor[Any]):
    """Tells its connection which statement it is waiting for."""

    def execute(self, query: Any, *arguments: Any, **options: Any) -> Self:
        self._record(query)
        return super().execute(query, *arguments, **options)

    def executemany(self, query: Any, *arguments: Any, **options: Any) -> None:
        self._record(query)
        super().executemany(query, *arguments, **options)

    def _record(self, query: Any) -> None:
        assert isinstance(self.connection, _Connection)
        self.connection.statement = query if isinstance(query, str) else None


_servers: WeakValueDictionary[sa.URL, _Server] = WeakValueDictionary()


def use_bounded_connections(engine: sa.Engine, *, always_check: bool, primary_only: bool) -> None:
    """Makes a new psycopg engine use these connections. With `always_check`, each is checked at every checkout."""
    server = _servers.setdefault(engine.url, _Server())

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, _arguments: object, parameters: dict[str, Any]) -> _Connection:
        connection = server.connect(parameters)
        try:
            connection.identify_server(primary_only=primary_only)
        except BaseException:
            connection.close()
            raise
        return connection

    @sa.event.listens_for(engine, "checkout")
    def check(connection: _Connection, *_: object) -> None:
        if not connection.is_usable(0 if always_check else CHECK_SECONDS):
            raise sa.exc.DisconnectionError  # the pool then makes a new one


def _in_background(job: Callable[[], object]) -> None:
    def run() -> None:
        with suppress(psycopg.Error):
            job()

    with suppress(RuntimeError):  # no thread starts once the interpreter is exiting
        threading.Thread(target=run, name="agent-core-postgres", daemon=True).start()


def _forget_backends() -> None:
    for server in _servers.values():
        server.backends.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_backends)
