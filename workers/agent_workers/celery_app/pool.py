"""The threads pool of our own workers. It hands steps to the scheduler, so that a slot needs no thread.

A step is still a Celery task: it has a request, counts against the prefetch, and is shown by `inspect` and Flower. But
Celery's tracer, which sends the task signals, can only call a function that blocks. So while anything listens to those,
each step gets a thread, as every other task does.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from billiard.einfo import ExceptionInfo
from celery import signals
from celery.concurrency import thread

from agent_workers.celery_app import internals
from agent_workers.celery_app.tasks import run_step
from agent_workers.transport.celery_formats import RUN_TASK, TOOL_TASK

log = logging.getLogger("celery.app.trace")  # where a task's end is logged on every other pool

_OF_TRACER = (signals.task_prerun, signals.task_postrun, signals.task_success, signals.task_retry, signals.task_failure)

_MOST_UNSTARTED, _PAUSE_SECONDS = 64, 0.02


class Pool(thread.TaskPool):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._changed = threading.Condition()
        self._busy = self._unstarted = 0
        self._waiting: deque[Callable[[], None]] = deque()
        """The steps beyond the slots, which come with a larger prefetch or after a lost connection."""

    def on_apply(self, target: Any, args: Any, kwargs: Any, **options: Any) -> Any:
        name, _, request, *_ = args
        if name not in (RUN_TASK, TOOL_TASK) or any(signal.receivers for signal in _OF_TRACER):
            return super().on_apply(target, args, kwargs, **options)
        begin = partial(self._begin, self.app.tasks[name], request, options["accept_callback"], options["callback"])
        with self._changed:
            # A message that the scheduler has no time for is better left in Redis: another worker may take it, and no
            # sweeper takes it for lost. The pause is short, since the caller's loop must also heed signals.
            self._changed.wait_for(lambda: self._unstarted < _MOST_UNSTARTED, _PAUSE_SECONDS)
            self._waiting.append(begin)
        return self._fill_slots()

    def on_stop(self) -> None:
        with self._changed:
            self._waiting.clear()
        super().on_stop()
        with self._changed:
            self._changed.wait_for(lambda: not self._busy)

    def _fill_slots(self) -> None:
        with self._changed:
            count = min(len(self._waiting), self.limit - self._busy)
            self._busy, self._unstarted = self._busy + count, self._unstarted + count
            begins = [self._waiting.popleft() for _ in range(count)]
        for begin in begins:
            begin()

    def _begin(self, task: Any, request: dict[str, Any], accept: Any, report: Any) -> None:
        accept(os.getpid(), began := time.monotonic())
        task.node.process.scheduler.start(self._run(task, request, report, began))

    async def _run(self, task: Any, request: dict[str, Any], report: Any, began: float) -> None:
        """`report` takes what the tracer returns: whether the task failed, its result, and its seconds."""
        with self._changed:
            self._unstarted -= 1
            self._changed.notify()
        internals.scheduled_task.set((task, request))
        try:
            last = await run_step(task, request["id"], request.get("ticket"), *request["args"])
            seconds = time.monotonic() - began
            log.info("Task %s[%s] %s in %.3f s", last.name, request["id"], last.ending and last.ending.state, seconds)
            report((False, None, seconds))
        except Exception:
            log.exception("Task %s[%s] raised an unexpected error", task.name, request["id"])
            report((True, ExceptionInfo(), 0))
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify()
            self._fill_slots()


class EmbeddedPool(Pool):
    """The pool of a worker inside a test. It leaves the test's own use of Celery alone."""

    task_join_will_block = False  # Celery makes this flag global, and True would forbid the test's `AsyncResult.get`

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # A thread looks its task up in the current app, so we make the worker's app current in these threads only.
        self.executor = ThreadPoolExecutor(self.limit, initializer=self.app.set_current)
