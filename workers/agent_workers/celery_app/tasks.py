"""The Celery tasks. A step's message holds only the step's id, so it may safely be lost, late or duplicated."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from celery.exceptions import Ignore, Reject, Retry

from agent_core.errors import AgentError
from agent_workers.celery_app import django_connections, lookups, submits
from agent_workers.celery_app.node import Node
from agent_workers.celery_app.requests import SUBMIT_TASK, RedactedRequest, SubmitRequest
from agent_workers.client.lookups import LOOKUP_TASK, Lookup
from agent_workers.errors import Unavailable
from agent_workers.ledger.rows import StepStatus
from agent_workers.transport.celery_formats import RUN_TASK, TOOL_TASK

_STOPPING = "The database is away, and this worker is stopping"
_EVERY_TASK = {
    "bind": True,
    "shared": False,
    "typing": False,
    # Set on each task, so that the settings of a user's app can't change them.
    "serializer": "json",
    "acks_late": True,
    "acks_on_failure_or_timeout": True,
    "rate_limit": 0,
    "track_started": False,
    "store_errors_even_if_ignored": False,
}


class StepFailed(Exception):
    """Shows a failed step in Flower. The cause stays in the ledger, since it may quote a prompt."""


def add_tasks(node: Node) -> None:
    # Celery sets these as attributes of each task. `requests.py` and `revocations.py` can't import `Node`, so they use
    # the last three instead.
    attributes = {"node": node, "drain": node.drain, "has_agent": node.has_agent, "cancel_runs_of": node.cancel_runs_of}

    def add(name: str, body: Callable[..., None], **options: Any) -> None:
        usual = {"name": name, "Request": RedactedRequest, "ignore_result": True}
        node.app.task(**_EVERY_TASK | attributes | usual | options)(body)

    add(RUN_TASK, _run_step, throws=(StepFailed,))
    add(TOOL_TASK, _run_step, throws=(StepFailed,))
    add(LOOKUP_TASK, _lookup)
    # Until its run is in the ledger, a submit exists only as a message, so it is requeued if its worker dies.
    submit_options = {"reject_on_worker_lost": True, "ignore_result": False}
    add(SUBMIT_TASK, _submit, Request=SubmitRequest, throws=(AgentError, TypeError, ValueError), **submit_options)


def _run_step(task: Any, step_id: str) -> None:
    try:
        statuses = task.node.process.run_step(step_id, task.request.id)
    except Unavailable:
        raise Retry(_STOPPING, when=0) from None
    django_connections.close_after_async_tools()
    if StepStatus.retried in statuses:
        raise Retry("The ledger holds the next attempt", when=0)  # only for Flower: nothing is requeued
    if StepStatus.failed in statuses:
        raise StepFailed("For the cause, run: agent-workers runs show RUN_ID")


def _submit(*args: Any, **kwargs: Any) -> None:
    task, *given = args  # a parameter named `task` could clash with a producer's keyword
    if task.request.called_directly or task.request.is_eager:
        raise TypeError("A submit can't run eagerly. In tests, use agent_workers.testing.embedded.")
    try:
        submits.submit(task.node.process, task.request, given, kwargs)
    except Unavailable:
        raise Reject(_STOPPING, requeue=True) from None
    raise Ignore  # no result yet, and nothing that follows the task may start


def _lookup(task: Any, question: dict[str, Any]) -> None:
    lookup = Lookup.from_dict(question)
    if lookup.about == "erasing":
        lookups.erase_results(task.node.app, task.node.process.broker, lookup)
    else:
        lookups.serve(task.node.process, lookup)
