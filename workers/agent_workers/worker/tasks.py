"""The Celery tasks. Each message names a step and nothing else, so it may be lost, late or doubled."""

from __future__ import annotations

from typing import Any

from celery.exceptions import Retry

from agent_workers.broker import RUN_TASK, TOOL_TASK
from agent_workers.ledger.rows import StepStatus
from agent_workers.worker.node import Node


class StepFailed(Exception):
    """Shows a failed step in Flower. The cause stays in the ledger, since it may quote a prompt."""


def add_step_tasks(node: Node) -> None:
    def run_step(task: Any, step_id: str) -> None:
        statuses = node.process.run_step(step_id, task.request.id)
        if StepStatus.retried in statuses:
            raise Retry("The ledger holds the next attempt", when=0)  # only shown: nothing is requeued
        if StepStatus.failed in statuses:
            raise StepFailed("For the cause, run: agent-workers runs show RUN_ID")

    options = {"bind": True, "shared": False, "lazy": False, "typing": False, "throws": (StepFailed,)}
    # Stated here so that they hold in a user's app too. Deadlines are the ledger's, not Celery's.
    options |= {"acks_late": True, "ignore_result": True, "store_errors_even_if_ignored": False, "track_started": False}
    for name in (RUN_TASK, TOOL_TASK):
        node.app.task(name=name, **options)(run_step)
