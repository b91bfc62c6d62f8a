"""The Celery app: our own, or our tasks added to the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from celery import Celery

from agent_core import Agent
from agent_workers.errors import SetupError
from agent_workers.registry import DEFAULT_QUEUE, Registry
from agent_workers.settings import Settings
from agent_workers.worker.lifecycle import attach
from agent_workers.worker.node import Node
from agent_workers.worker.tasks import add_step_tasks

DEFAULT_CONCURRENCY = 64


def create_node(settings: Settings, agents: Iterable[Agent] | None = None, *, owns_process: bool = True) -> Node:
    """A node on an app of our own. Without `agents`, those of the modules in the settings."""
    app = Celery("agent_workers", broker=settings.redis, backend=settings.redis, set_as_current=owns_process)
    app.conf.update(
        task_default_queue=DEFAULT_QUEUE,
        accept_content=["json"],
        worker_pool="threads",  # the work is waiting
        worker_concurrency=DEFAULT_CONCURRENCY,
        worker_prefetch_multiplier=1,
        worker_send_task_events=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
    )
    load = partial(Registry.load, settings.agents, settings) if agents is None else partial(Registry, agents, settings)
    return _equip(app, settings, load, owns_process=owns_process)


def install(app: Celery, agents: Iterable[Agent]) -> None:
    """Adds our tasks and queues to an app whose broker is Redis. Its own tasks and settings stay as they are."""
    broker = app.conf.broker_url or ""
    if not isinstance(broker, str) or not broker.startswith(("redis://", "rediss://")):
        raise SetupError("install() needs a Celery app whose broker is Redis. Configure the app before calling it.")
    settings = Settings(redis_url=broker)
    registry = Registry(agents, settings)
    _equip(app, settings, lambda: registry, owns_process=False)


def _equip(app: Celery, settings: Settings, load: Callable[[], Registry], *, owns_process: bool) -> Node:
    node = Node(app, settings, load, owns_process=owns_process)
    add_step_tasks(node)
    attach(node)
    return node
