"""Changes to Celery's connections, its cost for a task and its stopping. They apply only to our own app."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any

from celery import Celery
from celery.backends.redis import RedisBackend
from celery.worker import consumer, state
from kombu.common import ignore_errors
from kombu.exceptions import OperationalError
from kombu.transport import redis, virtual

from agent_workers.transport.broker import root_of_task
from agent_workers.transport.link import Link

_GATHER_SECONDS = 0.1


def settings(link: Link) -> dict[str, Any]:
    """Celery's connections come from the link. Its URLs are only shown, so they hold no secret."""
    shown = f"redis://{link.url.hosts[0]}/{link.url.db}"
    # Kombu's watchdog, for the sockets on which a worker only listens, looks this often and acts on its third look.
    looks_every = link.url.options.get("health_check_interval", link.timeout)
    return {
        "broker_url": shown,
        "broker_transport": f"{__name__}:Transport",
        "broker_transport_options": {"link": link, "health_check_interval": looks_every},
        "result_backend": f"{__name__}:Backend+{shown}",
        "result_backend_transport_options": {"retry_policy": {"max_retries": 1}},  # a reply backs off in the ledger
        "worker_consumer": f"{__name__}:Consumer",
    }


def link_of(app: Celery) -> Link:
    link: Link = app.conf.broker_transport_options["link"]
    return link


class _QoS(redis.QoS):
    """Kombu copies each unacknowledged message back to Redis. A step's needs no copy: the ledger has the step."""

    def append(self, message: Any, delivery_tag: str) -> None:
        _keeper(delivery_tag).append(self, message, delivery_tag)

    def ack(self, delivery_tag: str) -> None:
        _keeper(delivery_tag).ack(self, delivery_tag)


def _keeper(delivery_tag: str) -> Any:
    return redis.QoS if root_of_task(delivery_tag) is None else virtual.QoS


class _Channel(redis.Channel):
    QoS = _QoS

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """Kombu derives the class that it uses from `connection_class`, to hear of each disconnection."""
        ours: dict[str, Any] = self.connection.client.transport_options["link"].pool_arguments
        self.connection_class = ours.pop("connection_class")
        theirs = super()._connparams(asynchronous)  # type: ignore[no-untyped-call]
        return {name: theirs[name] for name in ("connection_class", "max_connections", "health_check_interval")} | ours

    def finish_pop(self) -> None:
        """Waits for the answer to the last BRPOP. With no consumer left, kombu puts its message back."""
        if self._in_poll:
            with suppress(Empty):
                self._brpop_read()  # type: ignore[no-untyped-call]

    def close(self) -> None:
        """Restoring messages through a connection that kombu has already discarded would end the worker."""
        self.do_restore: bool = self.do_restore and getattr(self.connection, "client", None) is not None
        super().close()  # type: ignore[no-untyped-call]


class Transport(redis.Transport):
    Channel = _Channel

    def establish_connection(self) -> Any:
        """Kombu retries a heartbeat or a command's answer for ever, on the very loop that has to notice a SIGTERM.

        It doesn't retry an `OperationalError`.
        """
        try:
            return super().establish_connection()  # type: ignore[no-untyped-call]
        except self.connection_errors as error:
            if all(flag is None or flag is False for flag in (state.should_stop, state.should_terminate)):
                raise
            raise OperationalError(f"Redis is away, and this worker is stopping: {error}") from error


class Backend(RedisBackend):  # type: ignore[misc]
    def _get_pool(self, **_: Any) -> Any:
        return self.ConnectionPool(**link_of(self.app).pool_arguments)


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._flush_due = False
        self.stopped = threading.Event()
        """Once it is set, Redis hands this worker no more messages."""
        self.closing = threading.Lock()
        """Whoever holds it may return the unfinished messages."""

    def stop(self) -> None:
        """Celery would leave a popped message in the socket until the pool has drained, and an exit would lose it."""
        super().stop()
        if self.task_consumer:
            ignore_errors(self, self.task_consumer.channel.finish_pop)
        self.stopped.set()

    def shutdown(self) -> None:
        with self.closing:
            super().shutdown()

    def ensure_connected(self, conn: Any) -> Any:
        """Tries every second, however long Redis has been away, where Celery would back off to half a minute."""
        conn.ensure_connection = partial(conn.ensure_connection, interval_start=1, interval_step=0, interval_max=1)
        try:
            return super().ensure_connected(conn)
        except OperationalError:
            state.maybe_shutdown()
            raise

    def on_send_event_buffered(self) -> None:
        """Sends Flower's events in batches, rather than on each turn of the loop."""
        if not self._flush_due:
            self._flush_due = True
            self.hub.call_soon(lambda: self.hub.call_later(_GATHER_SECONDS, self._flush))

    def _flush(self) -> None:
        self._flush_due = False
        self._flush_events()

    def on_close(self) -> None:
        self._flush_due = False  # the hub is about to drop its timers
        super().on_close()
