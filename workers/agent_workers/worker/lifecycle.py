"""Ties a node to the start and stop of its Celery worker, on every pool."""

from __future__ import annotations

import gc
from typing import Any

from celery import bootsteps, signals
from celery.concurrency.prefork import TaskPool as Prefork

from agent_core.errors import AgentError
from agent_workers.worker.node import Node


def attach(node: Node) -> None:
    class Lifecycle(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.components:Pool",)

        def __init__(self, worker: Any, **options: Any) -> None:
            super().__init__(worker, **options)
            self.forks = issubclass(worker.pool_cls, Prefork)
            try:
                node.open(_short(worker.hostname), _choose_queues(node, worker))
            except AgentError as error:
                if node.owns_process:
                    raise SystemExit(str(error)) from None
                raise
            # Signals hold their receivers weakly, so these last as long as this worker does.
            signals.worker_process_init.connect(self.on_child_start)
            signals.worker_process_shutdown.connect(self.on_child_stop)
            signals.worker_shutting_down.connect(self.on_signal)

        def start(self, worker: Any) -> None:
            if not self.forks:
                self.on_child_start()

        def close(self, worker: Any) -> None:
            node.drain()

        def on_signal(self, **_: Any) -> None:
            node.drain()

        def on_child_start(self, **_: Any) -> None:
            node.process  # noqa: B018
            if node.owns_process:
                gc.freeze()  # what start-up made lives for ever, so collections needn't walk it

        def on_child_stop(self, **_: Any) -> None:
            node.close()

    def on_stopped(sender: Any, **_: Any) -> None:
        if sender.app is node.app:
            signals.worker_shutdown.disconnect(on_stopped)
            node.close()

    node.app.steps["worker"].add(Lifecycle)
    signals.worker_shutdown.connect(on_stopped, weak=False)  # a bootstep would stop before the pool has drained


def _choose_queues(node: Node, worker: Any) -> list[str]:
    """Ours are added to the app's own, unless the worker was given its queues."""
    queues = node.app.amqp.queues
    if not worker.options.get("queues"):
        queues.select(list(queues.consume_from))
        for name in node.registry.own_queues:
            queues.select_add(name)
    return list(queues.consume_from)


def _short(hostname: str) -> str:
    return hostname.removeprefix("celery@")
