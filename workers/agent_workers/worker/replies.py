"""Finishes a submit task once its run has ended or paused, as Celery would have if the task had waited."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from celery import Celery, states
from celery.app.task import Context
from celery.backends.base import DisabledBackend
from celery.exceptions import TaskRevokedError
from kombu.utils import json

from agent_workers.ledger import errands, reads
from agent_workers.views import RunResult
from agent_workers.worker.errands import Errand
from agent_workers.worker.requests import SUBMIT_TASK

if TYPE_CHECKING:
    from agent_workers.worker.node import Node
    from agent_workers.worker.process import Process

_IDS = ("id", "root_id", "parent_id", "group", "group_index", "reply_to", "correlation_id")
_CANVAS = ("chain", "chord", "callbacks", "errbacks")
_UNSHOWN = {"argsrepr": "(<a run's response>, ...)"}
"""For the tasks that are given a response, since Flower shows their arguments."""


def pack(request: Context) -> str:
    """What finishing the task takes. Kombu's JSON keeps the dates and ids that signatures may hold."""
    kept = {name: request.get(name) for name in (*_IDS, *_CANVAS, "ignore_result")}
    packed: str = json.dumps(kept | {"task": SUBMIT_TASK, "delivery_info": {}, "accepted_at": time.time()})
    return packed


def reply(process: Process, errand: Errand) -> None:
    """A task has one result, so only the first ending or pause that finds it waiting counts."""
    run = errand.run
    waiting = {task_id: packed for task_id, packed in errands.waiting_tasks(run).items() if task_id in errand.to}
    if not waiting or run.closing_entry != errand.about["entry"]:  # if the run has gone on, it will send another
        return
    result = reads.result(process.ledger, run)
    for task_id, packed in waiting.items():
        _finish(process.node, Context(json.loads(packed)), result)
        process.patiently(errands.note_reply, process.ledger, run, task_id)


def _finish(node: Node, request: Context, result: RunResult) -> None:
    app, backend = node.app, node.app.backend
    stores = not (request.ignore_result or isinstance(backend, DisabledBackend))
    before = backend.get_state(request.id) if stores else states.PENDING
    if before == states.REVOKED:
        error = TaskRevokedError("revoked")
        backend.mark_as_failure(request.id, error, request=request, call_errbacks=False, state=states.REVOKED)
        event, fields = "task-revoked", dict[str, Any](terminated=False, signum=None, expired=False)
    elif result.failure:
        error = result.failure.exception()
        backend.mark_as_failure(request.id, error, request=request, store_result=stores)
        event, fields = "task-failed", {"exception": type(error).__name__, "traceback": None}
    else:
        response = result.response.to_dict()
        if before != states.SUCCESS:  # else an earlier try got this far
            _send_onward(app, request, response)
        backend.mark_as_done(request.id, response, request, store_result=stores)
        runtime = max(0, time.time() - request.accepted_at)
        event, fields = "task-succeeded", {"result": result.response.status.value, "runtime": runtime}
    with app.events.default_dispatcher(hostname=node.hostname) as dispatcher:
        dispatcher.send(event, uuid=request.id, **fields)


def _send_onward(app: Celery, request: Context, response: dict[str, Any]) -> None:
    """The result backend sees to chords and errbacks, but leaves callbacks and chains to the worker."""
    options = {"parent_id": request.id, "root_id": request.root_id or request.id, **_UNSHOWN}
    for callback in request.callbacks or ():
        app.signature(callback).apply_async((response,), **options)
    if request.chain:
        *later, following = request.chain
        app.signature(following).apply_async((response,), chain=later, **options)
    if request.chord:
        request.chord["options"] |= _UNSHOWN
