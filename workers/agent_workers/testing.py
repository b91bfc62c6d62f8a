"""For users' tests: the whole runtime inside the test's own process."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Unpack

from agent_core import Agent
from agent_workers.celery_app.app import create_node
from agent_workers.celery_app.launch import worker_thread
from agent_workers.client.client import Client
from agent_workers.settings import EmbeddedSettings, Settings
from agent_workers.transport.embedded_redis import fake_redis

__all__ = ["embedded"]


@contextmanager
def embedded(
    agents: Agent | Iterable[Agent], *, concurrency: int = 16, **settings: Unpack[EmbeddedSettings]
) -> Iterator[Client]:
    """Yields a `Client` on fakeredis, SQLite and a Celery worker thread, which serves all of the agents' queues.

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
