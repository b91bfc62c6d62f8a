"""The task that lets any Celery producer start a run. It returns at once, and `replies.py` stores its result later."""

from __future__ import annotations

import json
from typing import Any

from celery.app.task import Context

from agent_core.errors import Conflict
from agent_core.values.options import is_name
from agent_core.values.response import RunStatus
from agent_workers.celery_app import replies
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import RunRequest
from agent_workers.client.shared import Connections
from agent_workers.ledger import notifications
from agent_workers.ledger.notifications import REPLY
from agent_workers.ledger.rows import Outbox
from agent_workers.worker.process import Process


def submit(process: Process, task: Context, args: list[Any], options: dict[str, Any]) -> None:
    """Submits the task's run to the ledger. Calling it again for the same task changes nothing."""
    agent, message = _agent_and_message(args, options)
    tenant = options.pop("tenant", "")
    if tenant != "" and not _is_valid_id(tenant):
        raise ValueError("tenant must be text of at most 255 characters.")
    if options.pop("run_id", task.id) != task.id or not _is_valid_id(task.id):
        raise ValueError("The task's id is the run's id. Choose it with task_id: text of at most 255 characters.")
    if (until := options.pop("until", "pause")) not in ("pause", "end"):
        raise ValueError('until must be "pause" or "end".')
    request, packed = RunRequest.of(message, options), replies.pack(task, waits_for_end=until == "end")
    backend = DirectBackend(process.settings, tenant, Connections(process.settings, process.ledger, process.broker))

    def accept() -> None:
        checked = backend.check(agent, request, run_id=task.id)
        limits = backend.shared.profile(agent).limits or process.settings
        limits.check_total("What follows the task in its chain, chord and callbacks", len(packed))
        checked.notifications[REPLY], checked.needs_new_workers = {task.id: packed}, until == "end"
        run_id = backend.accept([checked], parent_task=task.id)[0].run_id
        if run_id != task.id:  # its idempotency key led to an earlier run, or it steered one
            notifications.await_reply(process.ledger, tenant, run_id, task.id, packed, outbox := Outbox())
            process.publisher.publish(outbox, task.id)

    process.retry_on_outage(accept)


def _is_valid_id(name: object) -> bool:
    return isinstance(name, str) and len(name) <= 255 and is_name(name)


def _agent_and_message(args: list[Any], options: dict[str, Any]) -> tuple[str, Any]:
    """Pops the agent's name and the message from a submit's arguments.

    If `agent` is a keyword, a positional argument is the result of the previous task in a chain.
    """
    agent = options.pop("agent") if "agent" in options else args.pop(0) if args else None
    if not isinstance(agent, str) or len(args) > 1:
        raise TypeError('submit needs an agent\'s name, as in kwargs={"agent": "support", "message": "Hi"}.')
    message = options.pop("message", None)
    if not args or args[0] is None:
        return agent, message
    if message is not None and not isinstance(message, str):
        raise TypeError("Only a message of text can lead the result of the task before. Use .si() to leave that out.")
    previous = _text_of(args[0])
    return agent, previous if message is None else f"{message}\n\n{previous}"


def _text_of(result: Any) -> str:
    """The previous task's result as text. For a run's response, or a chord's list of them, that is their content."""
    if isinstance(result, list) and result and all(map(_is_response, result)):
        return "\n\n".join(map(_text_of, result))
    if _is_response(result):
        if result["status"] != RunStatus.completed:
            raise Conflict(f"Run {result['run_id']} is {result['status']}, so it has no answer to hand on.")
        result = result.get("content", "")
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)


def _is_response(result: Any) -> bool:
    return isinstance(result, dict) and {"run_id", "status", "content_type"} <= result.keys()
