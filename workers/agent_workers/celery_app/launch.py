"""Starting a node's Celery worker from code: as the program itself, or in a thread of a test."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from celery import signals
from celery.exceptions import WorkerShutdown
from kombu.asynchronous import set_event_loop

from agent_workers.celery_app.node import Node
from agent_workers.celery_app.pool import EmbeddedPool

_STOP_SECONDS = 5


def run_worker(node: Node, *, name: str, concurrency: int, queues: list[str], on_ready: Callable[[], None]) -> int:
    """Runs the worker until it is stopped, and returns its exit code.

    With no `queues`, it serves its agents' queues.
    """
    signals.worker_ready.connect(lambda **_: on_ready(), weak=False)
    worker = node.app.Worker(
        hostname=f"celery@{name}",
        concurrency=concurrency,
        queues=queues or None,
        loglevel="WARNING",
        quiet=True,
        redirect_stdouts=False,  # or what a tool prints would be logged as a warning
        # Workers share nothing but the ledger, and listening to each other costs CPU for every event.
        without_gossip=True,
        without_mingle=True,
    )
    worker.start()
    return worker.exitcode or 0


@contextmanager
def worker_thread(node: Node, concurrency: int, name: str = "embedded") -> Iterator[None]:
    """Runs the worker in a thread, on all of its agents' queues. On leaving, it stops without waiting for its steps."""
    ready = threading.Event()
    node.app.conf.broker_transport_options["polling_interval"] = 0.05  # a stopping worker waits for its last poll
    set_event_loop(None)  # or kombu would give this worker the loop of an earlier one
    worker = node.app.WorkController(
        hostname=f"celery@{name}",
        pool_cls=EmbeddedPool,
        concurrency=concurrency,
        queues=node.registry.all_queues,
        ready_callback=lambda _: ready.set(),
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    thread = threading.Thread(target=worker.start, name="agent-workers-embedded", daemon=True)
    thread.start()
    try:
        while not ready.wait(0.1):
            if not thread.is_alive():
                raise RuntimeError("The embedded worker stopped while starting. Its log says why.")
        yield
    finally:
        node.drain.begin(0)
        worker.hub.call_soon(_shut_down)
        thread.join(_STOP_SECONDS)
        node.close()
        node.app.close()


def _shut_down() -> None:
    raise WorkerShutdown(0)
