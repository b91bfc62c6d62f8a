"""Lookups that a worker does for a client, in stores that only workers can reach.

Those are an agent's own storage and memory db, and the result backend of the user's Celery app.
"""

from __future__ import annotations

import hashlib
import time
from typing import Literal

from pydantic import Field

from agent_core import SessionSummary, UserMemory
from agent_core.support.ids import new_id
from agent_core.values.failure import Failure
from agent_core.values.shape import Shape
from agent_workers.errors import Unavailable
from agent_workers.ledger.leftovers import Task
from agent_workers.ledger.planning import HIGH
from agent_workers.transport.broker import Broker
from agent_workers.transport.celery_formats import list_name, task_message

LOOKUP_TASK = "agent_workers.recall"
TIMEOUT_SECONDS = 10


class Lookup(Shape):
    id: str = Field(default_factory=new_id)
    about: Literal["summary", "memories", "erasing"]
    agent: str
    tenant: str
    user_id: str | None = None
    session_id: str | None = None
    tasks: dict[str, Task] | None = None
    """For "erasing": the Celery tasks whose results are to be deleted."""

    @property
    def result_key(self) -> str:
        """The Redis key where the worker leaves the result. As a Celery task's result, it would show in Flower."""
        return f"aw:answer:{self.id}"


class LookupResult(Shape):
    has_agent: bool = True
    summary: SessionSummary | None = None
    memories: list[UserMemory] = []
    failure: Failure | None = None


def results_index_key(tenant: str, about: str, subject: str | None) -> str:
    """The key of a Redis set that lists the keys of lookup results about one session or user.

    Deleting that session or user goes through the set, to remove results that no client has read.
    """
    return f"aw:answers:{hashlib.sha256(repr((tenant, about, subject)).encode()).hexdigest()}"


def ask(broker: Broker, queue: str, lookup: Lookup) -> LookupResult:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with broker.translating_outages():
        while result := _ask_once(broker, queue, lookup, deadline):
            if result.failure:
                raise result.failure.exception()
            if result.has_agent:  # otherwise ask again: another worker of the queue may have it
                return result
    waited = f"on queue {queue!r} within {TIMEOUT_SECONDS:g} s"
    if lookup.about == "erasing":
        raise Unavailable(f"Only workers can reach the Celery app's result backend, and none answered {waited}.")
    raise Unavailable(
        f"Agent {lookup.agent!r} keeps its {lookup.about} in a store of its own, "
        f"and no worker with that agent answered {waited}."
    )


def _ask_once(broker: Broker, queue: str, lookup: Lookup, deadline: float) -> LookupResult | None:
    """Sends the lookup to a worker, and returns its result, or None at the deadline.

    It polls, since a blocking read would hold one of the few connections that submits need.
    """
    shown = {"shadow": f"{lookup.agent}.recall", "kwargsrepr": "{}"}
    message = task_message(LOOKUP_TASK, new_id(), [lookup.to_dict()], queue, HIGH, **shown)
    broker.redis.lpush(key := list_name(broker.lists, queue, HIGH), message)
    pause = 0.005
    while time.monotonic() < deadline:
        time.sleep(pause := min(pause * 1.5, 0.1))
        if text := broker.redis.getdel(lookup.result_key):
            return LookupResult.model_validate_json(text)
    broker.redis.lrem(key, 1, message)
    return None
