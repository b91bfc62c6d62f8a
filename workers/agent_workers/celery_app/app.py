"""Creating our own Celery app, or adding our tasks to the user's."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Unpack

import click
from celery import Celery
from kombu.entity import Exchange, Queue

from agent_core import Agent
from agent_workers.celery_app import app_broker, internals, subclasses, watchdog
from agent_workers.celery_app.lifecycle import attach
from agent_workers.celery_app.node import Node
from agent_workers.celery_app.tasks import add_tasks
from agent_workers.errors import SetupError
from agent_workers.redis_url import parse_redis_url
from agent_workers.registry import DEFAULT_QUEUE
from agent_workers.settings import InstallSettings, Settings
from agent_workers.transport.link import Link


def create_node(settings: Settings, agents: Iterable[Agent] | None = None, *, owns_process: bool = True) -> Node:
    """Creates a node with a Celery app of its own. Without `agents`, it offers those of the modules in the settings."""
    link = Link(parse_redis_url(settings.redis))
    tuned = subclasses.settings(link)
    app = Celery("agent_workers", backend=tuned["result_backend"], set_as_current=owns_process)
    app.conf.update(
        tuned,
        # The default queue stays Celery's, since a producer's own tasks in a chain are sent there.
        task_queues=[Queue(DEFAULT_QUEUE, Exchange(DEFAULT_QUEUE), DEFAULT_QUEUE)],
        task_routes={"agent_workers.*": {"queue": DEFAULT_QUEUE}},
        accept_content=["json"],
        worker_prefetch_multiplier=1,
        worker_send_task_events=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
    )
    app.Worker = app.subclass_with_self(subclasses.Worker, reverse="Worker")
    if _is_flower_starting():
        from agent_workers.celery_app.flower import patch_command

        patch_command()
    offered = None if agents is None else list(agents)
    return _add_to_app(Node(app, lambda: settings, lambda: link, offered, owns_process=owns_process))


def install(app: Celery, agents: Agent | str | Iterable[Agent | str], **settings: Unpack[InstallSettings]) -> None:
    """Adds our tasks and queues to an app whose broker is Redis. Its own tasks and settings stay as they are.

    A string among `agents` names a module of agents, which only workers import. Other keywords are `Settings`, such as
    `database_url`. Nothing is read from the app until a worker starts, so it may be configured later, or lazily.
    """
    if unknown := sorted(settings.keys() - InstallSettings.__optional_keys__):
        raise TypeError(f"install() has no argument {unknown[0]!r}.")
    if broker := internals.broker_url_so_far(app):
        app_broker.require_redis(broker)
    offered = [agents] if isinstance(agents, Agent | str) else list(agents)
    configure = partial(_settings_in, app, settings)
    node = Node(app, configure, lambda: Link(app_broker.url_of(app)), offered, owns_process=False)
    watchdog.attach(_add_to_app(node))
    if _is_flower_starting():
        from agent_workers.celery_app.flower_links import patch_command

        patch_command()


def _is_flower_starting() -> bool:
    command = click.get_current_context(silent=True)
    return command is not None and command.invoked_subcommand == "flower"


def _settings_in(app: Celery, given: InstallSettings) -> Settings:
    if not {"json", "application/json"} & set(app.conf.accept_content):
        raise SetupError("install() needs a Celery app that accepts JSON. Add 'json' to its accept_content.")
    return Settings(**given)


def _add_to_app(node: Node) -> Node:
    add_tasks(node)
    attach(node)
    return node
