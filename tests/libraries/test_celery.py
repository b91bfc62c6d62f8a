"""The private parts of Celery and kombu that `celery_app/` relies on.

A failure here means that a release has changed one. Read the library's new code, and adapt the function of ours that
the test names. Then run tests/celery and tests/transport, and only then raise the cap in pyproject.toml.
"""

import ast
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Empty
from types import SimpleNamespace

import pytest
import redis
from celery import Celery, current_app, current_task
from celery.contrib.testing.mocks import TaskMessage
from celery.exceptions import WorkerShutdown
from celery.worker import state
from celery.worker.control import Panel
from kombu import Queue
from kombu.exceptions import OperationalError

from agent_workers import Settings, celery_app
from agent_workers.celery_app import internals, subclasses
from agent_workers.celery_app.app import create_node
from agent_workers.celery_app.pool import EmbeddedPool, Pool
from agent_workers.celery_app.requests import (
    SUBMIT_TASK,
    RedactedRequest,
    StepRequest,
    SubmitRequest,
    is_submit_in_progress,
)
from agent_workers.celery_app.subclasses import Backend, Consumer, Transport, Worker
from agent_workers.transport.celery_formats import RUN_TASK, task_message
from agent_workers.transport.link import connections_of
from agent_workers.worker.endings import DONE
from agent_workers.worker.trail import Part
from tests.support.introspection import names_used_by, overrides, parameters

Channel = Transport.Channel
KOMBU, VIRTUAL = "kombu.transport.redis:", "kombu.transport.virtual.base:"
CONSUMER, WORKER = "celery.worker.consumer.consumer:Consumer.", "celery.worker.worker:WorkController."
REQUEST, BASE_POOL = "celery.worker.request:", "celery.concurrency.base:BasePool."

# Our class, what it overrides, the parameters that the library's method begins with, and where the library uses it.
OVERRIDES = [
    (Channel.QoS, "append", "message, delivery_tag", VIRTUAL + "Channel.basic_consume"),
    (Channel.QoS, "ack", "delivery_tag", VIRTUAL + "Channel.basic_ack"),
    (Channel, "QoS", None, VIRTUAL + "Channel.qos"),
    (Channel, "_connparams", "asynchronous", KOMBU + "Channel._get_pool"),
    (Channel, "_brpop_read", "**options", KOMBU + "Channel.__init__"),
    (Channel, "close", "", VIRTUAL + "Transport.close_connection"),
    (Transport, "Channel", None, VIRTUAL + "Transport.create_channel"),
    (Transport, "establish_connection", "", "kombu.connection:Connection._establish_connection"),
    (Backend, "_get_pool", "**params", "celery.backends.redis:RedisBackend._create_client"),
    (Consumer, "stop", "", "celery.bootsteps:StartStopStep.stop"),
    (Consumer, "shutdown", "", WORKER + "on_stopped"),
    (Consumer, "ensure_connected", "conn", CONSUMER + "connection_for_read"),
    (Consumer, "on_send_event_buffered", "", "celery.worker.consumer.events:Events.start"),
    (Consumer, "on_close", "", CONSUMER + "start"),
    (Worker, "on_before_init", "quiet, **kwargs", WORKER + "__init__"),
    (Worker, "setup_defaults", "concurrency, ..., pool, ..., pool_cls, ...", WORKER + "__init__"),
    (Pool, "on_apply", "target, args, kwargs, callback, accept_callback, ...", BASE_POOL + "apply_async"),
    (Pool, "on_stop", "", BASE_POOL + "stop"),
    (EmbeddedPool, "task_join_will_block", None, "celery.worker.components:Pool.create"),
    (RedactedRequest, "info", "safe", "celery.worker.control:active"),
    (RedactedRequest, "terminate", "pool, signal", "celery.worker.control:_revoke"),
    (RedactedRequest, "on_failure", "exc_info, ...", REQUEST + "create_request_cls"),
    (RedactedRequest, "send_event", "type, **fields", REQUEST + "Request.on_accepted"),
    (StepRequest, "on_failure", "exc_info, ...", REQUEST + "create_request_cls"),
    (StepRequest, "send_event", "type, **fields", REQUEST + "create_request_cls"),
    (SubmitRequest, "root_id", None, "celery.worker.strategy:default"),
]


@pytest.fixture
def app(redis_url):
    """Our own app. Nothing here starts a worker or opens the ledger."""
    with create_node(Settings(_env_file=None, redis_url=redis_url), [], owns_process=False).app as app:
        yield app


@pytest.fixture
def server(redis_url):
    with redis.from_url(redis_url) as server:
        yield server


@pytest.fixture
def consumer(app):
    """Consumes the queue `q`, one message at a time, into its list `received`."""
    with app.connection() as connection:
        received = []
        with connection.Consumer([Queue("q")], on_message=received.append, prefetch_count=1) as consumer:
            consumer.received = received
            yield consumer


def receive(consumer, server, task_id):
    server.lpush("q", task_message(RUN_TASK, task_id, [], "q", 0))
    consumer.connection.drain_events(timeout=30)
    return consumer.received[-1]


@pytest.mark.parametrize(
    ("cls", "name", "expected", "user"), OVERRIDES, ids=[f"{cls.__name__}.{name}" for cls, name, *_ in OVERRIDES]
)
def test_what_we_override_has_the_same_parameters_and_is_still_used(cls, name, expected, user):
    advice = f"Adapt {cls.__module__}.{cls.__name__}.{name} to the library's new code, and then this table."
    assert hasattr(cls.__base__, name), advice
    assert name in names_used_by(user), advice
    if expected and "..." in expected:
        actual = parameters(getattr(cls.__base__, name)).split(", ")
        assert set(expected.split(", ")) - {"..."} <= set(actual), advice
    elif expected is not None:
        assert parameters(getattr(cls.__base__, name)) == expected, advice


def test_the_table_lists_every_override():
    classes = [each for each in vars(subclasses).values() if inspect.isclass(each)]
    ours = [each for each in classes if each.__module__ == subclasses.__name__]
    ours += [Pool, EmbeddedPool, RedactedRequest, StepRequest]
    found = {(cls, name) for cls in ours for name in overrides(cls)} | {(SubmitRequest, "root_id")}
    assert found == {(cls, name) for cls, name, *_ in OVERRIDES}


def test_only_the_internals_module_uses_another_objects_private_attributes():
    """Move a new use into `internals.py`, with its reason, and add a test for it here."""
    users = {
        path.name
        for path in Path(celery_app.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value) not in ("self", "super()", "os")
    }
    assert users == {"internals.py"}


def test_the_broker_url_can_be_read_without_loading_the_configuration():
    """For `internals.broker_url_so_far`."""
    given, lazy = Celery(broker="redis://given", set_as_current=False), Celery(set_as_current=False)
    lazy.config_from_object("a_module_that_cannot_be_imported_yet")
    assert (internals.broker_url_so_far(given), internals.broker_url_so_far(lazy)) == ("redis://given", None)
    assert not given.configured and not lazy.configured


def test_selected_queues_can_be_told_from_the_default_ones(app):
    """For `internals.queues_were_selected`. Neither -X nor adding our own queues may count as selecting."""
    app.amqp.queues.select_add("ours")
    app.amqp.queues.deselect(["agents"])
    assert (internals.queues_were_selected(app), set(app.amqp.queues.consume_from)) == (False, {"ours"})
    app.select_queues(["ours"])
    assert internals.queues_were_selected(app)


def test_another_thread_can_be_given_the_current_task():
    """For `internals.in_current_task`."""
    app = Celery("owner", set_as_current=False)

    def look():
        return current_app.main, current_task.name, current_task.request.id

    @app.task(name="outer", shared=False)
    def outer():
        with ThreadPoolExecutor(1) as other:
            return other.submit(internals.in_current_task(look)).result(), other.submit(bool, current_task).result()

    with ThreadPoolExecutor(1, initializer=app.set_current) as slot:
        result = slot.submit(lambda: outer.apply(task_id="t1", throw=True).result).result()
    assert result == (("owner", "outer", "t1"), False)


@pytest.mark.parametrize("command", ["revoke", "terminate"])
def test_a_workers_mailbox_runs_the_wrapped_revoke_commands(monkeypatch, command):
    """For `internals.after_revoke_commands`."""
    for name in ("revoke", "terminate"):
        monkeypatch.setitem(Panel.data, name, Panel.data[name])  # to undo the wrapping afterwards
    # An app without our tasks, since an earlier test's worker may have wrapped the commands to cancel runs.
    app, heard = Celery(broker="memory://", set_as_current=False), []
    internals.after_revoke_commands(lambda *arguments: heard.append(arguments))
    assert {"Panel", "data"} <= names_used_by("celery.worker.pidbox:Pidbox.__init__")
    mailbox = app.control.mailbox.Node("worker", handlers=Panel.data, state=SimpleNamespace(app=app, hostname="w"))
    reply = mailbox.dispatch(command, {"task_id": [f"{command}-1"], "signal": "TERM"})
    assert (list(reply), heard) == (["ok"], [(app, [f"{command}-1"])])
    assert f"{command}-1" in state.revoked


def test_a_poll_that_finds_no_work_is_heard(app, consumer):
    """For `internals.on_poll_reply`."""
    heard = threading.Event()
    internals.on_poll_reply(consumer, heard.set)
    consumer.channel.brpop_timeout = 0.01
    for _ in range(300):
        with pytest.raises(TimeoutError):
            consumer.connection.drain_events(timeout=0.1)
        if heard.is_set():
            break
    assert heard.is_set()


def test_a_consumer_has_no_free_slot_until_its_message_is_acknowledged(consumer, server):
    """For `internals.has_free_slot`."""
    message = receive(consumer, server, "aw-1-step")
    assert not internals.has_free_slot(consumer)
    message.ack()
    assert internals.has_free_slot(consumer)


@pytest.mark.parametrize(("task_id", "copies"), [("a-submit", 1), ("aw-1-step", 0)])
def test_only_a_message_that_names_no_step_is_backed_up_and_put_back(consumer, server, task_id, copies):
    """For `subclasses._QoS` and `internals.requeue_unacknowledged`."""
    receive(consumer, server, task_id)
    assert (server.llen("q"), server.hlen("unacked")) == (0, copies)
    internals.requeue_unacknowledged(consumer)
    assert (server.llen("q"), server.hlen("unacked")) == (copies, 0)


def test_a_message_that_is_popped_after_the_consumer_has_stopped_goes_back(consumer, server):
    """For `subclasses._Channel.finish_pop`."""
    with pytest.raises(Empty):
        consumer.channel.connection.cycle.get(None, timeout=0.01)  # sends a BRPOP, and doesn't wait for its reply
    consumer.channel.connection._callbacks.clear()  # all that a cancel has done while that BRPOP is in flight
    server.lpush("q", task_message(SUBMIT_TASK, "late", [], "q", 0))
    consumer.channel.finish_pop()
    assert (server.llen("q"), consumer.received) == (1, [])


def test_steps_that_wait_are_popped_together_by_priority_up_to_the_free_slots_and_any_other_task(consumer, server):
    """For `subclasses._Channel._brpop_read`."""
    consumer.qos(prefetch_count=6)
    receive(consumer, server, "aw-1-held")
    consumer.received.clear()
    low = "q" + consumer.channel.sep + "9"
    for queue, task_id in (low, "aw-1-e"), (low, "aw-1-f"), (low, "aw-1-g"), ("q", "aw-1-a"), ("q", "aw-1-b"):
        server.lpush(queue, task_message(RUN_TASK, task_id, [], "q", 0))
    server.lpush("q", task_message(SUBMIT_TASK, "a-submit", [], "q", 0))
    popped = []
    for _ in range(2):
        consumer.connection.drain_events(timeout=30)
        popped.append([message.headers["id"] for message in consumer.received])
        consumer.received.clear()
    assert popped == [["aw-1-a", "aw-1-b"], ["a-submit", "aw-1-e", "aw-1-f"]]
    assert server.llen(low) == 1


def test_a_channel_can_be_told_not_to_restore_its_messages():
    """For `subclasses._Channel.close`."""
    assert "restore_unacked_once" in names_used_by(VIRTUAL + "Channel.close")
    assert "do_restore" in names_used_by(VIRTUAL + "QoS.restore_unacked_once")


def test_the_broker_and_the_result_backend_connect_through_the_link(app, consumer):
    """For `subclasses._Channel._connparams` and `subclasses.Backend._get_pool`."""
    link = subclasses.link_of(app)
    for pool in (consumer.channel.pool, consumer.channel.async_pool, app.backend.client.connection_pool):
        assert issubclass(pool.connection_class, link.pool_arguments["connection_class"])
        assert pool.connection_kwargs["link"] is link


def test_a_stopping_worker_does_not_retry_connecting(app, redis_server, monkeypatch):
    """For `subclasses.Transport.establish_connection` and `subclasses.Consumer.ensure_connected`."""
    redis_server.stop()
    monkeypatch.setattr(state, "should_stop", 0)
    retries = []
    with pytest.raises(OperationalError, match="this worker is stopping"), app.connection() as connection:
        connection.ensure_connection(lambda *error: retries.append(error), max_retries=1, interval_start=0)
    assert retries == []
    with pytest.raises(WorkerShutdown):
        state.maybe_shutdown()
    assert "ensure_connection" in names_used_by(CONSUMER + "ensure_connected")


def test_the_pools_of_a_users_app_are_tracked(redis_url):
    """For `internals.track_redis_pools`. tests/transport/test_sentinel.py covers the Sentinel classes."""
    internals.track_redis_pools()
    with Celery(broker=redis_url, backend=redis_url, set_as_current=False) as app, app.connection() as connection:
        channel = connection.default_channel
        pools = [channel.async_pool, app.backend.client.connection_pool]
        assert all(pool in internals.redis_pools() for pool in pools)
        assert list(connections_of(channel.async_pool))


def test_the_embedded_pool_runs_tasks_on_our_executor():
    """For `pool.EmbeddedPool`."""
    pool, seen = EmbeddedPool(1, app=Celery("embedded", set_as_current=False)), []
    pool.apply_async(lambda *_: current_app.main, ("a task", "t1", {}), callback=seen.append).wait(30)
    pool.stop()
    assert seen == ["embedded"]


def test_a_submits_request_shows_no_arguments_and_is_listed_while_in_progress(app):
    """For `requests.py`."""
    message = TaskMessage(SUBMIT_TASK, id="t1", args=["nobody", "hush"], argsrepr="hush", kwargsrepr="hush")
    request = SubmitRequest(message, app=app, task=app.tasks[SUBMIT_TASK])
    shown = [request.argsrepr, request.kwargsrepr, request.info(), request.request_dict["argsrepr"], repr(request)]
    assert "hush" not in str(shown)
    assert request.kwargsrepr == "{'run_id': 't1'}"
    state.task_reserved(request)
    assert is_submit_in_progress("t1")
    state.task_ready(request)
    assert not is_submit_in_progress("t1")


def test_a_request_sends_events_under_other_ids_through_its_eventer(app):
    """For `StepRequest.show`."""
    sent = []
    eventer = SimpleNamespace(send=lambda kind, uuid, **_: sent.append((kind, uuid)))
    request = StepRequest(TaskMessage(RUN_TASK, id="t1"), app=app, task=app.tasks[RUN_TASK], eventer=eventer)
    request.show(Part("t2", "support.model", ending=DONE))
    request.on_success((False, None, 0.1))
    assert sent == [("task-received", "t2"), ("task-started", "t2"), ("task-succeeded", "t2")]


def test_a_dispatchers_batch_can_be_flushed_alone(app):
    """For `Relay.finish`."""
    assert parameters(app.events.Dispatcher.flush) == "errors, groups"
