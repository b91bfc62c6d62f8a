"""One thread and one connection that read every stream which this process is watching."""

from __future__ import annotations

import math
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import redis

from agent_workers.transport.pool import RedisPool
from agent_workers.transport.streams.wire import Fields

Messages = list[tuple[bytes, Fields]]

_BLOCK_SECONDS = 2
_PAUSE_SECONDS = 0.5
_PAGE = 500


@dataclass(eq=False)
class Watch:
    key: str
    deliver: Callable[[Messages], None]
    """Called from the hub's thread, so it must not block."""


class Hub:
    """Reads the watched streams, in a thread that runs only while there are any. A forked child needs its own hub."""

    def __init__(self, pool: RedisPool) -> None:
        self._pool = pool
        self._watches: dict[str, list[Watch]] = {}
        self._lock = threading.Lock()
        self._reading = False
        self._wakeup_key = f"aw:bell:{secrets.token_hex(8)}"
        """The key of a private stream.

        Writing to it ends the blocking read, so that the next read includes new watches.
        """

    def add(self, watch: Watch) -> None:
        with self._lock:
            self._watches.setdefault(watch.key, []).append(watch)
            was_reading, self._reading = self._reading, True
        if not was_reading:
            threading.Thread(target=self._read, name="agent-workers-hub", daemon=True).start()
            return
        self._pool.send([("XADD", self._wakeup_key, "MAXLEN", 1, "*", "ring", 1), ("EXPIRE", self._wakeup_key, 10)])

    def remove(self, watch: Watch) -> None:
        with self._lock:
            self._watches[watch.key].remove(watch)
            if not self._watches[watch.key]:
                del self._watches[watch.key]

    def _read(self) -> None:
        connections = self._pool.redis.connection_pool
        while True:
            try:
                connection = connections.get_connection()
                try:
                    return self._read_through(connection)
                finally:
                    connections.release(connection)
            except (redis.RedisError, OSError, ValueError):  # meanwhile, readers poll the ledger
                time.sleep(_PAUSE_SECONDS)
            if not self._watched():
                return None

    def _read_through(self, connection: Any) -> None:
        """Reads until nothing is watched. Every stream is read from its start, and readers drop what they have seen.

        Resuming wouldn't be safe: a new connection may lead to a new master, whose ids may be lower than the old
        master's last.
        """
        wakeup_id, block_ms = b"0-0", math.ceil(min(_BLOCK_SECONDS, self._pool.link.timeout / 2) * 1000)
        positions: WeakKeyDictionary[Watch, tuple[int, ...]] = WeakKeyDictionary()
        while watches := self._watched():
            since = {
                key: "-".join(map(str, min(positions.setdefault(watch, (0, 0)) for watch in group)))
                for key, group in watches.items()
            }
            for key, messages in self._xread(connection, {**since, self._wakeup_key: wakeup_id}, block_ms):
                wakeup_id = messages[-1][0] if key.decode() == self._wakeup_key else wakeup_id
                for watch in watches.get(key.decode(), ()):
                    if unseen := [message for message in messages if position(message[0]) > positions[watch]]:
                        positions[watch] = position(unseen[-1][0])
                        watch.deliver(unseen)

    def _watched(self) -> dict[str, list[Watch]]:
        """A copy of the watches. If it is empty, the hub's thread must end, since `add` will start another."""
        with self._lock:
            self._reading = bool(self._watches)
            return {key: list(group) for key, group in self._watches.items()}

    def _xread(self, connection: Any, since: dict[str, Any], block_ms: int) -> Any:
        """Sends XREAD directly. redis-py's retry would reconnect silently, but the caller must know of it."""
        connection.send_command("XREAD", "COUNT", _PAGE, "BLOCK", block_ms, "STREAMS", *since, *since.values())
        return self._pool.redis.parse_response(connection, "XREAD") or ()


def position(message_id: bytes | str) -> tuple[int, ...]:
    return tuple(map(int, message_id.split(b"-") if isinstance(message_id, bytes) else message_id.split("-")))
