"""Revoking one of a run's tasks, in Flower or in code, cancels the run."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

from celery.worker import state
from celery.worker.control import Panel
from kombu.utils.functional import maybe_list

from agent_workers.celery_app.requests import SUBMIT_TASK, SubmitRequest
from agent_workers.client.request import is_name
from agent_workers.errors import Unavailable
from agent_workers.ledger import control, notifications
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox
from agent_workers.transport.broker import root_of_task

if TYPE_CHECKING:
    from agent_workers.celery_app.node import Node

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.2


class Revocations:
    """Commands arrive on the main process's consuming loop, so it has a thread and a ledger of its own."""

    def __init__(self, node: Node) -> None:
        self._node, self._ledger = node, Ledger(node.settings.database)
        self._thread = ThreadPoolExecutor(1, "agent-workers-revocations")

    def note(self, task_ids: list[str]) -> None:
        self._thread.submit(self._cancel_patiently, task_ids)

    def close(self) -> None:
        self._thread.shutdown()
        self._ledger.close()

    def _cancel_patiently(self, task_ids: list[str]) -> None:
        while True:
            try:
                if not any(isinstance(state.requests.get(task_id), SubmitRequest) for task_id in task_ids):
                    return self._cancel(task_ids)  # else its run may be just about to exist
            except Unavailable:
                pass
            except Exception:
                return log.exception("The runs of revoked tasks couldn't be cancelled")
            if self._node.drain.has_begun:
                return None
            time.sleep(_PAUSE_SECONDS)

    def _cancel(self, task_ids: list[str]) -> None:
        outbox = Outbox()
        of_steps = {root for task_id in task_ids if (root := root_of_task(task_id)) is not None}
        for root in of_steps | notifications.runs_started_by(self._ledger, task_ids):
            control.cancel(self._ledger, root, "One of the run's tasks was revoked.", outbox)
        with closing(self._node.new_broker()) as broker:
            broker.tell(outbox)


@cache
def listen() -> None:
    """The signal `task_revoked` misses tasks that are running or done. The commands themselves see every case."""
    for name in ("revoke", "terminate"):
        Panel.data[name] = _noting(Panel.data[name])


def _noting(command: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(command)
    def noted(panel: Any, task_id: Any, **options: Any) -> Any:
        try:
            return command(panel, task_id=task_id, **options)
        finally:
            if ours := panel.app.tasks.get(SUBMIT_TASK):
                ours.node.revocations.note(list(filter(is_name, map(str, maybe_list(task_id) or ()))))

    return noted
