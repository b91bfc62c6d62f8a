"""The task `agent_workers.submit`, from a plain producer. The worker has one slot, so a task that waited would hang."""

import base64
import gc
import json
import uuid

import pytest
import redis
from celery import chain, chord, group
from celery.exceptions import ChordError, TaskRevokedError

from agent_core import Agent, RunStatus, tool
from agent_core.errors import Conflict, ModelProviderError
from agent_core.models.base import Reply
from agent_core.testing import ScriptedModel, call
from agent_workers import Client, UnknownAgent
from agent_workers.testing import embedded
from tests.celery.support import PATIENCE, SUBMIT, ask, producer_on
from tests.support.waiting import wait_until


@tool(requires_confirmation=True)
def refund() -> str:
    return "refunded"


@tool(retries=1, delay_between_retries=3600)
def stall() -> str:
    raise RuntimeError("not yet")


def echo():
    return Agent(name="echo", model=ScriptedModel(lambda request: f"<{request.messages[-1].text}>"))


def refuse(request):
    raise ModelProviderError("The model is away.", 400)


@pytest.fixture(scope="module")
def client(module_redis, module_database):
    agents = [
        echo(),
        Agent(name="wordy", model=ScriptedModel(Reply("First,", cut=True))),
        Agent(name="broken", model=ScriptedModel(refuse)),
        Agent(name="careful", model=ScriptedModel(call("refund"), "Done"), tools=[refund]),
        Agent(name="stalled", model=ScriptedModel(call("stall"), "Done"), tools=[stall]),
    ]
    with embedded(agents, concurrency=1, redis_url=module_redis.url, database_url=module_database) as client:
        yield client
    gc.collect()  # the results of tasks that the worker sent unsubscribe when they go, which needs Redis


@pytest.fixture
def app(client, module_redis):
    with producer_on(module_redis.url) as app:
        yield app


@pytest.fixture
def sent(module_redis):
    """The names and arguments of the producer's own tasks, which nobody takes from Celery's default queue."""

    def read():
        messages = [json.loads(raw) for raw in server.lrange("celery", 0, -1)]
        return sorted((each["headers"]["task"], json.loads(base64.b64decode(each["body"]))[0]) for each in messages)

    with redis.from_url(module_redis.url) as server:
        server.delete("celery")
        yield read


def replies(run):
    return [step.status for step in run.steps() if step.name == "reply"]


def stalled(client, task):
    wait_until(lambda: task.id in [run.run_id for run in client.list(agent="stalled")])
    run = client.get(task.id)
    wait_until(lambda: run.steps()[-1].status == "delayed")
    return run


def test_get_gives_the_response_of_the_run_that_has_the_tasks_id(app, client):
    task = ask(app, "echo", message="Hi", user_id="ann", metadata={"order": 7}).delay()
    response = task.get(PATIENCE)
    run = client.get(task.id)
    assert response == run.result().to_dict()
    assert (response["content"], run.user_id, run.metadata) == ("<Hi>", "ann", {"order": 7})


def test_the_agent_and_the_message_may_be_positional(app):
    assert app.send_task(SUBMIT, ["echo", "Hi"], queue="agents").get(PATIENCE)["content"] == "<Hi>"


def test_a_run_belongs_to_the_tenant_that_the_task_names(app, module_redis, module_database):
    task = ask(app, "echo", message="Hi", tenant="acme").delay()
    task.get(PATIENCE)
    with Client(database_url=module_database, redis_url=module_redis.url, tenant="acme") as acme:
        assert [run.run_id for run in acme.list()] == [task.id]


def test_a_chain_hands_each_runs_content_to_the_next(app):
    steps = chain(ask(app, "echo", message="a"), ask(app, "echo"), ask(app, "echo", message="Check:"))
    assert steps().get(PATIENCE)["content"] == "<Check:\n\n<<a>>>"


def test_a_group_gives_its_responses_in_order(app):
    responses = group([ask(app, "echo", message=word) for word in "abc"], app=app)().get(PATIENCE)
    assert [response["content"] for response in responses] == ["<a>", "<b>", "<c>"]


def test_a_chords_body_starts_once_with_every_runs_content(app):
    header = [ask(app, "echo", message="a"), chain(ask(app, "echo", message="b"), ask(app, "echo"))]
    assert chord(header, app=app)(ask(app, "echo")).get(PATIENCE)["content"] == "<<a>\n\n<<b>>>"


def test_a_failed_run_fails_its_chord(app):
    body = chord([ask(app, "echo", message="a"), ask(app, "broken", message="b")], app=app)(ask(app, "echo"))
    wait_until(body.ready, PATIENCE)
    assert isinstance(body.result, ChordError)
    assert "The model is away" in str(body.result)


def test_callbacks_get_the_response_on_the_producers_default_queue(app, sent):
    links = {"link": [app.signature("first"), app.signature("second", [2])], "link_error": app.signature("never")}
    response = ask(app, "echo", message="Hi").apply_async(**links).get(PATIENCE)
    assert sent() == [("first", [response]), ("second", [response, 2])]


def test_a_failed_run_raises_its_error_calls_errbacks_and_fails_its_chain(app, sent):
    first = ask(app, "broken", message="Hi").on_error(app.signature("alert"))
    last = chain(first, app.signature("never"))()
    with pytest.raises(ModelProviderError, match="The model is away"):
        last.get(PATIENCE)
    assert wait_until(sent) == [("alert", [last.parent.id])]
    assert last.state == "FAILURE"


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"agent": "nobody"}, UnknownAgent, "known: broken, careful, echo"),
        ({"agent": None}, TypeError, "needs an agent's name"),
        ({"colour": "red"}, TypeError, "no argument 'colour'"),
        ({"task": "x"}, TypeError, "no argument 'task'"),
        ({"priority": "urgent"}, ValueError, "priority"),
        ({"until": "dawn"}, ValueError, "until must be"),
        ({"run_id": "another"}, ValueError, "task_id"),
        ({"tenant": 7}, ValueError, "tenant"),
        ({"message": "x" * 1_000_001}, ValueError, "MAX_MESSAGE_BYTES"),
        ({"images": [{"filepath": "photo.png"}]}, ValueError, "never opens"),
        ({"webhook": "http://127.0.0.1/"}, ValueError, "WEBHOOK_HOSTS"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_bad_argument_fails_the_task_with_its_cause(app, client, sent, arguments, error, cause):
    task = ask(app, **{"agent": "echo", "message": "Hi", **arguments}).apply_async(link_error=app.signature("alert"))
    with pytest.raises(error, match=cause):
        task.get(PATIENCE)
    assert wait_until(sent) == [("alert", [task.id])]
    assert task.id not in [run.run_id for run in client.list()]


def test_a_submit_that_is_delivered_again_starts_one_run_and_one_callback(app, client, sent):
    tag = str(uuid.uuid4())
    submit = ask(app, "echo", message="Hi", tags=[tag]).set(task_id=tag, link=app.signature("after"))
    submit.delay()
    submit.delay().get(PATIENCE)
    submit.delay()
    ask(app, "echo", message="Behind it").delay().get(PATIENCE)
    assert [run.run_id for run in client.list(tag=tag)] == [tag]
    assert len(sent()) == 1


def test_tasks_with_one_idempotency_key_all_get_the_one_runs_response(app, client):
    submit = ask(app, "stalled", message="Hi", idempotency_key="once")
    first = submit.clone().delay()
    run = stalled(client, first)
    second = submit.clone().delay()
    ask(app, "echo", message="Behind it").delay().get(PATIENCE)
    run.cancel()
    responses = [first.get(PATIENCE), second.get(PATIENCE), submit.clone().delay().get(PATIENCE)]
    assert {(response["run_id"], response["status"]) for response in responses} == {(first.id, "CANCELLED")}
    with pytest.raises(Conflict, match="different request"):
        ask(app, "stalled", message="Bye", idempotency_key="once").delay().get(PATIENCE)


def test_a_pause_finishes_the_task_and_the_ending_doesnt_do_so_again(app, client, sent):
    task = ask(app, "careful", message="Refund").apply_async(link=app.signature("after"))
    assert task.get(PATIENCE)["status"] == "PAUSED"
    run = client.get(task.id)
    [asked] = run.result().tools
    asked.confirmed = True
    run.resume([asked])
    wait_until(lambda: replies(run) == ["completed", "completed"])
    assert (run.result().content, len(sent())) == ("Done", 1)


def test_with_until_end_a_chain_goes_on_only_once_the_pause_is_answered(app, client):
    last = chain(ask(app, "careful", message="Refund", until="end"), ask(app, "echo"))()
    wait_until(lambda: last.parent.id in [run.run_id for run in client.list(agent="careful")])
    run = client.get(last.parent.id)
    [asked] = run.result(PATIENCE).tools
    wait_until(lambda: replies(run) == ["completed"])
    assert (last.parent.state, last.state) == ("PENDING", "PENDING")

    asked.confirmed = True
    run.resume([asked])
    assert last.get(PATIENCE)["content"] == "<Done>"


def test_a_paused_run_has_nothing_to_hand_to_the_next(app):
    with pytest.raises(Conflict, match="is PAUSED"):
        chain(ask(app, "careful", message="Refund"), ask(app, "echo"))().get(PATIENCE)


@pytest.mark.parametrize("tenant", ["", "zeta"])
def test_revoking_the_task_cancels_its_run_and_stops_its_chain(
    app, client, module_redis, module_database, sent, tenant
):
    last = chain(ask(app, "stalled", message="Hi", tenant=tenant), app.signature("never"))()
    with Client(database_url=module_database, redis_url=module_redis.url, tenant=tenant) as its_client:
        run = stalled(its_client, last.parent)
        last.parent.revoke()
        assert run.result(PATIENCE).status is RunStatus.cancelled
        wait_until(lambda: replies(run) == ["completed"])
    with pytest.raises(TaskRevokedError):
        last.get(PATIENCE)
    assert (last.state, sent()) == ("REVOKED", [])


def test_a_result_says_when_the_token_limit_cut_the_answer(app):
    result = app.send_task(SUBMIT, kwargs={"agent": "wordy", "message": "Hi"}, queue="agents")
    assert result.get(PATIENCE)["finish_reason"] == "length"
