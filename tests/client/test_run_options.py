"""A run's `session_state`, and a session's metrics, directly and through the gateway."""

import pytest

from agent_workers import Client, LimitExceeded


@pytest.fixture
def client(address):
    with Client(**address) as client:
        yield client


def test_a_runs_session_state_is_stored_and_the_stand_in_adds_up_its_session(client):
    agent = client.agent("echo")
    tokens = agent.run("Hi", session_state={"plan": {"seats": [1, None]}}).metrics["total_tokens"]
    assert client.get_session(agent.session_id).state["plan"] == {"seats": [1, None]}
    assert [agent.session_metrics.total_tokens] == tokens


def test_the_stand_in_says_that_it_cannot_read_an_agents_own_storage(client):
    (agent := client.agent("private")).run("Hi")
    with pytest.raises(ValueError, match="its own storage"):
        agent.session_metrics  # noqa: B018


def test_session_state_that_would_change_or_be_lost_on_its_way_is_refused(client):
    for value in ((1, 2), {1: "a"}, {"a"}, float("nan"), "a\x00"):
        with pytest.raises(ValueError, match=r"session_state.*the key 'odd' must hold plain JSON"):
            client.submit("echo", "Hi", session_state={"fine": 1, "odd": value})
    with pytest.raises(ValueError, match="takes no session_state"):
        client.submit("echo", "Hi", session_id="s", on_busy="steer", session_state={"a": 1})
    with pytest.raises(LimitExceeded, match="session_state"):
        client.submit("echo", "Hi", session_state={"long": "x" * 2_000_000})
