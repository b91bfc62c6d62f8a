"""Writing to Redis: Celery messages that name a step, and entries for a run's stream.

Nothing here is needed for a run to be right. What Redis loses, the sweeper sends again and readers get from the ledger.
"""

from __future__ import annotations

import base64
import json
import logging
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from agent_core.run.gates import Gate
from agent_workers.errors import SetupError, Unavailable
from agent_workers.ledger.fleet import ListNames
from agent_workers.ledger.rows import News, Run, Step
from agent_workers.streams import wire

if TYPE_CHECKING:
    from agent_core.throttle import Meter

log = logging.getLogger(__name__)

RUN_TASK = "agent_workers.run"
TOOL_TASK = "agent_workers.tool"

_REST_SECONDS = 1
"""After a failure, how long writes are skipped, so that a dead Redis doesn't slow every submit and commit."""
_PEEK = 20


class Broker:
    def __init__(self, url: str, events_ttl: int) -> None:
        parts = urlsplit(url)
        self.url, self.address = url, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self.events_ttl = events_ttl
        self.lists = ListNames()
        try:
            pool = redis.BlockingConnectionPool.from_url(
                url, max_connections=8, socket_timeout=5, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1)
            )
        except ValueError:
            raise SetupError("The Redis URL can't be read. It looks like redis://host:6379/0.") from None
        self.redis: Any = redis.Redis(connection_pool=pool)
        self._resting_until = 0.0

    @cached_property
    def meter(self) -> Meter:
        from limits.storage import RedisStorage

        from agent_core.throttle import Meter

        return Meter(RedisStorage(self.url, connection_pool=self.redis.connection_pool, key_prefix="aw:limits"))

    def room(self, gate: Gate) -> tuple[int, int]:
        """The calls and tokens that may pass now. A gate without a rate needs no Redis."""
        return self.meter.room(gate) if gate.rate or gate.tokens_per_minute else (sys.maxsize, sys.maxsize)

    def check(self) -> None:
        try:
            self.redis.ping()
        except redis.RedisError as error:
            raise Unavailable(f"Redis at {self.address} can't be used: {error}") from error

    def tell(self, news: News, parent_task: str | None = None) -> None:
        """Events go first, so that no reader hears from a step before it has heard of what led to it."""
        if not news.entries and not news.steps:
            return
        with self.writing() as pipe:
            for root, entry in news.entries:
                self.append(pipe, root, wire.pack_entry(entry))
            for step in news.steps:
                pipe.lpush(self.lists.of(step.queue, step.rank), _message(step, parent_task))

    def append(self, pipe: Any, root: Run, fields: dict[str, Any]) -> None:
        pipe.xadd(key := wire.stream_key(root), fields)
        pipe.expire(key, self.events_ttl)

    def forget(self, roots: list[Run]) -> None:
        with self.writing() as pipe:
            for root in roots:
                pipe.delete(wire.stream_key(root))

    @contextmanager
    def writing(self) -> Iterator[Any]:
        """A pipeline whose failure is only logged."""
        pipe = self.redis.pipeline(transaction=False)
        yield pipe
        if time.monotonic() < self._resting_until:
            return
        try:
            pipe.execute()
        except redis.RedisError as error:
            self._resting_until = time.monotonic() + _REST_SECONDS
            log.warning("Redis at %s can't be written to, which delays runs: %s", self.address, error)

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
    """Celery's protocol 2 in kombu's envelope. Building it here costs a tenth of `send_task`, and can be pipelined."""
    task_id = f"aw-{step.root}-{secrets.token_hex(8)}"
    shown = {"run_id": step.run_id} | ({"root_run_id": step.root_run_id} if step.run != step.root else {})
    headers = {
        "lang": "py",
        "task": TOOL_TASK if step.kind == "tool" else RUN_TASK,
        "id": task_id,
        "shadow": step.label,
        "root_id": step.root_run_id,
        "parent_id": parent_task,
        "retries": step.failures,
        "argsrepr": "()",
        "kwargsrepr": repr(shown),
        "ignore_result": True,
        "sent_at": step.due,
    }
    properties = {
        "correlation_id": task_id,
        "delivery_tag": task_id,
        "delivery_mode": 2,
        "delivery_info": {"exchange": "", "routing_key": step.queue},
        "priority": step.rank,
        "body_encoding": "base64",
    }
    body = base64.b64encode(json.dumps([[step.id], {}, {}]).encode()).decode()
    envelope = {"body": body, "content-encoding": "utf-8", "content-type": "application/json"}
    return json.dumps(envelope | {"headers": headers, "properties": properties})
