"""What Celery and kombu keep in Redis, for code that reads or writes it without them.

Clients must not import Celery, and a worker saves a round trip by sending its messages together with its events. Of
these formats only the task protocol is documented, so `tests/libraries/test_celery_formats.py` compares each with what
the libraries write themselves.
"""

from __future__ import annotations

import base64
import json
from datetime import UTC, datetime
from typing import Any

from agent_core.support.ids import nonce
from agent_workers.ledger.directory import ListNames, ResultStore
from agent_workers.ledger.rows import Step

RUN_TASK = "agent_workers.run"
TOOL_TASK = "agent_workers.tool"

STEP_MARK, OFFER_MARK = '"delivery_tag": "aw-', '"offered": true'
"""Text that only a step's message has, and only that of a step in its tenant's turn. A string's quotes are escaped."""

SUCCESS, FAILURE = "SUCCESS", "FAILURE"

CHORD_PARTS_SUFFIX = ".j"
"""Follows a group's key, to name the sorted set or list in which a chord collects its tasks' results."""

# The script does nothing if the part is gone, as it is once the chord has finished.
_REPLACE_PART = """
if redis.call('TYPE', KEYS[1]).ok == 'list' then
    local index = redis.call('LPOS', KEYS[1], ARGV[1])
    if index then redis.call('LSET', KEYS[1], index, ARGV[2]) end
else
    local score = redis.call('ZSCORE', KEYS[1], ARGV[1])
    if score and redis.call('ZADD', KEYS[1], score, ARGV[2]) == 1 then redis.call('ZREM', KEYS[1], ARGV[1]) end
end
"""


def list_name(names: ListNames, queue: str, rank: int) -> str:
    """The Redis list in which kombu keeps a queue's messages of that priority."""
    step = max((step for step in names.priority_steps if step <= rank), default=names.priority_steps[0])
    return names.prefix + (f"{queue}{names.separator}{step}" if step else queue)


def list_names(names: ListNames, queue: str) -> list[str]:
    """The queue's lists, one for each priority."""
    return [list_name(names, queue, rank) for rank in names.priority_steps]


def task_message(task: str, task_id: str, args: list[Any], queue: str, rank: int, **headers: Any) -> str:
    """A message of Celery's protocol 2, in the envelope in which kombu pushes it onto a list."""
    envelope = {
        "body": base64.b64encode(json.dumps([args, {}, {}]).encode()).decode(),
        "content-encoding": "utf-8",
        "content-type": "application/json",
        "headers": {"lang": "py", "task": task, "id": task_id, "argsrepr": "()", "ignore_result": True, **headers},
        "properties": {
            "correlation_id": task_id,
            "delivery_tag": task_id,
            "delivery_mode": 2,
            "delivery_info": {"exchange": "", "routing_key": queue},
            "priority": rank,
            "body_encoding": "base64",
        },
    }
    return json.dumps(envelope)


def step_message(step: Step, parent_task: str | None, **headers: Any) -> str:
    """The message that asks a worker to run the step. The sweeper reads `sent_at`, and Flower the other headers."""
    shown = {"run_id": step.run_id} | ({"root_run_id": step.root_run_id} if step.run != step.root else {})
    return task_message(
        TOOL_TASK if step.kind == "tool" else RUN_TASK,
        new_task_id(step),
        [step.id],
        step.queue,
        step.rank,
        shadow=step.label,
        root_id=step.root_run_id,
        parent_id=parent_task,
        retries=step.failures,
        kwargsrepr=repr(shown),
        sent_at=step.due,
        **headers,
    )


def sent_at(message: bytes) -> float | None:
    """When a step's message was sent. None for any other message."""
    found = b'"sent_at"' in message and json.loads(message)["headers"].get("sent_at")
    return float(found) if found else None


def new_task_id(step: Step) -> str:
    return task_prefix(step.root) + nonce()


def task_prefix(root: int) -> str:
    """What the ids of a tree's tasks begin with. Unlike a run's id, it is never another tenant's too."""
    return f"aw-{root}-"


def root_of_task(task_id: str) -> int | None:
    """The ledger's key of the top-level run that a step's task belongs to. None for any other task."""
    prefix, _, rest = task_id.partition("-")
    key = rest.partition("-")[0]
    return int(key) if prefix == "aw" and key.isdecimal() else None


def read_result(redis: Any, store: ResultStore, task_id: str) -> dict[str, Any] | None:
    """What the Redis result backend has stored for a task, if anything."""
    text = redis.get(store.task_prefix + task_id)
    return dict(json.loads(text)) if text else None


def store_failure(redis: Any, store: ResultStore, task_id: str, group: str | None, error: Exception) -> None:
    """Stores the failure as the Redis result backend would, and publishes it to callers who wait in `.get()`."""
    result: dict[str, Any] = {"status": FAILURE, "result": exception_json(error), "traceback": None, "children": []}
    about = {"task_id": task_id, "group_id": group, "date_done": datetime.now(UTC).isoformat()}
    key, text = store.task_prefix + task_id, json.dumps(result | about)
    redis.pipeline().set(key, text, ex=store.expires or None).publish(key, text).execute()


def exception_json(error: Exception) -> dict[str, Any]:
    return {"exc_type": type(error).__name__, "exc_message": error.args, "exc_module": type(error).__module__}


def chord_parts_key(store: ResultStore, group: str) -> str:
    return f"{store.group_prefix}{group}{CHORD_PARTS_SUFFIX}"


def chord_part(task_id: str, state: str, result: Any) -> list[Any]:
    """A chord's copy of one task's result, before it is serialized."""
    return [1, task_id, state, result]


def task_of_chord_part(part: list[Any]) -> str:
    return str(part[1])


def read_chord_parts(redis: Any, key: str | bytes) -> list[bytes]:
    """The serialized parts. Celery uses a sorted set, or a list if the app has set `result_chord_ordered` to False."""
    return list(redis.lrange(key, 0, -1) if redis.type(key) == b"list" else redis.zrange(key, 0, -1))


def replace_chord_part(redis: Any, key: str | bytes, old: bytes, new: str | bytes) -> None:
    redis.eval(_REPLACE_PART, 1, key, old, new)
