"""Finishes a submit task once its run has ended or paused, as Celery would have if the task had waited."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from celery import Celery, states
from celery.app.task import Context
from celery.backends.base import DisabledBackend
from celery.exceptions import TaskRevokedError
from kombu.utils import json

from agent_core.values.response import RunStatus
from agent_workers.celery_app.requests import SUBMIT_TASK
from agent_workers.celery_app.results import BackendResults
from agent_workers.ledger import notifications, reads
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.directory import ResultStore
from agent_workers.ledger.leftovers import Task
from agent_workers.ledger.rows import EntryId, Outbox
from agent_workers.transport.results import deleted
from agent_workers.views import RunResult
from agent_workers.worker.notifications import Notification
from agent_workers.worker.outages import RetryOnOutage
from agent_workers.worker.publisher import Publisher

_IDS = ("id", "root_id", "parent_id", "group", "group_index", "reply_to", "correlation_id")
_CANVAS = ("chain", "chord", "callbacks", "errbacks")
_HIDE_ARGUMENTS = {"argsrepr": "(<a run's response>, ...)"}
"""Options for the tasks that receive a run's response. Without them, Flower would show it among their arguments."""


def pack(request: Context, *, waits_for_end: bool = False) -> str:
    """Serializes what is needed to finish the task later. Kombu's JSON keeps the dates and UUIDs in signatures."""
    kept = {name: request.get(name) for name in (*_IDS, *_CANVAS, "ignore_result")}
    kept |= {"waits_for_end": True} if waits_for_end else {}
    packed: str = json.dumps(kept | {"task": SUBMIT_TASK, "delivery_info": {}, "accepted_at": time.time()})
    return packed


@dataclass(frozen=True, kw_only=True)
class Replies:
    app: Celery
    hostname: str
    results: ResultStore
    ledger: Ledger
    retry_on_outage: RetryOnOutage
    publisher: Publisher

    def send(self, notification: Notification) -> None:
        """Finishes the tasks that wait for the run. A task has one result, so only the first ending or pause counts."""
        run, ledger, retry = notification.run, self.ledger, self.retry_on_outage
        waiting = notifications.waiting_tasks(run)
        requests = {task_id: json.loads(packed) for task_id, packed in waiting.items() if task_id in notification.to}
        if run.status == RunStatus.paused:
            requests = {task_id: request for task_id, request in requests.items() if "waits_for_end" not in request}
        entry: int = notification.about["entry"]
        if not requests or run.closing_entry != entry:  # a run that has continued will send another notification
            return
        tasks = {task_id: Task.of(request, self.results) for task_id, request in requests.items()}
        ending, result = None, None
        if retry(notifications.begin_reply, ledger, run, tasks):
            time_of_ending = notification.about.get("time") or notifications.time_of(ledger, run, entry)
            ending, result = EntryId(entry, time_of_ending), reads.result(ledger, run)
        for task_id, task in tasks.items():
            try:
                _finish(self, Context(requests[task_id]), result)
            except Exception:
                # If the run has been deleted, this reply won't be retried, so what it has stored must be erased now.
                if not retry(notifications.begin_reply, ledger, run, {}):
                    BackendResults(self.app).erase({task_id: task})
                raise
            kept = retry(notifications.end_reply, ledger, run, task_id, task, ending, outbox := Outbox())
            self.publisher.publish(outbox)
            if result and not kept:  # the run was deleted meanwhile, perhaps before this result was there to erase
                BackendResults(self.app).erase({task_id: task})


def _finish(replies: Replies, request: Context, result: RunResult | None) -> None:
    """Stores the task's result, starts the tasks that follow it, and sends Flower its event.

    `result` is None if the run is being deleted.
    """
    app, backend = replies.app, replies.app.backend
    stores = not (request.ignore_result or isinstance(backend, DisabledBackend))
    before = backend.get_task_meta(request.id, cache=False) if stores else {"status": states.PENDING}
    if before["status"] == states.REVOKED:
        error: BaseException = TaskRevokedError("revoked")
        backend.mark_as_failure(request.id, error, request=request, call_errbacks=False, state=states.REVOKED)
        event, fields = "task-revoked", dict[str, Any](terminated=False, signum=None, expired=False)
    elif result is None or result.failure:
        error = result.failure.exception() if result and result.failure else deleted()
        _remove_stale_result(app, request, before, states.FAILURE, error)
        backend.mark_as_failure(request.id, error, request=request, store_result=stores)
        event, fields = "task-failed", {"exception": type(error).__name__, "traceback": None}
    else:
        response = result.response.to_dict()
        if before["status"] != states.SUCCESS:  # otherwise an earlier try has sent them
            _send_followers(app, request, response)
        _remove_stale_result(app, request, before, states.SUCCESS, response)
        backend.mark_as_done(request.id, response, request, store_result=stores)
        runtime = max(0, time.time() - request.accepted_at)
        event, fields = "task-succeeded", {"result": result.response.status.value, "runtime": runtime}
    with app.events.default_dispatcher(hostname=replies.hostname) as dispatcher:
        dispatcher.send(event, uuid=request.id, **fields)


def _remove_stale_result(app: Celery, request: Context, before: dict[str, Any], state: str, value: Any) -> None:
    """Removes a stored result that differs from `value`, and replaces the chord's copy of it.

    Such a result comes from an ending that a failover has lost. Celery itself would overwrite neither a success nor a
    chord's copy.
    """
    if before["status"] in states.READY_STATES and before["result"] != value:
        results = BackendResults(app)
        if request.group:
            results.replace_parts(request.group, {request.id}, state, value)
        results.forget(request.id)


def _send_followers(app: Celery, request: Context, response: dict[str, Any]) -> None:
    """Sends the task's callbacks and the rest of its chain. The result backend handles chords and errbacks itself."""
    options = {"parent_id": request.id, "root_id": request.root_id or request.id, **_HIDE_ARGUMENTS}
    for callback in request.callbacks or ():
        app.signature(callback).apply_async((response,), **options)
    if request.chain:
        *later, following = request.chain
        app.signature(following).apply_async((response,), chain=later, **options)
    if request.chord:
        request.chord["options"] |= _HIDE_ARGUMENTS
