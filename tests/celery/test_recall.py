"""Summaries and memories of an agent whose stores only its workers can reach."""

import pytest

from agent_core import Agent, Memory, SqliteMemoryDb, SqliteStorage
from agent_core.testing import ScriptedModel, call
from agent_workers import Client, RunFailed, Unavailable
from agent_workers.client import lookups as recall
from agent_workers.testing import embedded


@pytest.fixture
def urls(tmp_path, redis_url):
    return {"database_url": f"sqlite:///{tmp_path}/ledger.db", "redis_url": redis_url}


@pytest.fixture
def agent(tmp_path):
    def scribe(request):
        return call("add_memory", memory="Likes tea") if request.tools else {"summary": "About tea"}

    return Agent(
        name="own",
        model=ScriptedModel("Noted"),
        storage=SqliteStorage("sessions", db_file=tmp_path / "own.db"),
        memory=Memory(ScriptedModel(scribe, id="scribe"), SqliteMemoryDb("memories", db_file=tmp_path / "own.db")),
        enable_user_memories=True,
        enable_session_summaries=True,
    )


def test_a_worker_answers_from_the_agents_stores_for_the_callers_tenant_only(agent, urls):
    with embedded(agent, **urls) as other, Client(**urls, tenant="acme") as acme:
        acme.submit("own", "I like tea", session_id="s", user_id="ann").result(60)
        assert [each.memory for each in acme.agent("own").get_user_memories("ann")] == ["Likes tea"]
        assert acme.agent("own").get_session_summary("s", "ann").summary == "About tea"
        assert other.agent("own").get_user_memories("ann") == []
        assert other.agent("own").get_session_summary("s", "ann") is None


def test_a_stores_error_reaches_the_caller(agent, urls, monkeypatch):
    def fail(*_):
        raise OSError("The disk is away.")

    monkeypatch.setattr(SqliteMemoryDb, "read", fail)
    with embedded(agent, **urls) as client, pytest.raises(RunFailed, match="The disk is away"):
        client.agent("own").get_user_memories("ann")


def test_a_worker_without_the_agent_gives_no_answer_and_the_caller_is_told(agent, urls, monkeypatch):
    with embedded(agent, **urls):
        monkeypatch.setattr(recall, "TIMEOUT_SECONDS", 0.3)
    with (
        embedded(Agent(name="another", model=ScriptedModel()), **urls) as client,
        pytest.raises(Unavailable, match=r"no worker with that agent answered on queue 'agents' within 0\.3 s"),
    ):
        client.agent("own").get_user_memories("ann")
