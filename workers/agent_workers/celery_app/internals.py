"""The private parts of Celery and kombu that we read or patch, on our own app and on a user's.

Each function says why no public route will do. `subclasses.py` and `requests.py` override private parts, and the rest
of this package uses none. `tests/libraries/test_celery.py` fails when a release of either library changes one.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from celery import Celery, _state
from celery.app.task import Context
from celery.backends.redis import RedisBackend, SentinelBackend
from celery.worker.control import Panel
from kombu.transport.redis import Channel, SentinelChannel
from kombu.utils.functional import maybe_list

T = TypeVar("T")

_pools: WeakValueDictionary[int, Any] = WeakValueDictionary()

scheduled_task: ContextVar[tuple[Any, dict[str, Any]]] = ContextVar("scheduled_task")
"""The task and the request's fields of a step that the scheduler runs. Its thread has no current task."""


def broker_url_so_far(app: Celery) -> str | list[str] | None:
    """The broker's URL, if the app has been given one yet.

    Reading `app.conf` would load the configuration, which a lazily configured app, such as Django's, can't do yet.
    """
    url: str | list[str] | None = app.conf.broker_url if app.configured else app._preconf.get("broker_url")
    return url


def queues_were_selected(app: Celery) -> bool:
    """Whether `-Q` or `app.select_queues` has chosen the queues. The public `consume_from` looks alike either way."""
    return app.amqp.queues._consume_from is not None


def in_current_task(work: Callable[[], T]) -> Callable[[], T]:
    """Wraps `work` so that another thread sees this thread's `current_app`, `current_task` and `current_task.request`.

    Celery keeps them in thread-local stacks. It has no public way to make a task current, other than to call it.
    """
    if scheduled := scheduled_task.get(None):
        task, fields = scheduled
        app, request = task.app, Context(fields, called_directly=False)
    elif task := _state.get_current_task():
        app, request = _state.get_current_app(), task.request
    else:
        return work

    def run() -> T:
        app.set_current()
        _state.push_current_task(task)
        task.request_stack.push(request)
        try:
            return work()
        finally:
            task.request_stack.pop()
            _state.pop_current_task()

    return run


@cache
def after_revoke_commands(callback: Callable[[Celery, list[str]], None]) -> None:
    """Calls `callback(app, task_ids)` whenever a worker of this process has handled `revoke` or `terminate`.

    The public signal `task_revoked` isn't sent for a task that is running or has finished, so we wrap the commands.
    """

    def wrap(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def wrapper(panel: Any, task_id: Any, **options: Any) -> Any:
            try:
                return command(panel, task_id=task_id, **options)
            finally:
                callback(panel.app, list(map(str, maybe_list(task_id) or ())))

        return wrapper

    for name in ("revoke", "terminate"):
        Panel.data[name] = wrap(Panel.data[name])


def on_poll_reply(task_consumer: Any, callback: Callable[[], None]) -> None:
    """Calls `callback` whenever Redis answers the consumer's BRPOP. No signal reports a poll that found no work."""
    handlers = task_consumer.channel.handlers
    read_reply = handlers["BRPOP"]

    def handle() -> Any:
        callback()
        return read_reply()

    handlers["BRPOP"] = handle


def deliver(channel: Channel, queue: str, message: dict[str, Any]) -> None:
    """Gives a popped message to the queue's consumer, or puts it back if there is none."""
    channel.connection._deliver(message, queue)


def has_free_slot(task_consumer: Any) -> bool:
    """False while the prefetch limit is reached, which is when kombu stops polling. Only the channel knows this."""
    return bool(task_consumer.channel.qos.can_consume())


def requeue_unacknowledged(task_consumer: Any) -> None:
    """Puts the consumer's unacknowledged messages back on their lists.

    The public route is to close the channel, which isn't safe while the consumer's own thread is using it.
    """
    task_consumer.channel.qos.restore_unacked()


@cache
def track_redis_pools() -> None:
    """Makes `redis_pools` list every connection pool that kombu or a result backend creates from now on.

    Celery has no such list: each thread has its own result backend, and a channel connects before it is registered.
    """

    def wrap(make_pool: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(make_pool)
        def wrapper(*args: Any, **options: Any) -> Any:
            pool = make_pool(*args, **options)
            _pools[id(pool)] = pool
            return pool

        return wrapper

    for owner in (Channel, SentinelChannel, RedisBackend, SentinelBackend):
        owner._get_pool = wrap(owner._get_pool)  # type: ignore[method-assign]


def redis_pools() -> list[Any]:
    # `valuerefs` is a copy, so another thread may add a pool meanwhile.
    return [pool for reference in _pools.valuerefs() if (pool := reference()) is not None]
