"""Forks through every client, and over plain HTTP. `tests/control/test_forks.py` has what a fork takes over."""

from datetime import timedelta

import pytest

from agent_core import Agent, Image, Message
from agent_workers import UnknownRun
from tests.client.pairs import two_clients
from tests.support.gateway import City


def test_a_fork_goes_on_with_another_agent_and_a_message(client):
    run = client.submit("context", "Whose?", user_id="ann")
    answer = run.result(30).content
    assert [step.request for step in run.steps() if step.kind == "model"] == [1, 2]
    fork = run.fork(at=2, agent="echo", message="Sure?")
    assert fork.result(30).content == f"Whose? |  | {answer} | Sure?"
    assert (fork.agent, fork.user_id, fork.forked_from, fork.forked_at) == ("echo", "ann", run.run_id, 2)
    assert (client.get(run.run_id).forks, client.get(fork.run_id).forked_from) == ([fork.run_id], run.run_id)


@two_clients
def test_a_forks_result_is_typed_by_its_agent_and_its_message_may_have_media(client):
    run = client.submit(Agent(name="city", response_model=City), "Which?")
    run.result(30)
    assert isinstance(run.fork(1).result(30).content, City)
    with_image = Message(role="user", content="This", images=[Image(content=b"four")])
    assert run.fork(1, Agent(name="eyes"), with_image).result(30).content == "[4]"


@two_clients
def test_a_number_out_of_range_is_refused_with_the_range(client):
    run = client.submit("context", "Whose?")
    run.result(30)
    for at in (0, -1, 3, 10**30, True, "1", 1.0, None):
        with pytest.raises(ValueError, match="from 1 to 2"):
            run.fork(at)
    assert len(client.list()) == 1


@two_clients
def test_forgetting_a_user_deletes_their_forks(client):
    run = client.submit("echo", "Secret", user_id="ann")
    run.result(30)
    (fork := run.fork(1)).result(30)
    client.forget_user("ann")
    with pytest.raises(UnknownRun):
        client.get(fork.run_id)
    assert client.get_session(fork.session_id) is None


def test_the_route_keeps_to_its_tenant_and_its_quota_and_opens_no_file(stack, tenant):
    (run := tenant.client().submit("echo", "Hi")).result(30)
    http, path = tenant.http(), f"/v1/runs/{run.run_id}/fork"
    made = http.post(path, json={"at": 1})
    assert (made.status_code, made.headers["Location"]) == (202, f"/v1/runs/{made.json()['run_id']}")
    for at in (2, True, "1"):
        refused = http.post(path, json={"at": at})
        assert (refused.status_code, "from 1 to 1" in refused.json()["detail"]) == (422, True)
    with_path = {"role": "user", "keep_in_history": True, "images": [{"filepath": __file__}]}
    assert "never opens" in http.post(path, json={"at": 1, "message": with_path}).json()["detail"]
    assert stack.new_tenant().http().post(path, json={"at": 1}).status_code == 404

    tenant.client().submit("echo", "Later", start_at=timedelta(days=1))
    full = stack.another_gateway(api_keys={tenant.name: tenant.key}, max_pending_runs=1)
    assert http.post(full.url + path, json={"at": 1}).status_code == 429
