"""Touches the health file every second while the worker consumes, so that a probe needs only the file's age.

A process can live on with its consumer stalled, so the evidence is Redis's answer to each poll for work.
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

_PATIENCE_SECONDS = 5
"""Redis answers a poll within a second, even if it has no work."""


def watch(node: Node) -> None:
    if node.settings.health_file is None:
        return
    file = node.settings.health_file

    class Health(bootsteps.StartStopStep):  # type: ignore[misc]
        """Celery stops and starts its consumer's steps around every lost connection."""

        requires = ("celery.worker.consumer.tasks:Tasks",)
        pulse: _Pulse | None = None

        def __init__(self, consumer: Any, **options: Any) -> None:
            super().__init__(consumer, **options)
            _check_writable(file)

        def start(self, consumer: Any) -> None:
            self.pulse = _Pulse(node, consumer, file)
            self.pulse.start()

        def stop(self, consumer: Any) -> None:
            if self.pulse:
                self.pulse.stop()

        shutdown = stop

    node.app.steps["consumer"].add(Health)


class _Pulse(threading.Thread):
    """A thread, since the solo pool runs its task on the consumer's loop."""

    def __init__(self, node: Node, consumer: Any, file: Path) -> None:
        super().__init__(name="agent-workers-health", daemon=True)
        self._node, self._file = node, file
        self._tasks, self._forks = consumer.task_consumer, isinstance(consumer.pool, Prefork)
        self._stopped = threading.Event()
        self._heard_at = time.monotonic()
        internals.on_poll_reply(self._tasks, self._hear)

    def run(self) -> None:
        while True:
            try:
                if self._consumes() and self._reaches_ledger():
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

    def _hear(self) -> None:
        self._heard_at = time.monotonic()

    def _consumes(self) -> bool:
        if self._node.drain.has_begun:
            return False
        if not internals.has_free_slot(self._tasks):  # its slots are full, so it doesn't poll
            self._heard_at = time.monotonic()
        return bool(self._tasks.queues) and time.monotonic() - self._heard_at < _PATIENCE_SECONDS

    def _reaches_ledger(self) -> bool:
        """Without it, the slots only fill with steps that wait. On prefork the heartbeats are the children's."""
        return self._forks or self._node.process.leases.healthy_for > 0


def _check_writable(file: Path) -> None:
    if file.is_file() and file.stat().st_size:
        raise SystemExit(f"AGENT_WORKERS_HEALTH_FILE names {file}, which isn't empty and would be deleted.")
    try:
        file.touch()
        file.unlink()  # a container that restarts may find its last one
    except OSError as error:
        raise SystemExit(f"AGENT_WORKERS_HEALTH_FILE can't be written: {error}") from None
