"""What a worker process needs from the task queue's worker that it runs in. `celery_app/runner.py` provides it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NoReturn, Protocol, TypeVar

T = TypeVar("T")


class TaskRunner(Protocol):
    owns_process: bool
    """Whether the process runs no tasks but ours, and so may be ended when the drain is over."""

    @property
    def is_pool_child(self) -> bool:
        """Whether a parent process hands this one its tasks, and would replace it if it exited."""

    def in_current_task(self, work: Callable[[], T]) -> Callable[[], T]:
        """Wraps `work` so that it sees the calling thread's task as the current one, whichever thread runs it."""

    def delay_shutdown(self) -> AbstractContextManager[object]:
        """A context in which the runner keeps its connection to the broker open, for `exit` to use."""

    def exit(self, *, failed: bool) -> NoReturn:
        """Puts the messages of unfinished tasks back on their queues, and ends the process at once."""
