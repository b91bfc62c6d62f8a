"""The database goes back in time, while workers, readers and Redis remember what it has lost."""

import sqlite3
import threading
from contextlib import closing, suppress
from itertools import count

import pytest

from agent_core import Agent, Memory, SqliteStorage
from agent_core.perform.persist import persist
from agent_core.testing import ScriptedModel, call
from agent_workers import Client, Unavailable
from agent_workers.ledger.states import StoredState
from agent_workers.testing import embedded
from tests.control.rig import PATIENCE, Hold
from tests.proofs.stage import Stage
from tests.scenarios.scripts import add, make
from tests.support.standby import Standby
from tests.support.waiting import wait_until

IN_FLIGHT = 36
"""A sequence skips up to 32 numbers in a failover."""


def reconnected(client):
    def answers():
        with suppress(Unavailable):
            return client.list(limit=1) is not None

    wait_until(answers, PATIENCE)


def everything(request):
    return " ".join(message.text for message in request.messages if message.text)


def test_no_tenant_is_sent_the_conversation_of_a_run_that_was_lost(primary, redis_url):
    hold, servers = Hold(), {"database_url": primary.url, "redis_url": redis_url}
    agent = Agent(name="chat", model=ScriptedModel(call("hold"), everything), tools=[hold.tool])
    with (
        embedded(agent, concurrency=2 * IN_FLIGHT, **servers),
        Client(tenant="ann", **servers) as ann,
        Client(tenant="bob", **servers) as bob,
    ):
        standby = Standby(primary)
        for number in range(IN_FLIGHT):
            ann.submit("chat", "Ann's secret", run_id=f"r{number}")
        hold.entered(IN_FLIGHT)
        standby.take_over()
        hold.abandoned()
        hold.release()

        reconnected(bob)
        runs = [bob.submit("chat", "Bob's question", run_id=f"r{number}") for number in range(IN_FLIGHT)]
        assert {run.result(PATIENCE).content for run in runs} == {"Bob's question released"}
        assert not any("Ann" in event.to_json() for run in runs for event in run.events())


def test_a_run_that_is_redone_goes_on_from_its_new_history(primary, redis_url):
    first, second, numbers = Hold(name="first"), Hold(name="second"), count(1)

    def draw() -> str:
        return f"draw {next(numbers)}"

    model = ScriptedModel(call("first"), call("draw"), call("second"), everything)
    agent = Agent(name="lottery", model=model, tools=[first.tool, draw, second.tool])
    servers = {"database_url": primary.url, "redis_url": redis_url, "lease_seconds": 2}
    with embedded(agent, **servers) as client:
        run = client.submit("lottery", "Go")
        first.entered()
        standby = Standby(primary)
        first.release()
        second.entered()
        standby.take_over()
        second.abandoned()
        second.release()

        reconnected(client)
        assert run.result(PATIENCE).content == "Go released draw 2 released"


def test_a_commit_builds_on_no_state_that_a_lost_commit_wrote(primary):
    def shrink(agent) -> None:
        agent.session_state["book"] = "short"

    script = [call("shrink"), *[call("add", a=1, b=1)] * 4], "Done"
    with Stage(primary.url) as stage:
        stage.submit(make(*script, tools=[shrink, add], session_state={"book": "long" * 10_000}))
        lost, surviving = stage.work_up_to("tool"), stage.work_up_to("tool")
        standby = Standby(primary)
        stage.commit(lost, stage.perform(lost))
        surviving.stored = StoredState.read(stage.ledger, surviving.run, surviving.step.effect)
        outcome = stage.perform(surviving)
        standby.take_over()
        reconnected(stage.client)
        state = stage.commit(surviving, outcome).decision.state
        assert state.session_state["book"] == "long" * 10_000


@pytest.mark.parametrize("session_id", ["named", None])
def test_a_lost_run_that_was_being_stored_leaves_no_session_or_memory(primary, redis_url, monkeypatch, session_id):
    def store_after_a_failover(effect, scope):
        scope.transcript()
        standby.take_over()
        reconnected(client)
        assert not scope.is_current()  # asking reconnects, so the writes meet no error, as behind a pooler
        try:
            return persist(effect, scope)
        finally:
            tried.set()

    def stored():
        return client.list_sessions(), client.agent("chat").get_user_memories(user_id="ann")

    memory, tried = Memory(ScriptedModel(call("add_memory", memory="Likes tea"), id="scribe")), threading.Event()
    agent = Agent(name="chat", model=ScriptedModel("Lost"), memory=memory, enable_user_memories=True)
    monkeypatch.setattr("agent_core.perform.effect.persist", store_after_a_failover)
    with embedded(agent, database_url=primary.url, redis_url=redis_url) as client:
        assert stored() == ([], [])  # which creates the tables
        standby = Standby(primary)
        client.submit("chat", "Hi", user_id="ann", session_id=session_id)
        assert tried.wait(PATIENCE)
        assert stored() == ([], [])


def test_a_session_in_another_database_ends_with_the_answer_of_the_redone_run(primary, redis_url, tmp_path):
    hold, numbers = Hold(), count(1)
    storage = SqliteStorage("sessions", db_file=tmp_path / "own.db")
    model = ScriptedModel(call("hold"), lambda _: f"Answer {next(numbers)}")
    agent = Agent(name="chat", model=model, tools=[hold.tool], storage=storage)
    with embedded(agent, database_url=primary.url, redis_url=redis_url, lease_seconds=2) as client:
        run = client.submit("chat", "Go", session_id="s")
        hold.entered()
        standby = Standby(primary)
        hold.release()
        assert run.result(PATIENCE).content == "Answer 1"
        standby.take_over()

        reconnected(client)
        assert run.result(PATIENCE).content == "Answer 2"
    assert [run.content for run in storage.runs("s")] == ["Answer 2"]


def test_a_worker_whose_registration_was_lost_makes_its_agents_known_again(primary, redis_url):
    servers = {"database_url": primary.url, "redis_url": redis_url, "lease_seconds": 2}
    with embedded(Agent(name="early", model=ScriptedModel()), **servers):
        standby = Standby(primary)
    with embedded(Agent(name="late", model=ScriptedModel("Here")), **servers) as client:
        assert client.submit("late", "Hi").result(PATIENCE).content == "Here"
        standby.take_over()
        reconnected(client)
        wait_until(lambda: "late" in client._backend.agents(), PATIENCE)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_key_of_a_run_is_not_given_out_again_after_a_restore(database, request, tmp_path, redis_url):
    path, primary = tmp_path / "ledger.db", request.getfixturevalue("primary") if database == "postgresql" else None
    with Client(database_url=primary.url if primary else f"sqlite:///{path}", redis_url=redis_url) as client:

        def keys():
            return [client._backend.run(run.run_id).id for run in client.submit_many("chat", ["Hi"] * IN_FLIGHT)]

        kept = keys()
        if primary:
            standby = Standby(primary)
            lost = keys()
            standby.take_over()
        else:
            with closing(sqlite3.connect(path)) as ledger, closing(sqlite3.connect(":memory:")) as backup:
                ledger.backup(backup)
                lost = keys()
                backup.backup(ledger)
        reconnected(client)
        given = [*kept, *lost, *keys()]
    assert given == sorted(set(given))
