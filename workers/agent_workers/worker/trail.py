"""What one task did, told as it happens to those who watch the tasks in Flower.

A message names one step, but its task may go on with that step's successors. Each of them is a **part** of the task,
and is shown as a task of its own, with its own name and ending.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from agent_workers.ledger.rows import Step
from agent_workers.transport.celery_formats import new_task_id
from agent_workers.worker.endings import DONE, Ending


@dataclass(frozen=True)
class Part:
    task_id: str | None
    """None for the sweeper, which runs steps outside any task."""
    name: str | None = None
    """None until a step has been claimed."""
    parent_id: str | None = None
    retries: int = 0
    ending: Ending | None = None
    seconds: float = 0


class Trail:
    """Calls `show` when a part ends, and when any but the first begins.

    Prepare and Persist surround every run, so they are parts only if they are all that a task does, or go wrong.
    """

    def __init__(self, task_id: str | None, show: Callable[[Part], None]) -> None:
        self.last = self._part = Part(task_id)
        """The part that was shown last. It is the parent of the tasks that are sent next."""
        self._show, self._began = show, time.monotonic()
        self._is_prepare = self._is_hidden = False

    def begin(self, step: Step) -> None:
        self._is_prepare = step.kind == "prepare"
        if self._part.ending is None:  # the task's first step, or the model call after its Prepare
            self._part = replace(self._part, name=step.label)
            return
        self._part = Part(self.last.task_id and new_task_id(step), step.label, self.last.task_id, step.failures)
        self._began, self._is_hidden = time.monotonic(), step.kind in ("prepare", "persist")
        if not self._is_hidden:
            self._publish()

    def end(self, ending: Ending, successor: Step | None = None) -> None:
        """Ends the step that was begun last. `successor` is the step that this task goes on with."""
        name = self._part.name
        if name and self._is_prepare and ending.state != "skipped":
            if successor and successor.kind == "model" and not self._is_hidden:
                return
            name = f"{name.rpartition('.')[0]}.prepare"  # its label is that of the model call, which didn't follow
        self._part = replace(self._part, name=name, ending=ending, seconds=time.monotonic() - self._began)
        if not (self._is_hidden and ending is DONE):
            self._publish()

    def _publish(self) -> None:
        self.last = self._part
        self._show(self._part)
