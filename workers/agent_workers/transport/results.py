"""Erases a deleted run's results from Celery's result backend.

A result is replaced by a failure and not just removed, since `.get()` would wait for ever for a task that has none.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

from agent_core.errors import UnknownRun
from agent_core.values.response import RunStatus
from agent_workers.ledger.directory import ResultStore
from agent_workers.ledger.leftovers import Task
from agent_workers.transport import celery_formats
from agent_workers.transport.celery_formats import FAILURE, SUCCESS


def deleted() -> UnknownRun:
    return UnknownRun("The task's run has been deleted.")


class Results(ABC):
    def erase(self, tasks: Mapping[str, Task]) -> None:
        """Replaces the tasks' results with failures, along with the copies in chords. Calling it again changes nothing.

        The tasks that follow one in a chain are failed too, if they hold a copy of its failure or would wait for it for
        ever.
        """
        parts: dict[str, set[str]] = {}
        for task_id, task in tasks.items():
            stored = self._read(task_id)
            if task.guessed_from and not _is_result_of(stored, task.guessed_from):
                continue
            stored_group: str | None = stored.get("group_id") if stored else None
            unanswered, erased = task.waiting and stored is None, {task_id}
            for follower in task.followers if stored is None or stored["status"] != SUCCESS else ():
                followers_result = self._read(follower)
                if unanswered if followers_result is None else followers_result["status"] == FAILURE:
                    self._fail(follower)
                    erased.add(follower)
            for group in filter(None, (*task.groups, stored_group)):
                parts.setdefault(group, set()).update(erased)
            if stored or unanswered:
                self._fail(task_id, stored_group)
        for group, task_ids in parts.items():
            self.replace_parts(group, task_ids, FAILURE, deleted())

    def replace_parts(self, group: str, task_ids: Collection[str], state: str, value: Any) -> None:
        """Replaces a chord's copies of these tasks' results.

        A chord keeps such copies until its last task has finished.
        """
        if (found := self._parts(group)) is None:
            return
        redis, key = found
        for part in celery_formats.read_chord_parts(redis, key):
            if (task_id := celery_formats.task_of_chord_part(self._decode(part))) in task_ids:
                celery_formats.replace_chord_part(redis, key, part, self._encode_part(task_id, state, value))

    @abstractmethod
    def _read(self, task_id: str) -> dict[str, Any] | None: ...

    @abstractmethod
    def _fail(self, task_id: str, group: str | None = None) -> None:
        """Stores the failure as the task's result. It records `group`, so that a retry still finds the chord's copy."""

    @abstractmethod
    def _parts(self, group: str) -> tuple[Any, str | bytes] | None:
        """The Redis client and the key of a chord's copies. None if the backend keeps no such copies."""

    @abstractmethod
    def _decode(self, text: bytes) -> Any: ...

    @abstractmethod
    def _encode_part(self, task_id: str, state: str, value: Any) -> str | bytes: ...


class JsonResults(Results):
    """Celery's Redis backend with JSON results, read and written without Celery.

    This lets a client erase results without a worker or a Celery app.
    """

    def __init__(self, redis: Any, store: ResultStore) -> None:
        self._redis, self._store = redis, store

    def _read(self, task_id: str) -> dict[str, Any] | None:
        return celery_formats.read_result(self._redis, self._store, task_id)

    def _fail(self, task_id: str, group: str | None = None) -> None:
        celery_formats.store_failure(self._redis, self._store, task_id, group, deleted())

    def _parts(self, group: str) -> tuple[Any, str]:
        return self._redis, celery_formats.chord_parts_key(self._store, group)

    def _decode(self, text: bytes) -> Any:
        return json.loads(text)

    def _encode_part(self, task_id: str, state: str, value: Any) -> str:
        return json.dumps(celery_formats.chord_part(task_id, state, celery_formats.exception_json(value)))


def _is_result_of(stored: dict[str, Any] | None, response: dict[str, Any]) -> bool:
    """Whether the stored result belongs to the run with this response.

    Callers choose their runs' ids, so a task with the same id may be someone else's. A stored failure names no run, so
    it is taken to match any run that failed.
    """
    if stored is None or stored["status"] != SUCCESS:
        return stored is not None and stored["status"] == FAILURE and response["status"] == RunStatus.error
    result = stored["result"]
    same = ("run_id", "session_id", "created_at")
    return isinstance(result, dict) and all(result.get(name) == response[name] for name in same)
