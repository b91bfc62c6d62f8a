"""The tasks through which Celery producers send signals, and through which a user's task reports its end."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from agent_core.errors import Conflict, UnknownRun
from agent_core.values.options import check_name
from agent_workers.client.request import signal_value
from agent_workers.ledger import reads, signals
from agent_workers.ledger.rows import Outbox
from agent_workers.worker.process import Process


def signal(process: Process, args: list[Any], options: dict[str, Any]) -> None:
    """If `key` is a keyword, a positional argument is the result of the previous task in a chain, and is the value."""
    tenant = options.pop("tenant", "")
    key = options.pop("key") if "key" in options else args.pop(0) if args else None
    values = [*args, *([options.pop("value")] if "value" in options else [])]
    if key is None or options or len(values) > 1:
        raise TypeError('signal takes a key and one value, as in kwargs={"key": "paid:17", "value": 40}, and a tenant.')
    _send(process, tenant, key, signal_value(key, next(iter(values), None), process.settings))


def task_ended(process: Process, args: list[Any], key: str, tenant: str, run_id: str) -> None:
    """Signals a `celery_tool` that its task has ended. Celery passes on the task's result, and nothing if it failed."""
    try:
        value = signal_value(key, {"result": args[0]} if args else {}, process.settings)
    except (TypeError, ValueError) as error:
        value = {"problem": f"The task ran, but its result was dropped. {error}"}
    with suppress(Conflict, UnknownRun):  # the task ran twice and its first end counts, or the run has been deleted
        _send(process, tenant, key, value, process.retry_on_outage(reads.run, process.ledger, tenant, run_id).id)


def _send(process: Process, tenant: str, key: str, value: Any, run: int | None = None) -> None:
    if tenant != "":
        check_name("tenant", tenant)
    process.retry_on_outage(signals.send, process.ledger, tenant, key, value, outbox := Outbox(), run)
    process.publisher.publish(outbox)
