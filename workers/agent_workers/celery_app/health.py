"""Touches the health file every second while the worker consumes, so that a probe needs only the file's age.

A process can stay alive while its consumer is stalled. So the worker counts as healthy only while Redis keeps answering
its polls for work.
"""

from __future__ import annotations

import logging
import threading
import time
from pathlib import Path
from typing import Any

from celery import bootsteps
from celery.concurrency.prefork import TaskPool as Prefork

from agent_workers.celery_app import internals
from agent_workers.celery_app.node import Node

log = logging.getLogger(__name__)

_MAX_SILENCE_SECONDS = 5
"""A longer silence is unhealthy: Redis answers a poll within a second, even if it has no work."""


def watch(node: Node) -> None:
    if node.settings.health_file is None:
        return
    file = node.settings.health_file

    class Health(bootsteps.StartStopStep):  # type: ignore[misc]
        """Celery stops this bootstep whenever the connection is lost, and starts it again after reconnecting."""

        requires = ("celery.worker.consumer.tasks:Tasks",)
        thread: _HealthThread | None = None

        def __init__(self, consumer: Any, **options: Any) -> None:
            super().__init__(consumer, **options)
            _check_writable(file)

        def start(self, consumer: Any) -> None:
            self.thread = _HealthThread(node, consumer, file)
            self.thread.start()

        def stop(self, consumer: Any) -> None:
            if self.thread:
                self.thread.stop()

        shutdown = stop

    node.app.steps["consumer"].add(Health)


class _HealthThread(threading.Thread):
    """Runs in its own thread, since the solo pool runs its task on the consumer's loop."""

    def __init__(self, node: Node, consumer: Any, file: Path) -> None:
        super().__init__(name="agent-workers-health", daemon=True)
        self._node, self._file = node, file
        self._tasks, self._is_prefork = consumer.task_consumer, isinstance(consumer.pool, Prefork)
        self._stopped = threading.Event()
        self._polled_at = time.monotonic()
        internals.on_poll_reply(self._tasks, self._note_poll)

    def run(self) -> None:
        while True:
            try:
                if self._is_consuming() and self._reaches_ledger():
                    self._file.touch()
                else:
                    self._file.unlink(missing_ok=True)
            except OSError as error:
                log.warning("The health file can't be written: %s", error)
            if self._stopped.wait(1):
                return

    def stop(self) -> None:
        self._stopped.set()
        self.join()
        self._file.unlink(missing_ok=True)

    def _note_poll(self) -> None:
        self._polled_at = time.monotonic()

    def _is_consuming(self) -> bool:
        if self._node.drain.has_begun:
            return False
        if not internals.has_free_slot(self._tasks):  # a full worker doesn't poll, so silence is no fault
            self._polled_at = time.monotonic()
        return bool(self._tasks.queues) and time.monotonic() - self._polled_at < _MAX_SILENCE_SECONDS

    def _reaches_ledger(self) -> bool:
        """Whether the heartbeat reaches the ledger. If it doesn't, the worker only fills its slots with waiting steps.

        On prefork the children send the heartbeats, so the parent can't tell, and this returns True.
        """
        return self._is_prefork or self._node.process.leases.healthy_for > 0


def _check_writable(file: Path) -> None:
    if file.is_file() and file.stat().st_size:
        raise SystemExit(f"AGENT_WORKERS_HEALTH_FILE names {file}, which isn't empty and would be deleted.")
    try:
        file.touch()
        file.unlink()  # a restarted container may still have the file from its last run
    except OSError as error:
        raise SystemExit(f"AGENT_WORKERS_HEALTH_FILE can't be written: {error}") from None
