"""Revoking one of a run's tasks, in Flower or in code, cancels the run."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from celery import Celery

from agent_core.values.options import is_name
from agent_workers.celery_app import internals
from agent_workers.celery_app.requests import SUBMIT_TASK, is_submit_in_progress
from agent_workers.errors import Unavailable
from agent_workers.ledger import control, notifications
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox
from agent_workers.transport.broker import Broker
from agent_workers.transport.celery_formats import root_of_task
from agent_workers.transport.drafts import Drafts
from agent_workers.worker.drain import Drain

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.2


class Revocations:
    """Cancels runs in a thread and on a connection of its own, since commands arrive on the consumer's loop."""

    def __init__(self, ledger: Ledger, new_broker: Callable[[], Broker], drain: Drain) -> None:
        self._ledger, self._new_broker, self._drain = ledger, new_broker, drain
        self._thread = ThreadPoolExecutor(1, "agent-workers-revocations")

    def cancel_later(self, task_ids: list[str]) -> None:
        self._thread.submit(self._cancel_with_retries, task_ids)

    def close(self) -> None:
        self._thread.shutdown()
        self._ledger.close()

    def _cancel_with_retries(self, task_ids: list[str]) -> None:
        while True:
            try:
                # Wait while a submit is in progress, since it may not have created its run yet.
                if not any(map(is_submit_in_progress, task_ids)):
                    return self._cancel(task_ids)
            except Unavailable:
                pass
            except Exception:
                return log.exception("The runs of revoked tasks couldn't be cancelled")
            if self._drain.has_begun:
                return None
            time.sleep(_PAUSE_SECONDS)

    def _cancel(self, task_ids: list[str]) -> None:
        outbox = Outbox()
        of_steps = {root for task_id in task_ids if (root := root_of_task(task_id)) is not None}
        for root in of_steps | notifications.runs_started_by(self._ledger, task_ids):
            control.cancel(self._ledger, root, "One of the run's tasks was revoked.", outbox)
        with closing(self._new_broker()) as broker:
            broker.publish(outbox)
            Drafts.keep(self._ledger, broker, outbox.cut_off)


def listen() -> None:
    """From now on, revoking a task cancels its run in every app of this process that has our tasks."""
    internals.after_revoke_commands(_on_revoke)


def _on_revoke(app: Celery, task_ids: list[str]) -> None:
    if task := app.tasks.get(SUBMIT_TASK):
        task.cancel_runs_of(list(filter(is_name, task_ids)))
