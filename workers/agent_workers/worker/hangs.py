"""Watches for user code that keeps running after its step was aborted, and restarts a worker that it has clogged."""

from __future__ import annotations

import inspect
import logging
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable

from agent_core.support.concurrency import LOOP_THREAD, shared_loop
from agent_workers import logs
from agent_workers.settings import PREFIX, Settings
from agent_workers.worker.drain import Drain
from agent_workers.worker.instrumentation import Instrumentation
from agent_workers.worker.user_calls import UserCall

log = logging.getLogger(__name__)

_GRACE_SECONDS = 1.0
"""Code that was told to stop has this long before it counts as abandoned."""
_IS_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class HangWatch:
    def __init__(
        self, settings: Settings, drain: Drain, instrumentation: Instrumentation, exit_process: Callable[[], None]
    ) -> None:
        self._settings, self._drain, self._instrumentation = settings, drain, instrumentation
        self._exit_process = exit_process
        self._known: set[UserCall] = set()
        self._probed_at: float | None = None
        """When the event loop was sent a probe that it hasn't answered yet."""

    def probe_loop(self) -> None:
        """Checks that the event loop still responds. Call it when a step is aborted.

        A coroutine that blocks can't be cancelled, and it stalls every model request in the process.
        """
        self._probed_at = self._probed_at or time.monotonic()
        shared_loop().call_soon_threadsafe(self._on_loop_reply)

    def _on_loop_reply(self) -> None:
        self._probed_at = None

    def check(self, calls: list[UserCall]) -> None:
        if not (calls or self._known or self._probed_at):  # an idle worker should cost next to nothing
            return
        abandoned = {call for call in calls if call.abandoned_for > _GRACE_SECONDS}
        new, self._known = abandoned - self._known, abandoned
        self._instrumentation.note_abandoned(abandoned, new)
        for call in new:
            with logs.for_step(call.step):
                log.warning("A thread is still in %s, though its result is no longer wanted.", call.title)
        for call in abandoned:
            if call.in_main_thread and call.abandoned_for > self._settings.drain_seconds:
                log.error("This process exits, to be replaced: its only slot is stuck in %s.", call.title)
                self._exit_process()
        if not self._drain.has_failed and (reason := self._too_many(abandoned) or self._blocked_loop()):
            log.error("This worker drains and exits, for its supervisor to restart: %s", reason)
            self._drain.stop_worker()

    def _too_many(self, abandoned: set[UserCall]) -> str | None:
        """The reason to restart, if more threads are abandoned than the settings allow."""
        if len(abandoned) <= (most := self._settings.max_abandoned_threads):
            return None
        counts = Counter(call.title for call in abandoned).most_common()
        return (
            f"{len(abandoned)} threads are abandoned, and {PREFIX}MAX_ABANDONED_THREADS is {most}. They are stuck in "
            f"{', '.join(f'{title} ({count})' for title, count in counts)}. Give what that code waits for a timeout."
        )

    def _blocked_loop(self) -> str | None:
        """The reason to restart, if a coroutine has blocked the event loop for longer than a drain."""
        probed_at = self._probed_at
        if probed_at is None or time.monotonic() - probed_at < _GRACE_SECONDS + self._settings.drain_seconds:
            return None
        if not (blocking := _running_coroutines()):
            return None
        return f"its event loop is blocked in {' and '.join(blocking)}. Code that blocks belongs in a sync tool."


def _running_coroutines() -> list[str]:
    """The name of the innermost running coroutine on each of our event loops."""
    tops = sys._current_frames()
    stacks = [tops[each.ident] for each in threading.enumerate() if each.name == LOOP_THREAD and each.ident in tops]
    names = []
    for top in stacks:
        codes = [frame.f_code for frame, _ in traceback.walk_stack(top)]
        names += [code.co_qualname for code in codes if code.co_flags & _IS_ASYNC][:1]
    return names
