"""The one thread through which a worker writes to Redis, in order and in batches, so that no step waits for Redis."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable

from agent_core.values.events import RESET_OF, RunResponseEvent
from agent_workers.ledger.rows import Run
from agent_workers.transport.pool import Command, RedisPool
from agent_workers.transport.streams.wire import Live, append_commands, pack_live

_GATHER_SECONDS = 0.05


class LiveBuffer:
    """Buffers the live events of one attempt. The first is sent at once, and later ones in batches."""

    def __init__(self, writer: Writer, root: Run, after: int, effect: int, attempt: int, began: float) -> None:
        self._root, self._writer, self._place = root, writer, (after, effect, attempt)
        self._began, self.due = began, 0.0
        self._events: list[RunResponseEvent] = []
        self._offsets = dict.fromkeys(RESET_OF, 0)

    def emit(self, event: RunResponseEvent) -> None:
        with self._writer.changed:
            if event.event in RESET_OF and self._events and self._events[-1].event is event.event:
                self._events[-1].content += event.content
                return
            self._events.append(event)
            self._writer.waiting.add(self)
            self._writer.changed.notify()

    def flush(self) -> None:
        with self._writer.changed:
            self._writer.waiting.discard(self)
            events, self._events, self.due = self._events, [], time.monotonic() + _GATHER_SECONDS
            for event in events:
                live = Live(*self._place, self._offsets.get(event.event, 0), event, self._began)
                self._writer.post(append_commands(self._root, pack_live(live), self._writer.events_ttl))
                if event.event in self._offsets:
                    self._offsets[event.event] += len(event.content)


class Writer:
    def __init__(self, pool: RedisPool, events_ttl: int) -> None:
        self._pool, self.events_ttl = pool, events_ttl
        self.changed = threading.Condition()
        self.waiting: set[LiveBuffer] = set()
        self._commands: list[Command] = []
        self._sending = threading.Lock()
        self._stopped = False

    def post(self, commands: Iterable[Command]) -> None:
        with self.changed:
            self._commands += commands
            self.changed.notify()

    def run(self) -> None:
        while not self._stopped:
            with self.changed:
                now = time.monotonic()
                for buffer in [buffer for buffer in self.waiting if buffer.due <= now]:
                    buffer.flush()
                if not self._commands and not self._stopped:
                    self.changed.wait(min((buffer.due - now for buffer in self.waiting), default=None))
            self.send()

    def send(self) -> None:
        """Sends all that has been posted, and returns once it is sent."""
        with self._sending:
            with self.changed:
                commands, self._commands = self._commands, []
            self._pool.send(commands)

    def stop(self) -> None:
        with self.changed:
            self._stopped = True
            self.changed.notify()
