"""`celery_tool` with a user's unchanged app and worker, and the task `agent_workers.signal`. Ours has one slot."""

import gc
import re
from datetime import timedelta

import pytest
import redis
from celery import Celery, Task, _state

from agent_core import Agent, ToolContext, workflow
from agent_core.testing import ScriptedModel, call
from agent_workers import Client, Conflict, celery_tool
from agent_workers.testing import embedded
from tests.celery.support import CELERY, PATIENCE, WORKER, ask, producer_on
from tests.support.fleet import Fleet
from tests.support.waiting import wait_until

SIGNAL = "agent_workers.signal"


@workflow
def listener(key: str, context: ToolContext):
    return context.wait_for(key)


@pytest.fixture(scope="module")
def tools(module_redis):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_state._tls, "current_app", None)  # the user's app makes itself the current one
        from tests.celery import users_app

        users_app.app.conf.broker_url = module_redis.url
        made = [
            celery_tool(users_app.ship),
            celery_tool(users_app.weigh),
            celery_tool(users_app.jam, retries=1, delay_between_retries=0),
            celery_tool(users_app.linger, timeout=timedelta(hours=2), name="wait"),
        ]
    with users_app.app:
        yield {each.name: each for each in made}


@pytest.fixture(scope="module")
def users_worker(tmp_path_factory, module_database, module_redis):
    with Fleet(tmp_path_factory.mktemp("shop"), module_database, module_redis.url) as fleet:
        yield fleet.start(*CELERY, "-A", "tests.celery.users_app", *WORKER, "-P", "solo")


@pytest.fixture(scope="module")
def servers(module_redis, module_database):
    return {"redis_url": module_redis.url, "database_url": module_database}


@pytest.fixture(scope="module")
def client(tools, users_worker, servers):
    model = ScriptedModel(lambda request: CALLS.get(request.messages[-1].text, "Done"))
    agents = [Agent(name="clerk", model=model, tools=list(tools.values())), listener]
    with embedded(agents, concurrency=1, max_message_bytes=5000, **servers) as client:
        yield client
    gc.collect()  # the results of tasks that the worker sent unsubscribe when they go, which needs Redis


@pytest.fixture
def app(client, module_redis):
    with producer_on(module_redis.url) as app:
        yield app


CALLS = {
    "ship": call("ship", day="2031-05-04"),
    "weigh": [call("weigh", parcel={"grams": grams}) for grams in (3, 0, 6000)],
    "jam": call("jam"),
    "wait": call("wait"),
}


def results(run):
    return [each.result for each in run.result(PATIENCE).tools]


def test_the_schema_is_the_tasks(tools):
    ship, weigh = tools["ship"].signature, tools["weigh"].signature
    assert tools["ship"].description == "Book a shipment."
    assert ship.schema["properties"] == {
        "day": {"type": "string", "format": "date", "description": "When it leaves."},
        "express": {"type": "boolean", "default": False},
    }
    assert (ship.schema["required"], list(weigh.schema["properties"]["parcel"]["properties"])) == (["day"], ["grams"])


def test_a_task_class_is_a_tool_but_a_function_or_a_task_that_a_model_cant_call_isnt():
    class Count(Task):
        """Count the stock."""

        name = "count"

        def run(self, item: str): ...

    def assign(agent: str): ...

    with Celery(set_as_current=False) as app:
        made = celery_tool(app.register_task(Count()))
        assert (made.name, made.description, list(made.properties)) == ("Count", "Count the stock.", ["item"])
        with pytest.raises(TypeError, match="its parameter 'agent'"):
            celery_tool(app.task(assign, shared=False))
        with pytest.raises(TypeError, match="takes a Celery task"):
            celery_tool(assign)


def test_a_tenants_task_gets_typed_arguments_and_gives_its_result_after_its_own_retry(client, servers):
    with Client(**servers, tenant="acme") as acme:
        run = acme.submit("clerk", "ship")
        assert results(run) == ["{'year': 2031, 'retries': 1}"]
        [key] = [step.name for step in run.steps() if step.kind == "signal"]
        with pytest.raises(Conflict):
            acme.signal(key, "another value")
        acme.delete_session(run.session_id)
        acme.signal(key, "another value")  # the result has gone with its run


def test_none_is_a_result_and_one_over_the_limit_is_an_error(client):
    small, nothing, large = client.submit("clerk", "weigh").result(PATIENCE).tools
    assert (small.result, nothing.tool_call_error, large.tool_call_error) == ("ggg", False, True)
    assert "The task ran, but its result was dropped" in large.result


def test_a_failure_names_the_task_and_a_retry_of_the_tool_sends_a_new_one(client, users_worker):
    [result] = results(client.submit("clerk", "jam"))
    first, second = re.findall(r"jam\[([\w-]+)\] received", users_worker.output)
    assert first != second
    assert result.endswith(f"jam failed. Its app stores no error, so see its worker's log for {second}.")


def test_it_holds_no_slot_while_it_waits_and_gives_up_at_its_timeout(client, module_redis):
    run = client.submit("clerk", "wait")
    wait_until(run.waiting_for, PATIENCE)
    assert results(client.submit("clerk", "ship"))

    client.skip(timedelta(hours=2))
    assert "didn't end within 7200 s" in results(run)[0]
    with redis.from_url(module_redis.url) as server:
        assert server.llen("unserved") == 1


def test_in_one_process_it_needs_workers_and_sends_nothing(tools, module_redis):
    with redis.from_url(module_redis.url) as server:
        before = server.llen("unserved")
        [failed] = Agent(model=ScriptedModel(call("wait"), "Done"), tools=[tools["wait"]]).run("Go").tools
        assert ("needs workers" in failed.result, server.llen("unserved")) == (True, before)


def test_a_plain_producer_signals_its_tenants_runs_once(app, client, servers):
    def send(*args, **kwargs):
        return app.send_task(SIGNAL, args, kwargs, queue="agents").get(PATIENCE)

    with Client(**servers, tenant="acme") as acme:
        ours, theirs = client.submit("listener", "paid"), acme.submit("listener", "paid")
        send("paid", 40)
        send(key="paid", value=40)
        send("paid", tenant="acme")
        assert (ours.result(PATIENCE).content, theirs.result(PATIENCE).content) == (40, None)
    with pytest.raises(Conflict, match="another value"):
        send("paid", 41)
    for wrong in ({}, {"key": "k", "task": 1}, {"key": 7}, {"key": "k", "tenant": 7}):
        with pytest.raises((TypeError, ValueError), match=r"key|tenant"):
            send(**wrong)


def test_in_a_chain_the_result_of_the_task_before_is_the_value(app, client):
    weigh = app.signature("tests.celery.users_app.weigh", [{"grams": 2}], queue="shop")
    (weigh | app.signature(SIGNAL, kwargs={"key": "weighed"}, queue="agents"))()
    assert ask(app, "listener", message="weighed").delay().get(PATIENCE)["content"] == "gg"
