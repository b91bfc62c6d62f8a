"""PostgreSQL's one-statement transitions store what the portable ones do."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from agent_core import Agent, ModelProviderError
from agent_core.testing import ScriptedModel, call
from agent_workers import Unavailable
from agent_workers.ledger import shortcuts
from agent_workers.ledger.database import Ledger
from agent_workers.testing import embedded
from tests.support.services import Postgres


def add(a: int, b: int) -> int:
    return a + b


def what_a_run_leaves(database_url):
    model = ScriptedModel(call("add", a=1, b=2), ModelProviderError("Busy", 503), "Three")
    agent = Agent(name="sums", model=model, tools=[add], retries=1, delay_between_retries=0.01)
    with embedded(agent, database_url=database_url) as client:
        run = client.submit("sums", "1 + 2", user_id="ann")
        events = [(event.id, event.event, event.content) for event in run.events()]
        steps = run.steps()
        session = client.get_session(run.session_id)
    assert all(abs(step.started_at.timestamp() - run.created_at) < 600 for step in steps)
    assert all(step.started_at <= step.finished_at for step in steps)
    ledger = Ledger(database_url)
    with ledger.connect() as connection:
        row = connection.execute(sa.text("SELECT status, entries, closing_entry, place, owner, agent_id FROM aw_runs"))
        stored = tuple(row.one())
    ledger.close()
    shown = [(step.kind, step.name, step.status, step.attempt, step.worker, step.error) for step in steps]
    return events, shown, stored, session.user_id, [run["content"] for run in session.memory["runs"]]


def test_a_run_leaves_the_same_rows_on_postgresql_as_on_sqlite(postgres_url, tmp_path, monkeypatch):
    taken, commit = [], shortcuts.commit
    monkeypatch.setattr(shortcuts, "commit", lambda *arguments: taken.append(now := commit(*arguments)) or now)

    assert what_a_run_leaves(postgres_url) == what_a_run_leaves(f"sqlite:///{tmp_path}/ledger.db")
    assert len(taken) == 6
    assert None not in taken


@pytest.mark.parametrize("local_handoff", [False, True])
def test_a_run_that_ends_while_another_joins_its_line_passes_the_turn(postgres_url, redis_url, local_handoff):
    agent = Agent(name="echo", model=ScriptedModel(lambda request: str(len(request.messages))))
    agent.add_history_to_messages, agent.num_history_runs = True, 100
    with embedded(agent, database_url=postgres_url, redis_url=redis_url, local_handoff=local_handoff) as client:

        def converse(_):
            first = client.submit("echo", "Hi")
            runs = [first, *(client.submit("echo", "Hi", session_id=first.session_id) for _ in range(4))]
            return [run.result(60).content for run in runs]

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(converse, range(8))) == [["1", "3", "5", "7", "9"]] * 8


def test_while_postgresql_is_down_every_read_says_so_and_afterwards_it_works_again(postgres):
    with Postgres() as server, closing(Ledger(server.url)) as ledger:
        assert ledger.fetch("SELECT 1", {}) == [(1,)]
        server.stop()
        for _ in range(2):  # on a connection that broke, then on one that can't be made
            with pytest.raises(Unavailable):
                ledger.fetch("SELECT 1", {})
        server.start()
        assert ledger.fetch("SELECT 1", {}) == [(1,)]


def test_no_commit_uses_a_pipeline_in_which_a_frozen_worker_would_keep_its_locks(postgres_url, monkeypatch):
    monkeypatch.delattr("psycopg.Cursor.executemany")
    monkeypatch.setattr(shortcuts, "commit", lambda *_: None)
    model = ScriptedModel([call("add", a=1, b=2), call("add", a=3, b=4)], "Done")
    with embedded(Agent(name="sums", model=model, tools=[add]), database_url=postgres_url) as client:
        run = client.submit("sums", "Both", tags=["one", "two"])
        assert [tool.result for tool in run.result(60).tools] == ["3", "7"]
