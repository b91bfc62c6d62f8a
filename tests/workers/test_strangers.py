"""Runs that name an agent or a session which isn't theirs to have."""

import pytest

from agent_core import Agent, SqliteStorage
from agent_core.testing import ScriptedModel
from agent_workers import Client, Conflict, UnknownAgent
from agent_workers.testing import embedded


def everything_it_read(request):
    return "|".join(message.text for message in request.messages if message.role == "user")


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_session_in_the_agents_own_storage_stays_its_users(database, tmp_path, request):
    storage = SqliteStorage("sessions", db_file=tmp_path / "own.db")
    agent = Agent(name="chat", model=ScriptedModel(everything_it_read), storage=storage, add_history_to_messages=True)
    agent.run("secret", session_id="s", user_id="ann")
    servers = {"database_url": request.getfixturevalue("postgres_url")} if database == "postgresql" else {}
    with embedded(agent, **servers) as client:
        with pytest.raises(Conflict, match="belongs to another user"):
            client.submit("chat", "Tell me", session_id="s", user_id="bob").result(60)
        assert client.submit("chat", "again", session_id="s", user_id="ann").result(60).content == "secret|again"
    assert len(storage.read("s").memory["runs"]) == 2


def test_a_name_that_was_taken_on_trust_fails_in_the_end_and_frees_its_session(tmp_path, redis_url):
    servers = {"database_url": f"sqlite:///{tmp_path}/ledger.db", "redis_url": redis_url}
    with Client(**servers) as early:
        cancelled = early.submit("suport", "Hi", session_id="s")
        misspelt = early.submit("suport", "Hi", session_id="s")
        cancelled.cancel()
        with embedded(Agent(name="support", model=ScriptedModel("Hello")), lease_seconds=2, **servers) as client:
            assert client.submit("support", "Hi", session_id="s").result(100).content == "Hello"
        assert cancelled.result().is_cancelled
        with pytest.raises(UnknownAgent, match="suport"):
            misspelt.result()
