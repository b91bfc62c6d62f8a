"""Frees a worker of the user's app whose connections to Redis have gone silent.

Kombu gives such a worker's sockets no timeout unless the app asks for one, so its loop would wait for ever. The
watchdog keeps a connection of its own beside them. If that one is silent while a new one is answered, it cuts them,
and Celery reconnects as it does after a restart of Redis. A Redis that is only slow answers neither, and is left alone.
"""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import redis
from celery import bootsteps, signals
from celery.backends.redis import RedisBackend

from agent_workers.redis_link import Link, cut

if TYPE_CHECKING:
    from agent_workers.worker.node import Node

log = logging.getLogger(__name__)

_PING_SECONDS = 1


def attach(node: Node) -> None:
    node.app.steps["consumer"].add(type("Watchdog", (_Watchdog,), {"node": node}))


class _Watchdog(bootsteps.StartStopStep):  # type: ignore[misc]
    """Each process has a thread. It outlasts the consumer, since a worker that is stopping needs Redis too."""

    requires = ("celery.worker.consumer.connection:Connection", "celery.worker.consumer.events:Events")
    node: Node

    def __init__(self, consumer: Any, **options: Any) -> None:
        super().__init__(consumer, **options)
        self._of_consumer: list[Any] = []
        self._backends: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._watching_in: int | None = None
        self._stopped = threading.Event()
        signals.worker_process_init.connect(self.watch_this_process)
        signals.task_prerun.connect(self.note_backend)
        signals.worker_shutdown.connect(self.on_stopped, sender=consumer.controller)

    def start(self, consumer: Any) -> None:
        """Celery calls it again after each reconnection."""
        events = consumer.event_dispatcher
        self._of_consumer = [consumer.connection, *([events.connection] if events else [])]
        self.note_backend()
        self.watch_this_process()

    def watch_this_process(self, **_: Any) -> None:
        if self._watching_in != os.getpid():
            self._watching_in, self._stopped = os.getpid(), threading.Event()  # a fork may have caught its lock held
            threading.Thread(target=self._watch, name="agent-workers-watchdog", daemon=True).start()

    def note_backend(self, **_: Any) -> None:
        """Each thread has a result backend of its own, which no other can find."""
        if isinstance(backend := self.node.app.backend, RedisBackend):
            self._backends[id(backend)] = backend

    def on_stopped(self, **_: Any) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        link = Link(self.node.link.url)  # the node's link would cut the probe along with its own
        probe = link.new_connection()
        while not self._stopped.is_set():
            try:
                if replacement := self._replace_if_silent(probe, link):
                    probe.disconnect()
                    probe = replacement  # it is older than Celery's next connections, so it will share their fate
                    self._cut_all(probe)
            except redis.RedisError:  # kombu gets the same error, and knows what to do
                probe.disconnect()
            self._stopped.wait(_PING_SECONDS)
        probe.disconnect()

    def _replace_if_silent(self, probe: Any, link: Link) -> Any:
        """A new connection that Redis answered while it left the probe waiting, or None once the probe is answered."""
        probe.send_command("PING")
        while not probe.can_read(link.timeout):
            if self._stopped.is_set():
                return None
            new = link.new_connection()
            if _answers(new) and not probe.can_read(_PING_SECONDS):
                return new
            new.disconnect()
        probe.read_response()
        return None

    def _cut_all(self, probe: Any) -> None:
        log.warning("The connections to Redis at %s are silent, and a new one works. Reconnecting.", self.node.link.url)
        producers = self.node.app.pool  # through them, the worker also answers commands
        for connection in [*self._of_consumer, *producers._resource.queue.copy(), *producers._dirty.copy()]:
            for each in _under_kombu(connection):
                cut(each)
        for reference in self._backends.valuerefs():
            for each in _under_backend(reference()):
                if (each.host, each.port) == (probe.host, probe.port):  # results may be kept on another server
                    cut(each)
        self.node.link.cut("they went silent")


def _answers(connection: Any) -> bool:
    try:
        connection.send_command("PING")
        return bool(connection.read_response())
    except redis.RedisError:
        return False


def _under_kombu(connection: Any) -> Iterator[Any]:
    """The redis-py connections under one of kombu. It avoids the properties, which would connect."""
    if (transport := vars(connection).get("_transport")) is None:
        return
    for channel in [*transport.channels, *transport._avail_channels]:
        for pool in filter(None, (channel._pool, channel._async_pool)):
            yield from _in_pool(pool)


def _under_backend(backend: Any) -> list[Any]:
    if backend is None or "client" not in vars(backend):
        return []
    return [each for each in _in_pool(backend.client.connection_pool) if isinstance(each, redis.Connection)]


def _in_pool(pool: Any) -> list[Any]:
    return [*getattr(pool, "_available_connections", ()), *getattr(pool, "_in_use_connections", ())]
