"""All of a process's connections to one Redis. The link finds the master for them, and drops them together.

When one connection goes silent, or finds its server demoted, the others are very likely in the same state. Each would
need its own timeout to find out, and one that only listens never would. So the link cuts them all: a thread that waits
on one gets a connection error at once, and a pool reconnects an idle one before its next use.

redis-py has no public way to do this. This module uses its `_sock`, `connect_check_health`, `handshake_metadata` and a
pool's lists of connections. `tests/libraries/test_redis_py.py` fails when a release changes one of those.
"""

from __future__ import annotations

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from agent_workers.redis_url import Host, RedisUrl

log = logging.getLogger(__name__)

TIMEOUTS = {"socket_timeout": 5.0, "socket_connect_timeout": 2.0}
"""Defaults, which options in the URL override."""

_BACKOFF_SECONDS = 1
"""After a connect times out, further tries fail at once for this long. A stopping worker makes a dozen in a row."""


class Link:
    def __init__(self, url: RedisUrl) -> None:
        self.url = url
        self._options: dict[str, Any] = TIMEOUTS | url.options
        self._hosts = url.hosts
        """The hosts, in the order in which to try them. The one that last led to the master comes first."""
        self._master: Host | None = None
        self._connections: WeakValueDictionary[int, _Connection] = WeakValueDictionary()
        self._backoff_until = 0.0

    def __json__(self) -> str:
        """The link as JSON: its URL, without secrets.

        The link is among Celery's transport options, which anyone who inspects a worker can read.
        """
        return str(self.url)

    @property
    def timeout(self) -> float:
        """Seconds without an answer after which a connection counts as silent."""
        return float(self._options["socket_timeout"])

    @property
    def pool_arguments(self) -> dict[str, Any]:
        """The arguments that make any redis-py pool connect through this link."""
        kind = _TlsConnection if self.url.tls else _Connection
        host, port = self.url.hosts[0]
        return {**self._options, "connection_class": kind, "link": self, "host": host, "port": port, "db": self.url.db}

    def new_connection(self) -> Any:
        """A connection outside any pool. It connects when it is first used."""
        arguments = self.pool_arguments
        return arguments.pop("connection_class")(**arguments)

    def connect(self, connection: _Connection) -> None:
        """Opens the connection to the master, through the first host that leads to it."""
        if time.monotonic() < self._backoff_until:
            raise redis.ConnectionError("The last try at connecting timed out.")
        errors: list[redis.RedisError] = []
        for host in self._hosts:
            try:
                master = self._ask_sentinel(host) if self.url.master_name else host
                connection.open(master)
            except (redis.ConnectionError, redis.TimeoutError) as error:
                errors.append(error)
            else:
                return self._register(connection, host, master)
        if any(isinstance(error, redis.TimeoutError) for error in errors):
            self._backoff_until = time.monotonic() + _BACKOFF_SECONDS
        raise errors[0] if len(errors) == 1 else redis.ConnectionError(" ".join(dict.fromkeys(map(str, errors))))

    def cut(self, reason: str) -> None:
        connections, self._connections = self._connections, WeakValueDictionary()
        if sum(cut(reference()) for reference in connections.valuerefs()):
            log.warning("Dropped the connections to Redis at %s, since %s.", self.url, reason)

    def _register(self, connection: _Connection, host: Host, master: Host) -> None:
        if self._master not in (None, master):  # the old master may go on accepting writes for a while
            self.cut(f"its master is now at {master}")
        self._master, self._hosts = master, [host, *(other for other in self.url.hosts if other != host)]
        self._connections[id(connection)] = connection

    def _ask_sentinel(self, host: Host) -> Host:
        """The master's address. It asks on a new connection, since a kept one might have gone silent with the rest."""
        name, timeout = self.url.master_name, self._options["socket_connect_timeout"]
        options = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": Retry(NoBackoff(), 0)}
        sentinel: Any = redis.Redis(*host, **options | self.url.sentinel_options)
        try:
            with sentinel:
                address = sentinel.sentinel_get_master_addr_by_name(name, return_responses=True)
                if address and (fewest := self.url.min_other_sentinels):
                    peers = sentinel.sentinel_master(name, return_responses=True)["num-other-sentinels"]
                    if peers < fewest:
                        raise redis.ConnectionError(f"It knows {peers} other sentinels, and {fewest} are required.")
        except redis.RedisError as error:
            kind = redis.TimeoutError if isinstance(error, redis.TimeoutError) else redis.ConnectionError
            raise kind(f"The sentinel at {host} can't be used: {error}") from error
        if not address:
            raise redis.ConnectionError(f"The sentinel at {host} knows no master named {name!r}.")
        return Host(os.fsdecode(address[0]), int(address[1]))


def cut(connection: Any) -> bool:
    """Shuts a redis-py connection down from any thread, as if the server had closed it.

    Returns False if the connection wasn't open, or if it belongs to the parent of this forked process.
    """
    if (sock := getattr(connection, "_sock", None)) is None or connection.pid != os.getpid():
        return False
    with suppress(OSError):
        # A TLS socket's own `shutdown` isn't safe while another thread uses the socket.
        socket.socket.shutdown(sock, socket.SHUT_RDWR)
    return True


def connections_of(pool: Any) -> Iterator[Any]:
    """All connections of a redis-py pool, and those to its sentinels. redis-py has no public way to list them."""
    yield from [*getattr(pool, "_available_connections", ()), *getattr(pool, "_in_use_connections", ())]
    if manager := getattr(pool, "sentinel_manager", None):
        for sentinel in manager.sentinels:
            yield from connections_of(sentinel.connection_pool)


class _Connection(redis.Connection):
    def __init__(self, link: Link, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._link = link
        self._picks_host = bool(link.url.master_name) or len(link.url.hosts) > 1
        self._opening = False

    def connect_check_health(self, check_health: bool = True, retry_socket_connect: bool = True) -> None:
        """Connects through the link. redis-py calls this method whenever it needs to connect.

        The arguments are ignored: a new connection needs no health check, and the link does the retrying.
        """
        if not self.is_connected:
            self._link.connect(self)

    def open(self, host: Host) -> None:
        if self._picks_host:
            self.host, self.port = host
        self._opening = True
        try:
            super().connect_check_health(check_health=False, retry_socket_connect=False)
        finally:
            self._opening = False
        if self._picks_host and (self.handshake_metadata or {}).get(b"role") == b"replica":  # type: ignore[call-overload]
            self.disconnect()  # type: ignore[no-untyped-call]
            raise redis.ConnectionError(f"The server at {host} is a replica.")

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        if not self.is_connected:
            self._link.connect(self)
        try:
            super().send_packed_command(command, check_health)  # type: ignore[no-untyped-call]
        except redis.TimeoutError:
            self._note_timeout()
            raise

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return super().read_response(*args, **options)
        except redis.TimeoutError:
            self._note_timeout()
            raise
        except redis.ResponseError as error:
            if not (isinstance(error, redis.ReadOnlyError) or str(error).startswith("UNBLOCKED force")):
                raise
            self.disconnect()  # type: ignore[no-untyped-call]
            self._link.cut("the server is now a replica")
            raise redis.ConnectionError(f"The server at {self.host}:{self.port} is a read-only replica.") from error

    def _note_timeout(self) -> None:
        """Cuts all of the link's connections if this one has gone silent.

        Two timeouts don't count. A slow handshake says nothing about the open connections. And a poll for messages
        times out as a matter of course, in which case redis-py leaves its socket open.
        """
        if not self._opening and not self.is_connected:
            self._link.cut(f"one was silent for {self._link.timeout:g} s")


class _TlsConnection(_Connection, redis.SSLConnection):
    pass
