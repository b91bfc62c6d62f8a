"""Sends tokens and progress from one thread, so that neither the event loop nor a tool ever waits for Redis."""

from __future__ import annotations

import threading
import time

from agent_core.events import RunEvent, RunResponseEvent
from agent_workers.broker import Broker
from agent_workers.ledger.rows import Run
from agent_workers.streams.wire import Live, pack_live

_GATHER_SECONDS = 0.05


class Feed:
    """The live events of one attempt. The first goes at once; later ones are gathered."""

    def __init__(self, writer: Writer, root: Run, after: int, effect: int, attempt: int) -> None:
        self.root, self._writer, self._place = root, writer, (after, effect, attempt)
        self.due = 0.0
        self._events: list[RunResponseEvent] = []
        self._offset = 0

    def emit(self, event: RunResponseEvent) -> None:
        with self._writer.changed:
            if self._events and event.event is self._events[-1].event is RunEvent.run_response_content:
                self._events[-1].content += event.content
                return
            self._events.append(event)
            self._writer.waiting.add(self)
            self._writer.changed.notify()

    def take(self) -> list[Live]:
        taken, self._events, self.due = self._events, [], time.monotonic() + _GATHER_SECONDS
        lives = []
        for event in taken:
            lives.append(Live(*self._place, self._offset, event))
            self._offset += len(event.content) if event.event is RunEvent.run_response_content else 0
        return lives

    def close(self) -> None:
        """Sends what is left, so that it comes before the step's commit."""
        if self._events or self.due:
            self._writer.flush([self])


class Writer:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.changed = threading.Condition()
        self.waiting: set[Feed] = set()
        self._sending = threading.Lock()
        self._stopped = False

    def run(self) -> None:
        while not self._stopped:
            with self.changed:
                now = time.monotonic()
                due = [feed for feed in self.waiting if feed.due <= now]
                if not due and not self._stopped:
                    self.changed.wait(min((feed.due - now for feed in self.waiting), default=None))
            if due:
                self.flush(due)

    def flush(self, feeds: list[Feed]) -> None:
        with self._sending:
            with self.changed:
                self.waiting.difference_update(feeds)
                lives = [(feed.root, live) for feed in feeds for live in feed.take()]
            with self._broker.writing() as pipe:
                for root, live in lives:
                    self._broker.append(pipe, root, pack_live(live))

    def stop(self) -> None:
        with self.changed:
            self._stopped = True
            self.changed.notify()
