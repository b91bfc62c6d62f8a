"""A process's pool of connections to Redis, which the broker, the streams and the counters share."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import finalize

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from agent_workers.errors import SetupError, Unavailable
from agent_workers.redis_url import NO_CLUSTER, parse_redis_url
from agent_workers.transport.link import Link

log = logging.getLogger(__name__)

Command = tuple[Any, ...]

_BACKOFF_SECONDS = 1
"""After a failure, how long writes are skipped, so that a dead Redis doesn't slow every submit and commit."""


class RedisPool:
    def __init__(self, server: Link | str) -> None:
        self.link = server if isinstance(server, Link) else Link(parse_redis_url(server))
        self.address = str(self.link.url)
        options: dict[str, Any] = {"max_connections": 8, "retry": Retry(NoBackoff(), 1)} | self.link.url.pool_options
        pool = redis.BlockingConnectionPool(**options, **self.link.pool_arguments)  # type: ignore[no-untyped-call]
        self.redis: Any = redis.Redis(connection_pool=pool)
        finalize(self, pool.disconnect).atexit = False  # redis-py's objects form cycles, so they would close late
        self._backoff_until = 0.0
        self._was_checked = False

    @contextmanager
    def translating_outages(self) -> Iterator[None]:
        """Turns redis-py's errors into `Unavailable`."""
        try:
            yield
        except redis.RedisError as error:
            raise Unavailable(f"Redis at {self.address} can't be used: {error}") from error

    def check(self) -> None:
        """Raises `Unavailable` if Redis can't be reached, and `SetupError` if it is a cluster node or a sentinel."""
        with self.translating_outages():
            mode = self._mode()
        if mode == "cluster":
            raise SetupError(f"Redis at {self.address} is a node of a cluster. {NO_CLUSTER}")
        if mode == "sentinel":
            raise SetupError(f"{self.address} is a sentinel. Use sentinel://HOST:PORT/0?master_name=NAME.")

    def check_once(self) -> None:
        """Calls `check` before a client's first submit. An outage is ignored, since the ledger will hold the run."""
        if not self._was_checked:
            with suppress(Unavailable):
                self.check()
            self._was_checked = True

    def _mode(self) -> str | None:
        try:
            self.redis.ping()
        except redis.ResponseError as error:
            if "cluster mode" in str(error):  # a cluster's reply to selecting any database but 0
                return "cluster"
            raise
        with suppress(redis.ResponseError):  # some hosted servers don't say
            about = self.redis.info("server")
            return str(about.get("redis_mode") or about.get("server_mode"))  # Valkey calls it `server_mode`
        return None

    def send(self, commands: list[Command]) -> None:
        """Sends the commands in one round trip, at half the cost of a redis-py pipeline. A failure is only logged."""
        if not commands or time.monotonic() < self._backoff_until:
            return
        pool, connection = self.redis.connection_pool, None
        try:
            connection = pool.get_connection()
            connection.send_packed_command(connection.pack_commands(commands))
            for _ in commands:
                connection.read_response()
        except redis.RedisError as error:
            self._backoff_until = time.monotonic() + _BACKOFF_SECONDS
            log.warning("Redis at %s can't be written to, which delays runs: %s", self.address, error)
            if connection:
                connection.disconnect()  # replies may be left unread
        finally:
            if connection:
                pool.release(connection)

    def close(self) -> None:
        self.redis.connection_pool.disconnect()
