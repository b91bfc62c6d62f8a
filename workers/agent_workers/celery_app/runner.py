"""Celery's worker, as the `TaskRunner` that a worker process runs in."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn, TypeVar

from celery.concurrency.solo import TaskPool as Solo

from agent_workers.celery_app import internals
from agent_workers.celery_app.relay import Relay

log = logging.getLogger(__name__)

T = TypeVar("T")

_LAST_POP_SECONDS = 3
"""How long to wait for the consumer to stop. After a very short drain, it could pop the messages that we put back."""


class CeleryRunner:
    def __init__(self, relay: Relay, *, owns_process: bool) -> None:
        self._relay, self.owns_process = relay, owns_process
        self.worker: Any = None
        """Celery's worker, if it runs tasks in its own process. None on prefork, where the parent has the messages."""

    @property
    def is_pool_child(self) -> bool:
        return self.worker is None

    def in_current_task(self, work: Callable[[], T]) -> Callable[[], T]:
        return internals.in_current_task(work)

    def delay_shutdown(self) -> AbstractContextManager[object]:
        # Only our own app has our `Consumer`, and so this lock.
        return self.worker.consumer.shutdown_lock if self.worker and self.owns_process else nullcontext()

    def exit(self, *, failed: bool) -> NoReturn:
        if self.worker:
            self._requeue_messages()
        os._exit(1 if failed else (self.worker and self.worker.exitcode) or 0)

    def _requeue_messages(self) -> None:
        """Sends the last events, and puts unacknowledged messages back.

        Otherwise a submit would be redelivered only after the visibility timeout.
        """
        consumer = self.worker.consumer
        if not isinstance(self.worker.pool, Solo):  # solo runs the step in the consumer's thread, so nothing is popped
            consumer.stopped.wait(_LAST_POP_SECONDS)
        try:
            self._relay.finish(consumer)
            for request in self._relay.requests:
                if request.has_parts and not request.acknowledged:  # a second delivery would mar the first part's page
                    request.message.ack()
            internals.requeue_unacknowledged(consumer.task_consumer)
        except Exception as error:
            log.warning("Unfinished tasks couldn't be put back on their queues: %s", error)
