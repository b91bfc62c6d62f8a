"""Sends an outbox to Redis: a Celery message for each step, and journal entries for each run's stream.

A run is correct even if Redis loses all of it. The sweeper resends lost messages, and readers fall back on the ledger.
"""

from __future__ import annotations

import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agent_core.values.gate import Gate
from agent_workers.ledger.directory import ListNames
from agent_workers.ledger.rows import Outbox, Run
from agent_workers.transport import holds
from agent_workers.transport.celery_formats import list_name, list_names, sent_at
from agent_workers.transport.link import Link
from agent_workers.transport.pool import Command, RedisPool
from agent_workers.transport.streams import wire

if TYPE_CHECKING:
    from agent_core.perform.meter import Meter

_PEEK = 20
"""How many of a list's oldest messages are searched for one of ours."""


class Broker(RedisPool):
    def __init__(self, server: Link | str, events_ttl: int) -> None:
        super().__init__(server)
        self.events_ttl = events_ttl
        self.lists = ListNames()

    @cached_property
    def meter(self) -> Meter:
        from limits.storage import RedisStorage

        from agent_core.perform.meter import Meter

        return Meter(RedisStorage("redis://", connection_pool=self.redis.connection_pool, key_prefix="aw:limits"))

    def room(self, gate: Gate) -> tuple[int, int]:
        """How many calls and tokens the gate's rate limits allow now. A gate without any needs no Redis."""
        return self.meter.room(gate) if gate.rate or gate.tokens_per_minute else (sys.maxsize, sys.maxsize)

    def publish(self, outbox: Outbox, parent_task: str | None = None) -> None:
        self.send(self.commands(outbox, parent_task))

    def commands(self, outbox: Outbox, parent_task: str | None = None) -> list[Command]:
        """The commands that publish the outbox.

        Entries go first, so that they reach readers before the next step's events.
        """
        events = [command for root, entry in outbox.entries for command in self.append(root, wire.pack_entry(entry))]
        return events + [holds.push(self.lists, step, parent_task) for step in outbox.steps]

    def append(self, root: Run, fields: dict[str, Any]) -> list[Command]:
        return wire.append_commands(root, fields, self.events_ttl)

    def delete_streams(self, roots: list[Run]) -> None:
        """Deletes the runs' streams."""
        self.send([("DEL", wire.stream_key(root)) for root in roots])

    def oldest_message(self, queue: str, rank: int) -> float | None:
        """When the oldest step in a list was sent. None if there is no step among its oldest few messages."""
        for message in reversed(self.redis.lrange(list_name(self.lists, queue, rank), -_PEEK, -1)):
            if time := sent_at(message):
                return time
        return None

    def queue_length(self, queue: str) -> int:
        """The number of messages in the queue, of all priorities."""
        return sum(map(self.redis.llen, list_names(self.lists, queue)))
