"""Our subclasses of Celery's and kombu's classes, for the apps and workers that we create ourselves.

They make Celery connect through our `Link`, cost less for each task, and stop without losing a message. Neither
library has a setting or a signal for these things, so most of the methods here override undocumented ones.
`tests/libraries/test_celery.py` fails when a release changes one of those.
"""

from __future__ import annotations

import json
import math
import threading
import warnings
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any

import click
from celery import Celery
from celery.apps import worker
from celery.backends.redis import RedisBackend
from celery.concurrency import get_implementation
from celery.exceptions import SecurityWarning
from celery.worker import consumer, state
from kombu.common import ignore_errors
from kombu.exceptions import OperationalError
from kombu.transport import redis, virtual

from agent_workers.celery_app import internals
from agent_workers.celery_app.pool import Pool
from agent_workers.transport.celery_formats import STEP_MARK, root_of_task
from agent_workers.transport.link import Link

DEFAULT_SLOTS = 64
_GATHER_SECONDS = 0.1
_MOST_POPPED = 16

# Returns the index of the list and the message for each step that it pops. It stops at any other task, whose message is
# the only copy, so that no more of those are at risk than with kombu alone.
_POP_STEPS = """
local popped = {}
for index, list in ipairs(KEYS) do
    while #popped < tonumber(ARGV[1]) do
        local message = redis.call('LINDEX', list, -1)
        if not message then break end
        if not string.find(message, ARGV[2], 1, true) then return popped end
        table.insert(popped, {index - 1, redis.call('RPOP', list)})
    end
end
return popped
"""


def settings(link: Link) -> dict[str, Any]:
    """The Celery settings that select these classes. Connections come from `link`, so the URLs need hold no secret."""
    shown = f"redis://{link.url.hosts[0]}/{link.url.db}"
    # The interval at which kombu checks the sockets that a worker only listens on. It drops a silent socket at the
    # third check.
    check_interval = link.url.options.get("health_check_interval", link.timeout)
    return {
        "broker_url": shown,
        "broker_transport": f"{__name__}:Transport",
        "broker_transport_options": {"link": link, "health_check_interval": check_interval},
        "result_backend": f"{__name__}:Backend+{shown}",
        # One retry is enough, since the ledger retries a failed reply with a backoff.
        "result_backend_transport_options": {"retry_policy": {"max_retries": 1}},
        "worker_consumer": f"{__name__}:Consumer",
    }


def link_of(app: Celery) -> Link:
    link: Link = app.conf.broker_transport_options["link"]
    return link


class _QoS(redis.QoS):
    """Skips kombu's backup in Redis of each unacknowledged message, if the message names a step.

    The sweeper resends a lost step from the ledger. Kombu's `ack_emulation` setting would drop submits' backups too.
    """

    def append(self, message: Any, delivery_tag: str) -> None:
        _qos_class(delivery_tag).append(self, message, delivery_tag)

    def ack(self, delivery_tag: str) -> None:
        _qos_class(delivery_tag).ack(self, delivery_tag)


def _qos_class(delivery_tag: str) -> Any:
    """The class that tracks this message: for a step's message `virtual.QoS`, which keeps it in memory only.

    The delivery tag of a step's message is its task id, which is how we recognise it.
    """
    return redis.QoS if root_of_task(delivery_tag) is None else virtual.QoS


class _Channel(redis.Channel):
    QoS = _QoS

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """Replaces the arguments of kombu's connection pool with the link's."""
        ours: dict[str, Any] = self.connection.client.transport_options["link"].pool_arguments
        # Kombu subclasses `connection_class` to learn of each disconnection, so we give it ours and use the subclass.
        self.connection_class = ours.pop("connection_class")
        theirs = super()._connparams(asynchronous)  # type: ignore[no-untyped-call]
        return {name: theirs[name] for name in ("connection_class", "max_connections", "health_check_interval")} | ours

    def _brpop_read(self, **options: Any) -> bool:
        """After a message, takes more steps for the free slots in one round trip, so that they are claimed together."""
        super()._brpop_read(**options)  # type: ignore[no-untyped-call]
        queues = self._queue_cycle.consume(len(self.active_queues))
        room = self.qos.can_consume_max_estimate() or 0
        if queues and 0 < room < self.qos.prefetch_count - 1:  # a lone message seldom has others behind it
            name_of: Any = self._q_for_pri
            lists = [self.global_keyprefix + name_of(queue, rank) for rank in self.priority_steps for queue in queues]
            connection = self.client.connection
            connection.send_command("EVAL", _POP_STEPS, len(lists), *lists, min(room, _MOST_POPPED), STEP_MARK)
            for index, message in connection.read_response():
                self._queue_cycle.rotate(queue := queues[index % len(queues)])
                internals.deliver(self, queue, json.loads(message))
        return True

    def finish_pop(self) -> None:
        """Reads the reply to the BRPOP in flight. As no consumer is left, kombu puts any message in it back."""
        if self._in_poll:
            with suppress(Empty):
                self._brpop_read()

    def close(self) -> None:
        """Skips restoring messages if kombu has already discarded the connection. Trying would crash the worker."""
        self.do_restore: bool = self.do_restore and getattr(self.connection, "client", None) is not None
        super().close()  # type: ignore[no-untyped-call]


class Transport(redis.Transport):
    Channel = _Channel

    def establish_connection(self) -> Any:
        """While the worker is stopping, fails with `OperationalError`, which kombu doesn't retry.

        Otherwise kombu would retry a heartbeat or a command's reply for ever, on the loop that has to act on SIGTERM.
        """
        try:
            return super().establish_connection()  # type: ignore[no-untyped-call]
        except self.connection_errors as error:
            # A flag that is set holds the exit code, which may be 0.
            if all(flag is None or flag is False for flag in (state.should_stop, state.should_terminate)):
                raise
            raise OperationalError(f"Redis is away, and this worker is stopping: {error}") from error


class Backend(RedisBackend):  # type: ignore[misc]
    def _get_pool(self, **_: Any) -> Any:
        """Connects through the link, as the broker does."""
        return self.ConnectionPool(**link_of(self.app).pool_arguments)


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._flush_due = False
        self.stopped = threading.Event()
        """Set once Redis will hand this worker no more messages."""
        self.shutdown_lock = threading.Lock()
        """Keeps the channel open while another thread puts the unfinished messages back."""

    def stop(self) -> None:
        """Stops consuming, and reads the reply to the last poll.

        Celery would leave a popped message in the socket until the pool has drained, and an exit would lose it.
        """
        super().stop()
        if self.task_consumer:
            ignore_errors(self, self.task_consumer.channel.finish_pop)
        self.stopped.set()

    def shutdown(self) -> None:
        with self.shutdown_lock:
            super().shutdown()

    def ensure_connected(self, conn: Any) -> Any:
        """Retries every second, however long Redis has been down. Celery would back off to half a minute."""
        conn.ensure_connection = partial(conn.ensure_connection, interval_start=1, interval_step=0, interval_max=1)
        try:
            return super().ensure_connected(conn)
        except OperationalError:
            state.maybe_shutdown()
            raise

    def on_send_event_buffered(self) -> None:
        """Sends Flower's events in batches. Celery would send them on each iteration of its loop.

        Celery would also send a full buffer at once, from the scheduler's thread, which must not wait for Redis.
        """
        if not self._flush_due and self.event_dispatcher:
            self._flush_due, self.event_dispatcher.buffer_limit = True, math.inf
            self.hub.call_soon(lambda: self.hub.call_later(_GATHER_SECONDS, self._flush))

    def _flush(self) -> None:
        self._flush_due = False
        if self.event_dispatcher:
            self.event_dispatcher.flush()

    def on_close(self) -> None:
        self._flush_due = False  # the hub is about to drop its timers, and the pending flush with them
        super().on_close()


class Worker(worker.Worker):  # type: ignore[misc]
    def on_before_init(self, **options: Any) -> None:
        """Hides Celery's warning against running as root. The risk comes from pickle, and we accept only JSON."""
        with warnings.catch_warnings(action="ignore", category=SecurityWarning):
            super().on_before_init(**options)

    def setup_defaults(
        self, pool: Any = None, pool_cls: Any = None, concurrency: int | None = None, **options: Any
    ) -> None:
        """Defaults to the threads pool, since steps mostly wait.

        The public setting `worker_pool` won't do: it would also overrule an explicit `-P prefork`.
        """
        command = click.get_current_context(silent=True)
        is_default = command and command.get_parameter_source("pool") is click.core.ParameterSource.DEFAULT
        chosen = get_implementation((None if is_default else pool) or pool_cls or "threads")
        if chosen is get_implementation("threads"):
            chosen, concurrency = Pool, concurrency or DEFAULT_SLOTS
        super().setup_defaults(pool=chosen, concurrency=concurrency, **options)
