"""Asks a worker about what only a worker can reach: an agent's own stores, and an app's own result backend."""

from __future__ import annotations

import hashlib
import time
from typing import Literal

import redis
from pydantic import Field

from agent_core import SessionSummary, UserMemory
from agent_core.support.ids import new_id
from agent_core.values.failure import Failure
from agent_core.values.shape import Shape
from agent_workers.errors import Unavailable
from agent_workers.ledger.leftovers import Task
from agent_workers.ledger.planning import HIGH
from agent_workers.transport.broker import Broker, task_message

RECALL_TASK = "agent_workers.recall"
PATIENCE_SECONDS = 10


class Lookup(Shape):
    id: str = Field(default_factory=new_id)
    about: Literal["summary", "memories", "erasing"]
    agent: str
    tenant: str
    user_id: str | None = None
    session_id: str | None = None
    tasks: dict[str, Task] | None = None
    """For "erasing": those whose results are to go, from a result backend that only workers can reach."""

    @property
    def answer_key(self) -> str:
        """In Redis. As the task's result, the answer would show in Flower."""
        return f"aw:answer:{self.id}"


class LookupResult(Shape):
    has_agent: bool = True
    summary: SessionSummary | None = None
    memories: list[UserMemory] = []
    failure: Failure | None = None


def answers_key(tenant: str, about: str, subject: str | None) -> str:
    """Of the set of answers about one session or user. An answer that came too late waits unread for a while."""
    return f"aw:answers:{hashlib.sha256(repr((tenant, about, subject)).encode()).hexdigest()}"


def ask(broker: Broker, queue: str, question: Lookup) -> LookupResult:
    deadline = time.monotonic() + PATIENCE_SECONDS
    try:
        while answer := _ask_once(broker, queue, question, deadline):
            if answer.failure:
                raise answer.failure.exception()
            if answer.has_agent:  # else another worker of the queue may
                return answer
    except redis.RedisError as error:
        raise Unavailable(f"Redis at {broker.address} can't be used: {error}") from error
    waited = f"on queue {queue!r} within {PATIENCE_SECONDS:g} s"
    if question.about == "erasing":
        raise Unavailable(f"Only workers can reach the Celery app's result backend, and none answered {waited}.")
    raise Unavailable(
        f"Agent {question.agent!r} keeps its {question.about} in a store of its own, "
        f"and no worker with that agent answered {waited}."
    )


def _ask_once(broker: Broker, queue: str, question: Lookup, deadline: float) -> LookupResult | None:
    """It polls, since a blocking read would hold one of the few connections that submits need."""
    shown = {"shadow": f"{question.agent}.recall", "kwargsrepr": "{}"}
    message = task_message(RECALL_TASK, new_id(), [question.to_dict()], queue, HIGH, **shown)
    broker.redis.lpush(line := broker.lists.of(queue, HIGH), message)
    pause = 0.005
    while time.monotonic() < deadline:
        time.sleep(pause := min(pause * 1.5, 0.1))
        if text := broker.redis.getdel(question.answer_key):
            return LookupResult.model_validate_json(text)
    broker.redis.lrem(line, 1, message)
    return None
