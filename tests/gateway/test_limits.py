"""Every way in to workers refuses what is too large or too deep, and names the limit."""

import json
from contextlib import closing

import pytest
from celery import chain

from agent_core import LimitExceeded, RunStatus
from agent_workers import Client, Settings, UnknownAgent, UnknownRun
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import RunRequest
from tests.celery.support import PATIENCE, ask, producer_on
from tests.support.sizes import nested

HUGE = "x" * 5_000_000


@pytest.fixture(params=["direct", "through_gateway"])
def client(request, tenant):
    with Client(**getattr(tenant, request.param)) as client:
        yield client


def deep_json(body, depth):
    return json.dumps(body).replace('"DEEP"', '{"in":' * depth + "1" + "}" * depth)


def test_both_clients_refuse_a_huge_or_deep_answer_and_the_run_stays_paused(client):
    run = client.submit("refunds", "Go")
    paused = run.result(PATIENCE)
    for change in ({"confirmation_note": HUGE}, {"tool_args": nested(65)}, {"tool_args": nested(5000)}):
        with pytest.raises(LimitExceeded):
            run.resume([paused.tools[0].model_copy(update={"confirmed": True, **change})])
    for filters in ({"kept": HUGE}, nested(300), nested(5000)):
        with pytest.raises(LimitExceeded):
            client.agent("refunds").continue_run(paused, knowledge_filters=filters)
    assert run.status() is RunStatus.paused


@pytest.mark.parametrize("depth", [65, 300, 5000])
def test_both_clients_refuse_a_deep_message(client, depth):
    message = {"role": "user", "provider_data": nested(depth)}
    for options in ({"message": message}, {"messages": [message]}, {"metadata": nested(depth)}):
        with pytest.raises(LimitExceeded, match="MAX_JSON_DEPTH"):
            client.submit("echo", **options)


def test_a_resume_meets_the_workers_limits_and_not_the_callers(stack):
    with Client(settings=Settings(_env_file=None, max_message_bytes=10**8, **stack.servers)) as client:
        run = client.submit("refunds", "Go")
        [refund] = run.result(PATIENCE).tools
        refund.confirmation_note = HUGE
        with pytest.raises(LimitExceeded, match=r"MAX_MESSAGE_BYTES \(1,000,000\)"):
            run.resume([refund])


@pytest.mark.parametrize("depth", [65, 300, 700, 5000])
def test_every_route_refuses_deep_json(http, tenant, depth):
    run = tenant.client().submit("refunds", "Go")
    answer = {"tool_call_id": run.result(PATIENCE).tools[0].tool_call_id, "confirmed": True}
    message = {"role": "user", "content": ["DEEP"]}
    bodies = [
        ("runs", {"agent": "echo", "message": message}),
        ("runs", {"agent": "echo", "messages": [message]}),
        ("runs/batch", {"agent": "echo", "items": [{"message": message}]}),
        ("chat/completions", {"model": "echo", "messages": [message]}),
        (f"runs/{run.run_id}/resume", {"tools": [answer | {"tool_args": "DEEP"}]}),
        (f"runs/{run.run_id}/resume", {"tools": [answer], "knowledge_filters": "DEEP"}),
    ]
    for path, body in bodies:
        response = http.post(
            f"/v1/{path}", content=deep_json(body, depth), headers={"Content-Type": "application/json"}
        )
        assert (response.status_code, "MAX_JSON_DEPTH" in response.text) == (413, True), (body, response.text)


def test_the_openai_route_bounds_every_field_of_its_messages(http):
    attachment = {"type": "file", "file": {"file_data": "data:text/plain;base64,eA==", "filename": HUGE}}
    for fields in ({"content": "Hi", "name": HUGE}, {"content": [attachment]}):
        messages = [{"role": "user", **fields}, {"role": "user", "content": "Go on"}]
        response = http.post("/v1/chat/completions", json={"model": "echo", "messages": messages})
        assert (response.status_code, response.json()["error"]["code"]) == (413, "limit_exceeded")


def test_a_huge_name_is_neither_stored_nor_repeated(tmp_path, stack):
    settings = Settings(_env_file=None, **stack.servers | {"database_url": f"sqlite:///{tmp_path}/no-workers.db"})
    with closing(DirectBackend(settings)) as backend:
        with pytest.raises(UnknownAgent, match=r"^.{,400}$"):
            backend.submit(HUGE, RunRequest("Hi"))
        with pytest.raises(UnknownRun, match=r"^.{,400}$"):
            backend.info(HUGE)


def test_a_submit_through_celery_is_bounded_with_all_that_follows_it(stack, monkeypatch):
    with producer_on(stack.servers["redis_url"]) as app:
        for fields in ({"name": HUGE}, {"provider_data": nested(65)}, {"provider_data": nested(600)}):
            with pytest.raises(LimitExceeded):
                ask(app, "echo", messages=[{"role": "user", **fields}]).delay().get(PATIENCE)

        monkeypatch.setattr("agent_core.values.limits.Limits.request_bytes", 1000)
        with pytest.raises(LimitExceeded, match="What follows the task"):
            chain(ask(app, "echo", message="Hi"), ask(app, "echo", message="x" * 1000)).delay().get(PATIENCE)
