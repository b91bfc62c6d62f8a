"""`celery_tool`: an existing Celery task as a tool. A step sends the task, and its end comes back as a signal."""

from __future__ import annotations

import inspect
from datetime import timedelta
from typing import Any, Unpack

from celery import Task, signature
from celery.backends.base import DisabledBackend
from kombu.utils import json
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agent_core.perform.scope import Scope
from agent_core.support.ids import derived_id
from agent_core.tools.context import NEEDS_WORKERS, ToolContext, retries_so_far
from agent_core.tools.function import Function, tool
from agent_core.tools.options import OptionsButTimeout
from agent_core.values.failure import describe
from agent_core.values.waits import seconds_in
from agent_workers.celery_app.requests import TASK_ENDED

_CELERYS_FALLBACK_APP = "default"


class TaskFailed(Exception):
    """The tool's Celery task failed."""


def celery_tool(task: Task, timeout: float | timedelta = 3600, **options: Unpack[OptionsButTimeout]) -> Function:
    """Makes a tool of a task whose app shares the workers' broker. The other options are those of `tool`."""
    if not isinstance(task, Task):
        raise TypeError(f"celery_tool takes a Celery task, not {type(task).__name__}.")
    seconds = seconds_in("timeout", timeout)
    # A `shared_task` means another app in each thread. Keep the one that it means now, unless the user has none yet.
    if task.app.main != _CELERYS_FALLBACK_APP:
        task = task.app.tasks.get(task.name, task)

    def call(_context: ToolContext, _scope: Scope, **arguments: Any) -> Any:
        if not _scope.host.has_signals:  # checked first, so that a task isn't sent whose result nobody can get
            raise RuntimeError(NEEDS_WORKERS)
        task_id = derived_id(_context.idempotency_key, str(retries_so_far(_context)))  # a retry sends a new task
        key = f"task:{task_id}"
        reply_to = {"key": key, "tenant": _context.tenant, "run_id": _context.root_run_id}
        _context.step(f"send {task_id}", _send, task, task_id, arguments, reply_to, _scope.agent.queue)
        try:
            ending = _context.wait_for(key, seconds)
        except TimeoutError:
            raise TimeoutError(f"Task {task.name} didn't end within {seconds:g} s. It may still take effect.") from None
        if "result" not in ending:
            raise TaskFailed(ending.get("problem") or _why_it_failed(task, task_id))
        return ending["result"]

    _describe_as(call, task)
    named: dict[str, Any] = {"name": task.__name__, **options}
    return tool(call, **named)


def _describe_as(call: Any, task: Task) -> None:
    """Gives `call` the task's docstring and parameters, and the two of ours that the model doesn't see."""
    kind = inspect.Parameter.KEYWORD_ONLY
    theirs = inspect.signature(task.run).parameters.values()
    if unfit := [each.name for each in theirs if each.name == "agent" or each.kind is each.POSITIONAL_ONLY]:
        raise TypeError(
            f"Task {task.name} can't be a tool, since a model can't set its parameter {unfit[0]!r}, "
            "which is positional-only or named 'agent'. Call it from a task with other parameters."
        )
    named = [each.replace(kind=kind) for each in theirs if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    ours = [
        inspect.Parameter("_context", kind, annotation=ToolContext),
        inspect.Parameter("_scope", kind, annotation=Scope),
    ]
    call.__signature__ = inspect.Signature([*ours, *named, *(each for each in theirs if each.kind is each.VAR_KEYWORD)])
    call.__wrapped__, call.__doc__, call.__module__ = task.run, task.run.__doc__ or task.__doc__, task.__module__


def _send(task: Task, task_id: str, arguments: dict[str, Any], reply_to: dict[str, str], queue: str) -> None:
    """Celery gives a `link` the task's result. The `link_error` is immutable, so it gets no argument.

    A worker sends an errback as a message if it lacks the task, or if that is bound, as ours is under `install`.
    """
    about = {"kwargs": reply_to, "app": task.app}
    options = {"queue": queue, "serializer": "json", "argsrepr": "()", "ignore_result": True}
    task.apply_async(
        kwargs=json.loads(json.dumps(arguments, cls=_Encoder)),
        task_id=task_id,
        add_to_parent=False,  # or our step would hold the result, and its subscription in Redis
        link=signature(TASK_ENDED, options=dict(options), **about),
        link_error=signature(TASK_ENDED, options=dict(options), immutable=True, **about),
    )


class _Encoder(json.JSONEncoder):
    """Keeps the types that Celery's JSON carries, such as dates and UUIDs. The others become plain JSON."""

    def default(self, value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(by_alias=True)
        try:
            return super().default(value)  # type: ignore[no-untyped-call]
        except TypeError:
            return to_jsonable_python(value)


def _why_it_failed(task: Task, task_id: str) -> str:
    """Celery tells another app's task only that this one failed, so the cause comes from the result backend."""
    error = None if isinstance(task.backend, DisabledBackend) else task.backend.get_task_meta(task_id)["result"]
    if isinstance(error, BaseException):
        return describe(error)
    return f"Task {task.name} failed. Its app stores no error, so see its worker's log for {task_id}."
