"""For users' tests: the whole runtime inside the test's own process."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from celery.concurrency.thread import TaskPool
from celery.exceptions import WorkerShutdown
from kombu.asynchronous import set_event_loop

from agent_core import Agent
from agent_workers.celery_app.app import create_node
from agent_workers.celery_app.node import Node
from agent_workers.client.client import Client
from agent_workers.settings import Settings
from agent_workers.transport.embedded_redis import fake_redis

__all__ = ["embedded"]

_STOP_SECONDS = 5


@contextmanager
def embedded(agents: Agent | Iterable[Agent], *, concurrency: int = 16, **settings: Any) -> Iterator[Client]:
    """Gives a `Client` on fakeredis, SQLite and a Celery worker thread, which serves all of the agents' queues.

    Other keywords are settings, such as `local_handoff=True`, or a `database_url` and `redis_url` to use instead.
    """
    with ExitStack() as stack:
        if "database_url" not in settings:
            settings["database_url"] = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/ledger.db"
        if "redis_url" not in settings:
            settings["redis_url"] = stack.enter_context(fake_redis())
        chosen = Settings(_env_file=None, **settings)
        node = create_node(chosen, [agents] if isinstance(agents, Agent) else agents, owns_process=False)
        stack.enter_context(worker_thread(node, concurrency))
        yield stack.enter_context(Client(settings=chosen))


@contextmanager
def worker_thread(node: Node, concurrency: int, name: str = "embedded") -> Iterator[None]:
    ready = threading.Event()
    node.app.conf.broker_transport_options["polling_interval"] = 0.05  # stopping waits out the last poll
    set_event_loop(None)  # kombu would hand this worker the loop of an earlier one
    worker = node.app.WorkController(
        hostname=f"celery@{name}",
        pool_cls=_Pool,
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


class _Pool(TaskPool):  # type: ignore[misc]
    """Its threads find their tasks in this worker's app, which leaves the test's own current app alone."""

    task_join_will_block = False  # it is global, and would forbid the test's own `AsyncResult.get`

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.executor = ThreadPoolExecutor(self.limit, initializer=self.app.set_current)


def _shut_down() -> None:
    raise WorkerShutdown(0)
