"""The Celery tasks. A step's message holds only the step's id, so it may safely be lost, late or duplicated."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from celery.exceptions import Ignore, Reject, Retry

from agent_core.errors import AgentError
from agent_workers.celery_app import django_connections, lookups, signals, submits
from agent_workers.celery_app.node import Node
from agent_workers.celery_app.requests import (
    SIGNAL_TASK,
    SUBMIT_TASK,
    TASK_ENDED,
    ProducersRequest,
    RedactedRequest,
    StepRequest,
    SubmitRequest,
)
from agent_workers.client.lookups import LOOKUP_TASK, Lookup
from agent_workers.errors import Unavailable
from agent_workers.transport.celery_formats import RUN_TASK, TOOL_TASK
from agent_workers.worker.endings import NO_DATABASE, Ending
from agent_workers.worker.process import Process
from agent_workers.worker.scheduler import run_here
from agent_workers.worker.trail import Part, Trail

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


class FailedStep(Exception):
    """Shows a failed step in Celery's log. The cause stays in the ledger, since it may quote a prompt."""


def add_tasks(node: Node) -> None:
    # Celery sets these as attributes of each task. `requests.py` and `revocations.py` can't import `Node`, so they use
    # the node's parts instead.
    attributes = {"node": node, "drain": node.drain, "relay": node.relay}
    attributes |= {"has_agent": node.has_agent, "cancel_runs_of": node.cancel_runs_of}

    def add(name: str, body: Callable[..., None], **options: Any) -> None:
        usual = {"name": name, "Request": RedactedRequest, "ignore_result": True}
        node.app.task(**_EVERY_TASK | attributes | usual | options)(body)

    add(RUN_TASK, _run_step, Request=StepRequest, throws=(FailedStep,))
    add(TOOL_TASK, _run_step, Request=StepRequest, throws=(FailedStep,))
    add(LOOKUP_TASK, _lookup)
    # Until it is in the ledger, a submit or a signal exists only as a message, so it is requeued if its worker dies.
    sent = {"reject_on_worker_lost": True, "Request": ProducersRequest, "throws": (AgentError, TypeError, ValueError)}
    add(SUBMIT_TASK, _submit, **sent | {"Request": SubmitRequest, "ignore_result": False})
    add(SIGNAL_TASK, _signal, **sent | {"ignore_result": False})
    add(TASK_ENDED, _task_ended, **sent)


async def run_step(task: Any, task_id: str, ticket: Any, step_id: str) -> Part:
    """Flower hears of each part from the trail. Returns the last."""
    trail = Trail(task_id, partial(task.relay.send, ticket))
    try:
        await task.node.process.tasks.run(step_id, trail)
    except Unavailable:
        trail.end(NO_DATABASE)
    else:
        django_connections.close_after_async_tools()
    return trail.last


def _run_step(task: Any, step_id: str) -> None:
    """Runs the step in the task's own thread. The task ends like its last part, for Celery's log and signals."""
    last = run_here(run_step(task, task.request.id, task.request.get("ticket"), step_id))
    task.request.shadow = last.name or task.request.shadow
    match last.ending:
        case Ending("succeeded"):
            return
        case Ending("retried", reason):
            raise Retry(reason, when=0)  # nothing is requeued
        case Ending("failed", reason):
            raise FailedStep(reason)
    raise Ignore


def _submit(task: Any, /, *args: Any, **kwargs: Any) -> None:
    with _from_a_producer(task) as process:
        submits.submit(process, task.request, list(args), kwargs)
    raise Ignore  # no result yet, and nothing that follows the task may start


def _signal(task: Any, /, *args: Any, **kwargs: Any) -> None:
    with _from_a_producer(task) as process:
        signals.signal(process, list(args), kwargs)


def _task_ended(task: Any, /, *args: Any, key: str, tenant: str, run_id: str) -> None:
    with _from_a_producer(task) as process:
        signals.task_ended(process, list(args), key, tenant, run_id)


@contextmanager
def _from_a_producer(task: Any) -> Iterator[Process]:
    """Gives the worker's process to a task whose message is its only copy. An outage puts that message back."""
    if task.request.called_directly or task.request.is_eager:
        raise TypeError(f"{task.name} can't run eagerly. In tests, use agent_workers.testing.embedded.")
    task.request.args, task.request.kwargs = (), {}  # with `result_extended`, Celery would store them
    try:
        yield task.node.process
    except Unavailable:
        raise Reject(NO_DATABASE.reason, requeue=True) from None


def _lookup(task: Any, question: dict[str, Any]) -> None:
    lookup = Lookup.from_dict(question)
    if lookup.about == "erasing":
        lookups.erase_results(task.node.app, task.node.process.broker, lookup)
    else:
        lookups.serve(task.node.process, lookup)
