"""What a worker does with the outbox of a ledger transition."""

from __future__ import annotations

from contextlib import suppress

import redis

from agent_workers.errors import Unavailable
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.gates import Gates
from agent_workers.ledger.rows import Outbox
from agent_workers.transport.broker import Broker
from agent_workers.transport.drafts import Drafts
from agent_workers.transport.streams.writer import Writer


class Publisher:
    def __init__(self, ledger: Ledger, gates: Gates, broker: Broker, writer: Writer) -> None:
        self._ledger, self._gates, self._broker, self._writer = ledger, gates, broker, writer

    def may_block(self, outbox: Outbox) -> bool:
        return bool(outbox.gates or outbox.cut_off)

    def publish(self, outbox: Outbox, task_id: str | None = None) -> None:
        """Admits steps at the outbox's gates, then queues its events and steps for the thread that writes to Redis.

        Flower shows `task_id` as the parent of the steps' tasks.
        """
        with suppress(Unavailable, redis.RedisError):  # the sweeper checks every gate anyway
            for key in outbox.gates:
                self._gates.admit(key, self._broker.room, outbox)
        self._writer.post(self._broker.commands(outbox, task_id))
        Drafts.keep(self._ledger, self._broker, outbox.cut_off)
