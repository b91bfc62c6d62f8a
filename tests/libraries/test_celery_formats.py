"""`transport/celery_formats.py` against what Celery and kombu themselves keep in Redis.

A failure here means that a release has changed a format. Adapt that module before you raise the cap in pyproject.toml.
During a deploy, both releases of the library will read what we write, so the new format must suit the old one too.
"""

import json

import pytest
import redis
from celery import Celery, states
from celery.app.task import Context
from kombu import Queue

from agent_core.errors import UnknownRun
from agent_workers.celery_app.results import BackendResults, describe
from agent_workers.ledger.directory import ListNames, ResultStore
from agent_workers.redis_url import parse_redis_url
from agent_workers.transport import celery_formats
from agent_workers.transport.results import JsonResults, deleted


@pytest.fixture
def app(redis_url):
    with Celery(broker=redis_url, backend=redis_url, set_as_current=False) as app:
        yield app


@pytest.fixture
def server(redis_url):
    with redis.from_url(redis_url) as server:
        yield server


def test_our_envelope_is_the_one_that_celery_publishes(app, server):
    shown = {"shadow": "label", "root_id": "root", "parent_id": "parent", "retries": 2, "kwargsrepr": "{'a': 1}"}
    app.send_task("work", ["step"], task_id="t1", queue="q", ignore_result=True, argsrepr="()", priority=0, **shown)
    theirs = json.loads(server.rpop("q"))
    ours = json.loads(celery_formats.task_message("work", "t1", ["step"], "q", 0, **shown))

    assert ours.keys() == theirs.keys()
    assert (ours["content-type"], ours["content-encoding"]) == (theirs["content-type"], theirs["content-encoding"])
    assert ours["headers"].items() <= theirs["headers"].items()
    # Any unique text will do as the delivery tag. Nothing replies to our tasks, and the reprs are read from headers.
    del ours["properties"]["delivery_tag"]
    unneeded = ("delivery_tag", "reply_to", "argsrepr", "kwargsrepr")
    assert ours["properties"] == {name: value for name, value in theirs["properties"].items() if name not in unneeded}


def test_kombu_decodes_our_message_to_the_body_that_celery_sends(app, server):
    app.send_task("work", ["stép"], queue="q", ignore_result=True)
    server.lpush("q", celery_formats.task_message("work", "t1", ["stép"], "q", 0))
    with app.connection() as connection:
        queue = Queue("q")(connection.default_channel)
        theirs, ours = queue.get(no_ack=True), queue.get(no_ack=True)
    *arguments, canvas = theirs.decode()
    assert not any(canvas.values())
    assert ours.decode() == [*arguments, {}]
    assert (ours.delivery_tag, ours.headers["id"]) == ("t1", "t1")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ListNames()),
        (
            {"global_keyprefix": "shop:", "sep": ":", "priority_steps": [0, 5]},
            ListNames(prefix="shop:", separator=":", priority_steps=[0, 5]),
        ),
    ],
    ids=["by default", "with the app's own names"],
)
def test_kombu_pushes_each_priority_onto_the_left_of_the_list_that_we_name(app, server, options, names):
    app.conf.broker_transport_options = options
    for rank in range(10):
        app.send_task("work", task_id=f"t{rank}", queue="q", priority=rank, ignore_result=True)
        newest = server.lindex(celery_formats.list_name(names, "q", rank), 0)
        assert json.loads(newest)["headers"]["id"] == f"t{rank}"
        assert celery_formats.sent_at(newest) is None


def test_the_defaults_of_a_result_store_are_celerys(app, redis_url):
    url = parse_redis_url(redis_url)
    assert describe(app, url) == ResultStore(db=url.db)


def test_we_read_a_result_that_celery_has_stored(app, server):
    app.backend.store_result("t1", {"a": 1}, states.SUCCESS, request=Context(id="t1", group="g1"))
    stored = celery_formats.read_result(server, ResultStore(), "t1")
    assert (stored["status"], stored["result"], stored["group_id"]) == (celery_formats.SUCCESS, {"a": 1}, "g1")


def test_we_store_and_publish_a_failure_as_celery_does(app, server):
    def stored_by(store):
        with server.pubsub() as listener:
            listener.subscribe(key := "celery-task-meta-t1")
            assert listener.get_message(timeout=30)["type"] == "subscribe"
            store()
            assert listener.get_message(timeout=30)["data"] == server.get(key)
        assert 0 < server.ttl(key) <= ResultStore().expires
        with pytest.raises(UnknownRun):
            app.AsyncResult("t1").get(timeout=30)
        return json.loads(server.getdel(key)) | {"date_done": None}

    ours = stored_by(lambda: celery_formats.store_failure(server, ResultStore(), "t1", "g1", deleted()))
    request = Context(id="t1", group="g1")
    assert ours == stored_by(lambda: app.backend.store_result("t1", deleted(), states.FAILURE, request=request))


@pytest.mark.parametrize("ordered", [True, False], ids=["in a sorted set", "in a list"])
@pytest.mark.parametrize("through_celery", [False, True], ids=["by a client", "by a worker"])
def test_a_chords_part_is_replaced_by_the_one_that_celery_writes_for_a_failure(app, server, ordered, through_celery):
    app.conf.result_backend_transport_options = {"result_chord_ordered": ordered}

    def finish(group, task_id, index, state, result):
        app.backend.on_chord_part_return(Context(id=task_id, group=group, group_index=index), state, result)

    def parts(group):
        key = celery_formats.chord_parts_key(ResultStore(), group)
        return [json.loads(part) for part in celery_formats.read_chord_parts(server, key)]

    finish("ours", "t1", 0, states.SUCCESS, "secret")
    finish("theirs", "t1", 0, states.FAILURE, deleted())
    for group in ("ours", "theirs"):
        finish(group, "t2", 1, states.SUCCESS, "kept")
    results = BackendResults(app) if through_celery else JsonResults(server, ResultStore())
    results.replace_parts("ours", {"t1"}, celery_formats.FAILURE, deleted())
    assert parts("ours") == parts("theirs")
    assert len(parts("ours")) == 2
