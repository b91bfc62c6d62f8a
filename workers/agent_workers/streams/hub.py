"""One thread and one connection that read every stream which this process is watching."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import redis

from agent_workers.broker import Broker
from agent_workers.streams.wire import Fields

Messages = list[tuple[bytes, Fields]]

_BLOCK_MS = 2000
_PAGE = 500


@dataclass(eq=False)
class Watch:
    key: str
    deliver: Callable[[Messages], None]
    """Called from the hub's thread, so it must not block."""
    position: tuple[int, ...] = (0, 0)


class Hub:
    """Its thread runs only while something is watched. A forked child needs a hub of its own."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._watches: dict[str, list[Watch]] = {}
        self._lock = threading.Lock()
        self._reading = False
        self._bell = f"aw:bell:{secrets.token_hex(8)}"
        """A stream of the hub's own. Writing to it ends the blocking read, which then takes in new watches."""

    def add(self, watch: Watch) -> None:
        with self._lock:
            self._watches.setdefault(watch.key, []).append(watch)
            was_reading, self._reading = self._reading, True
        if not was_reading:
            threading.Thread(target=self._read, name="agent-workers-hub", daemon=True).start()
            return
        self._broker.send([("XADD", self._bell, "MAXLEN", 1, "*", "ring", 1), ("EXPIRE", self._bell, 10)])

    def remove(self, watch: Watch) -> None:
        with self._lock:
            self._watches[watch.key].remove(watch)
            if not self._watches[watch.key]:
                del self._watches[watch.key]

    def _read(self) -> None:
        rung = b"0-0"
        while True:
            with self._lock:
                watches = {key: list(group) for key, group in self._watches.items()}
                if not watches:
                    self._reading = False
                    return
            since = {key: "-".join(map(str, min(watch.position for watch in group))) for key, group in watches.items()}
            try:
                found = self._broker.redis.xread({**since, self._bell: rung}, count=_PAGE, block=_BLOCK_MS)
            except (redis.RedisError, OSError, ValueError):  # meanwhile, readers turn to the ledger
                time.sleep(0.5)
                continue
            for key, messages in found or ():
                rung = messages[-1][0] if key.decode() == self._bell else rung
                for watch in watches.get(key.decode(), ()):
                    if unseen := [message for message in messages if position(message[0]) > watch.position]:
                        watch.position = position(unseen[-1][0])
                        watch.deliver(unseen)


def position(message_id: bytes | str) -> tuple[int, ...]:
    return tuple(map(int, message_id.split(b"-") if isinstance(message_id, bytes) else message_id.split("-")))
