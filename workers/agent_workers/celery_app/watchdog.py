"""Reconnects a worker of a user's app whose connections to Redis have gone silent.

Kombu gives such a worker's sockets no timeout unless the app asks for one, so its loop would wait for ever. The
watchdog pings Redis on a connection of its own, the probe. If the probe is silent while a new connection gets an
answer, the watchdog cuts Celery's connections, and Celery reconnects as it does after a restart of Redis. A Redis that
is only slow answers neither connection, so nothing is cut.
"""

from __future__ import annotations

import logging
import os
import threading
from typing import Any

import redis
from celery import bootsteps, signals

from agent_workers.celery_app import internals
from agent_workers.celery_app.node import Node
from agent_workers.transport.link import Link, connections_of, cut

log = logging.getLogger(__name__)

_PING_SECONDS = 1


def attach(node: Node) -> None:
    node.app.steps["consumer"].add(type("Watchdog", (_Watchdog,), {"node": node}))


class _Watchdog(bootsteps.StartStopStep):  # type: ignore[misc]
    """Runs one thread in each process. The thread outlives the consumer, since a stopping worker needs Redis too."""

    node: Node

    def __init__(self, consumer: Any, **options: Any) -> None:
        super().__init__(consumer, **options)
        self._watching_in: int | None = None
        self._stopped = threading.Event()
        internals.track_redis_pools()
        signals.worker_process_init.connect(self.watch_this_process)
        signals.worker_shutdown.connect(self.on_stopped, sender=consumer.controller)

    def start(self, consumer: Any) -> None:
        self.watch_this_process()

    def watch_this_process(self, **_: Any) -> None:
        if self._watching_in != os.getpid():  # Celery restarts the bootstep after each reconnection
            # A new Event, since a fork may have copied the old one's lock while it was held.
            self._watching_in, self._stopped = os.getpid(), threading.Event()
            threading.Thread(target=self._watch, name="agent-workers-watchdog", daemon=True).start()

    def on_stopped(self, **_: Any) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        link = Link(self.node.link.url)  # a separate link, or cutting the node's would cut the probe too
        probe = link.new_connection()
        while not self._stopped.is_set():
            try:
                if replacement := self._replace_if_silent(probe, link):
                    self._cut_all({(probe.host, probe.port), *link.url.hosts})
                    probe.disconnect()
                    # The replacement was opened before Celery's new connections, so whatever silences them will silence
                    # it too.
                    probe = replacement
            except redis.RedisError:  # kombu gets the same error, and knows what to do
                probe.disconnect()
            self._stopped.wait(_PING_SECONDS)
        probe.disconnect()

    def _replace_if_silent(self, probe: Any, link: Link) -> Any:
        """Pings Redis on the probe, and returns None once it answers.

        If the probe stays silent while a new connection gets an answer, returns that new connection.
        """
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

    def _cut_all(self, addresses: set[tuple[str, int]]) -> None:
        log.warning("The connections to Redis at %s are silent, and a new one works. Reconnecting.", self.node.link.url)
        for pool in internals.redis_pools():
            for connection in connections_of(pool):
                if isinstance(connection, redis.Connection) and (connection.host, connection.port) in addresses:
                    cut(connection)
        self.node.link.cut("they went silent")


def _answers(connection: Any) -> bool:
    try:
        connection.send_command("PING")
        return bool(connection.read_response())
    except redis.RedisError:
        return False
