"""Writing to Redis: Celery messages that name a step, and entries for a run's stream.

Nothing here is needed for a run to be right. What Redis loses, the sweeper sends again and readers get from the ledger.
"""

from __future__ import annotations

import base64
import json
import logging
import sys
import time
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any
from weakref import finalize

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from agent_core.support.ids import nonce
from agent_core.values.gate import Gate
from agent_workers.errors import SetupError, Unavailable
from agent_workers.ledger.fleet import ListNames
from agent_workers.ledger.rows import Outbox, Run, Step
from agent_workers.redis_url import NO_CLUSTER, parse_redis_url
from agent_workers.transport.link import Link
from agent_workers.transport.streams import wire

if TYPE_CHECKING:
    from agent_core.perform.meter import Meter

log = logging.getLogger(__name__)

Command = tuple[Any, ...]

RUN_TASK = "agent_workers.run"
TOOL_TASK = "agent_workers.tool"

_REST_SECONDS = 1
"""After a failure, how long writes are skipped, so that a dead Redis doesn't slow every submit and commit."""
_PEEK = 20


class Broker:
    def __init__(self, server: Link | str, events_ttl: int) -> None:
        self.link = server if isinstance(server, Link) else Link(parse_redis_url(server))
        self.address = str(self.link.url)
        self.events_ttl = events_ttl
        self.lists = ListNames()
        options: dict[str, Any] = {"max_connections": 8, "retry": Retry(NoBackoff(), 1)} | self.link.url.pool_options
        pool = redis.BlockingConnectionPool(**options, **self.link.pool_arguments)  # type: ignore[no-untyped-call]
        self.redis: Any = redis.Redis(connection_pool=pool)
        finalize(self, pool.disconnect).atexit = False  # redis-py's objects are in cycles, which are collected late
        self._resting_until = 0.0
        self._was_checked = False

    @cached_property
    def meter(self) -> Meter:
        from limits.storage import RedisStorage

        from agent_core.perform.meter import Meter

        return Meter(RedisStorage("redis://", connection_pool=self.redis.connection_pool, key_prefix="aw:limits"))

    def room(self, gate: Gate) -> tuple[int, int]:
        """The calls and tokens that may pass now. A gate without a rate needs no Redis."""
        return self.meter.room(gate) if gate.rate or gate.tokens_per_minute else (sys.maxsize, sys.maxsize)

    def check(self) -> None:
        """Raises `Unavailable` if Redis can't be reached, and `SetupError` if it is of a kind that can't serve."""
        try:
            mode = self._mode()
        except redis.RedisError as error:
            raise Unavailable(f"Redis at {self.address} can't be used: {error}") from error
        if mode == "cluster":
            raise SetupError(f"Redis at {self.address} is a node of a cluster. {NO_CLUSTER}")
        if mode == "sentinel":
            raise SetupError(f"{self.address} is a sentinel. Use sentinel://HOST:PORT/0?master_name=NAME.")

    def check_once(self) -> None:
        """Before a client's first submit. An outage is no reason to refuse one, since the ledger has the run."""
        if not self._was_checked:
            with suppress(Unavailable):
                self.check()
            self._was_checked = True

    def _mode(self) -> str | None:
        try:
            self.redis.ping()
        except redis.ResponseError as error:
            if "cluster mode" in str(error):  # its answer to choosing any database but 0
                return "cluster"
            raise
        with suppress(redis.ResponseError):  # some hosted servers don't say
            about = self.redis.info("server")
            return str(about.get("redis_mode") or about.get("server_mode"))  # the second is Valkey's name
        return None

    def tell(self, outbox: Outbox, parent_task: str | None = None) -> None:
        self.send(self.commands(outbox, parent_task))

    def commands(self, outbox: Outbox, parent_task: str | None = None) -> list[Command]:
        """Events go first, so that no reader hears from a step before it has heard of what led to it."""
        events = [command for root, entry in outbox.entries for command in self.append(root, wire.pack_entry(entry))]
        return events + [("LPUSH", self.lists.of(s.queue, s.rank), _message(s, parent_task)) for s in outbox.steps]

    def append(self, root: Run, fields: dict[str, Any]) -> list[Command]:
        key = wire.stream_key(root)
        return [
            ("XADD", key, "*", *chain.from_iterable(fields.items())),
            ("EXPIRE", key, self.events_ttl),
            ("COPY", wire.blank_key(root.id, root.run_id), key, "REPLACE"),  # does nothing unless the run was deleted
        ]

    def forget(self, roots: list[Run]) -> None:
        self.send([("DEL", wire.stream_key(root)) for root in roots])

    def send(self, commands: list[Command]) -> None:
        """In one round trip, at half the cost of a redis-py pipeline. A failure is only logged."""
        if not commands or time.monotonic() < self._resting_until:
            return
        pool, connection = self.redis.connection_pool, None
        try:
            connection = pool.get_connection()
            connection.send_packed_command(connection.pack_commands(commands))
            for _ in commands:
                connection.read_response()
        except redis.RedisError as error:
            self._resting_until = time.monotonic() + _REST_SECONDS
            log.warning("Redis at %s can't be written to, which delays runs: %s", self.address, error)
            if connection:
                connection.disconnect()  # replies may be left unread
        finally:
            if connection:
                pool.release(connection)

    def oldest_message(self, queue: str, rank: int) -> float | None:
        """When the oldest of our messages in a list was sent. None if the list has none near its head."""
        for raw in reversed(self.redis.lrange(self.lists.of(queue, rank), -_PEEK, -1)):
            if b'"sent_at"' in raw and (sent_at := json.loads(raw)["headers"].get("sent_at")):
                return float(sent_at)
        return None

    def close(self) -> None:
        self.redis.connection_pool.disconnect()


def root_of_task(task_id: str) -> int | None:
    """The ledger's key of the top-level run to which one of our tasks belongs."""
    prefix, _, rest = task_id.partition("-")
    key = rest.partition("-")[0]
    return int(key) if prefix == "aw" and key.isdecimal() else None


def _message(step: Step, parent_task: str | None) -> str:
    shown = {"run_id": step.run_id} | ({"root_run_id": step.root_run_id} if step.run != step.root else {})
    return task_message(
        TOOL_TASK if step.kind == "tool" else RUN_TASK,
        f"aw-{step.root}-{nonce()}",
        [step.id],
        step.queue,
        step.rank,
        shadow=step.label,
        root_id=step.root_run_id,
        parent_id=parent_task,
        retries=step.failures,
        kwargsrepr=repr(shown),
        sent_at=step.due,
    )


def task_message(task: str, task_id: str, args: list[Any], queue: str, rank: int, **headers: Any) -> str:
    """Celery's protocol 2 in kombu's envelope. Built here, it needs no Celery and can share a round trip."""
    envelope = {
        "body": base64.b64encode(json.dumps([args, {}, {}]).encode()).decode(),
        "content-encoding": "utf-8",
        "content-type": "application/json",
        "headers": {"lang": "py", "task": task, "id": task_id, "argsrepr": "()", "ignore_result": True, **headers},
        "properties": {
            "correlation_id": task_id,
            "delivery_tag": task_id,
            "delivery_mode": 2,
            "delivery_info": {"exchange": "", "routing_key": queue},
            "priority": rank,
            "body_encoding": "base64",
        },
    }
    return json.dumps(envelope)
