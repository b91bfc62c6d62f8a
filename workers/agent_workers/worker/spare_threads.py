"""Threads that are reused, and of which there is always one more.

A `ThreadPoolExecutor` has a bound, which calls that hang would use up, and the process couldn't exit while one hangs.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from agent_core.support.concurrency import clean_up_thread

_IDLE_SECONDS = 60

_Inbox = SimpleQueue[Callable[[], object] | None]


class SpareThreads:
    def __init__(self) -> None:
        self._idle: list[_Inbox] = []
        self._closed = False

    def start(self, work: Callable[[], object]) -> None:
        """`work` must not raise."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="agent-workers-spare", daemon=True).start()
        inbox.put(work)

    def close(self) -> None:
        """Ends the idle threads. A busy one ends when its work returns."""
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().put(None)

    def _serve(self, inbox: _Inbox) -> None:
        while work := self._next_work(inbox):
            work()
            del work  # or an idle thread would keep its last run's state alive
            clean_up_thread()
            self._idle.append(inbox)
            if self._closed:
                self.close()

    def _next_work(self, inbox: _Inbox) -> Callable[[], object] | None:
        """None once the thread has been idle for long, so that a burst doesn't leave thousands behind."""
        with suppress(Empty):
            return inbox.get(timeout=_IDLE_SECONDS)
        with suppress(ValueError):  # unless it has just been given work
            self._idle.remove(inbox)
            return None
        return inbox.get()
