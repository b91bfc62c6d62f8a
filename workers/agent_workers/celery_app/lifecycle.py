"""Ties a node to the start and stop of its Celery worker, on every pool."""

from __future__ import annotations

import gc
import logging
import multiprocessing
from typing import Any

from celery import bootsteps, signals
from celery.apps.worker import Worker
from celery.concurrency.prefork import TaskPool as Prefork
from celery.concurrency.solo import TaskPool as Solo
from celery.utils.text import str_to_list

from agent_core.errors import AgentError
from agent_core.support import forks
from agent_core.support.terminal import printable
from agent_workers import logs, os_tuning
from agent_workers.celery_app import django_connections, health, internals, relay, revocations
from agent_workers.celery_app.node import Node

log = logging.getLogger(__name__)

_OTHER_FILES = 128
_YOUNG_OBJECTS = 100_000
"""New objects between two collections. At Python's own 700, most of a step's would still be alive."""


def attach(node: Node) -> None:
    """Adds our bootstep to the app.

    Celery instantiates a bootstep itself, so the node is passed as a class attribute.
    """
    signals.celeryd_init.connect(_keep_exclusions)
    relay.attach(node.app, node.relay)
    node.app.steps["worker"].add(type("AgentWorkers", (_Lifecycle,), {"node": node}))


class _Lifecycle(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.components:Pool",)
    node: Node

    def __init__(self, worker: Any, **options: Any) -> None:
        super().__init__(worker, **options)
        node = self.node
        self.forks = issubclass(worker.pool_cls, Prefork)
        self.is_program = isinstance(worker, Worker)  # False for a worker thread in a test
        node.slots = 1 if issubclass(worker.pool_cls, Prefork | Solo) else worker.concurrency
        node.drain.set_main_process(is_program=self.is_program)
        try:
            node.open(worker.hostname, _choose_queues(node, worker))
        except AgentError as error:
            if self.is_program:
                raise SystemExit(f"Error: {printable(error)}") from None
            raise
        if node.owns_process:
            logs.configure(node.settings, node.name)
            os_tuning.schedule_as_batch()
            os_tuning.share_one_heap()
            os_tuning.release_large_buffers()
            _allow_a_socket_for_each(node.slots)
        for warning in node.warnings:
            log.warning(warning)
        if self.forks:
            node.relay.open_socket()
        health.watch(node)
        revocations.listen()
        django_connections.close_with_threads()
        # Signals hold their receivers weakly, so these are disconnected when this worker is collected.
        signals.worker_process_init.connect(self.on_process_start)
        signals.worker_process_shutdown.connect(self.on_child_stop)
        signals.worker_shutting_down.connect(self.begin_drain)
        # A bootstep's own `stop` would be called before the pool has drained.
        signals.worker_shutdown.connect(self.on_stopped, sender=worker)

    def start(self, worker: Any) -> None:
        if not self.forks:
            self.node.runner.worker = worker
            self.on_process_start()

    def close(self, worker: Any) -> None:
        self.begin_drain()

    def begin_drain(self, **_: Any) -> None:
        self.node.drain.begin(self.node.settings.drain_seconds)

    def on_process_start(self, **_: Any) -> None:
        self.node.process  # noqa: B018
        if self.is_program:
            forks.detach_every_child()
        if self.node.owns_process:
            gc.collect()
            gc.freeze()  # objects from start-up live for ever, so collections needn't walk them
            gc.set_threshold(_YOUNG_OBJECTS)

    def on_child_stop(self, **_: Any) -> None:
        self.node.close()

    def on_stopped(self, sender: Any, **_: Any) -> None:
        node = self.node
        self.begin_drain()
        node.revocations.close()
        node.close()
        if node.drain.has_failed:
            sender.exitcode = 1
        # Python's own exit would wait for the threads and child processes that tools have left running.
        if node.runner.worker and self.is_program and _tools_are_running(node):
            node.drain.force_exit_soon(sender.exitcode or 0)


def _allow_a_socket_for_each(slots: int) -> None:
    """Leaves a small worker's limit alone, since the programs that its tools start would inherit a raised one."""
    needed = slots + _OTHER_FILES
    if needed > 2 * _OTHER_FILES and (allowed := os_tuning.allow_open_files(needed)) < needed:
        log.warning("This worker may open only %d files, and each request takes one. Raise `ulimit -Hn`.", allowed)


def _tools_are_running(node: Node) -> bool:
    return bool(node.process.user_threads.running or multiprocessing.active_children())


def _choose_queues(node: Node, worker: Any) -> list[str]:
    """Adds the agents' queues to the app's, unless the user has chosen queues. Returns all that the worker serves."""
    queues = node.app.amqp.queues
    if not internals.queues_were_selected(node.app):
        for name in set(node.registry.own_queues) - set(getattr(worker, "excluded_queues", ())):
            queues.select_add(queues.get(name, name))
    return sorted(queues.consume_from)


def _keep_exclusions(instance: Any, options: dict[str, Any], **_: Any) -> None:
    """Remembers the queues that -X excludes. Celery applies that option before ours are added, and then forgets it."""
    instance.excluded_queues = str_to_list(options.get("exclude_queues") or [])
