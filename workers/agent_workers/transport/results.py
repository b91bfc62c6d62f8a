"""Taking a deleted run out of Celery's result backend.

A result is replaced by a failure and not just removed, since `.get()` would wait for ever for a task that has none.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from agent_core.errors import UnknownRun
from agent_core.values.response import RunStatus
from agent_workers.ledger.fleet import ResultStore
from agent_workers.ledger.leftovers import Task

SUCCESS, FAILURE = "SUCCESS", "FAILURE"

# A chord keeps its parts in a sorted set or a list. The script leaves alone a chord that has ended meanwhile.
_REPLACE_PART = """
if redis.call('TYPE', KEYS[1]).ok == 'list' then
    local index = redis.call('LPOS', KEYS[1], ARGV[1])
    if index then redis.call('LSET', KEYS[1], index, ARGV[2]) end
else
    local score = redis.call('ZSCORE', KEYS[1], ARGV[1])
    if score and redis.call('ZADD', KEYS[1], score, ARGV[2]) == 1 then redis.call('ZREM', KEYS[1], ARGV[1]) end
end
"""


def deleted() -> UnknownRun:
    return UnknownRun("The task's run has been deleted.")


class Results(ABC):
    def erase(self, tasks: Mapping[str, Task]) -> None:
        """Doing it twice changes nothing."""
        parts: dict[str, set[str]] = {}
        for task_id, task in tasks.items():
            stored = self._read(task_id)
            if task.guessed_from and not _tells_of(stored, task.guessed_from):
                continue
            its_group: str | None = stored.get("group_id") if stored else None
            unanswered, erased = task.waiting and stored is None, {task_id}
            for follower in task.followers if stored is None or stored["status"] != SUCCESS else ():
                theirs = self._read(follower)
                if unanswered if theirs is None else theirs["status"] == FAILURE:
                    self._fail(follower)
                    erased.add(follower)
            for group in filter(None, (*task.groups, its_group)):
                parts.setdefault(group, set()).update(erased)
            if stored or unanswered:
                self._fail(task_id, its_group)
        for group, task_ids in parts.items():
            self.replace_parts(group, task_ids, FAILURE, deleted())

    def replace_parts(self, group: str, task_ids: Collection[str], state: str, value: Any) -> None:
        """A chord holds a copy of each result until the last has come."""
        if (found := self._parts(group)) is None:
            return
        redis, key = found
        for part in redis.lrange(key, 0, -1) if redis.type(key) == b"list" else redis.zrange(key, 0, -1):
            if (task_id := self._decode(part)[1]) in task_ids:
                redis.eval(_REPLACE_PART, 1, key, part, self._encode_part(task_id, state, value))

    @abstractmethod
    def _read(self, task_id: str) -> dict[str, Any] | None: ...

    @abstractmethod
    def _fail(self, task_id: str, group: str | None = None) -> None:
        """The group is kept, so that a second try still finds the chord's copy."""

    @abstractmethod
    def _parts(self, group: str) -> tuple[Any, str | bytes] | None:
        """A Redis client and a key. None if the backend keeps no copies for chords."""

    @abstractmethod
    def _decode(self, text: bytes) -> Any: ...

    @abstractmethod
    def _encode_part(self, task_id: str, state: str, value: Any) -> str | bytes: ...


class JsonResults(Results):
    """Celery's Redis backend as JSON, read and written without Celery. So a client needs no worker, and no app."""

    def __init__(self, redis: Any, store: ResultStore) -> None:
        self._redis, self._store = redis, store

    def _read(self, task_id: str) -> dict[str, Any] | None:
        text = self._redis.get(self._store.task_prefix + task_id)
        return dict(json.loads(text)) if text else None

    def _fail(self, task_id: str, group: str | None = None) -> None:
        result: dict[str, Any] = {"status": FAILURE, "result": _as_stored(deleted()), "traceback": None, "children": []}
        about = {"task_id": task_id, "group_id": group, "date_done": datetime.now(UTC).isoformat()}
        key, text = self._store.task_prefix + task_id, json.dumps(result | about)
        self._redis.pipeline().set(key, text, ex=self._store.expires or None).publish(key, text).execute()

    def _parts(self, group: str) -> tuple[Any, str]:
        return self._redis, f"{self._store.group_prefix}{group}.j"

    def _decode(self, text: bytes) -> Any:
        return json.loads(text)

    def _encode_part(self, task_id: str, state: str, value: Any) -> str:
        return json.dumps([1, task_id, state, _as_stored(value)])


def _as_stored(error: Exception) -> dict[str, Any]:
    return {"exc_type": type(error).__name__, "exc_message": error.args, "exc_module": type(error).__module__}


def _tells_of(stored: dict[str, Any] | None, response: dict[str, Any]) -> bool:
    """A caller chooses its runs' ids, so a task of the same id may be someone else's. A failure names no run."""
    if stored is None or stored["status"] != SUCCESS:
        return stored is not None and stored["status"] == FAILURE and response["status"] == RunStatus.error
    result = stored["result"]
    same = ("run_id", "session_id", "created_at")
    return isinstance(result, dict) and all(result.get(name) == response[name] for name in same)
