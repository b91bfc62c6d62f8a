"""PostgreSQL's one-statement transitions store what the portable ones do."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from agent_core import Agent, ModelProviderError, RunResponse, ToolContext
from agent_core.storage.session import SessionUpdate
from agent_core.storage.tables import SESSION_LOCK
from agent_core.support.engine import lock_name
from agent_core.testing import ScriptedModel, call
from agent_core.values.request import StateChanges
from agent_workers import Unavailable
from agent_workers.ledger import claims, commit, openings, shortcuts, stretches
from agent_workers.ledger.commit_plan import CommitPlan
from agent_workers.ledger.database import Ledger, is_outage
from agent_workers.ledger.rows import BEFORE_FIRST_ENTRY, EntryId
from agent_workers.ledger.tables import runs, steps
from agent_workers.testing import embedded
from tests.proofs.stage import LEASE_OWNER, Stage
from tests.scenarios.scripts import add, make
from tests.support.both_paths import BothPaths
from tests.support.services import Postgres


@pytest.fixture
def stage(postgres_url):
    with Stage(postgres_url) as stage:
        yield stage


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
    taken, real = [], shortcuts.commit
    monkeypatch.setattr(shortcuts, "commit", lambda *arguments: taken.extend(rows := real(*arguments)) or rows)

    assert what_a_run_leaves(postgres_url) == what_a_run_leaves(f"sqlite:///{tmp_path}/ledger.db")
    assert len(taken) == 6


def twice(a: int, ctx: ToolContext) -> int:
    return ctx.step("again", add, ctx.step("once", add, a, 0), a)


def test_the_comparison_covers_all_the_shortcuts(stage, both_paths):
    stage.submit(make(call("add", a=1, b=2), "Three", tools=[add]), session_id="named")
    stage.work()
    assert both_paths.compared == {"submit": 1, "claim": 5, "commit": 5}
    stage.submit(make(call("twice", a=1), "Two", tools=[twice]))
    stage.work()
    assert both_paths.compared["keep"] == 1  # the first step of a run changes its format


@pytest.mark.parametrize(
    ("shortcut", "spoil", "noticed"),
    [
        ("submit", lambda ledger, run, row, step: row.pop("owner"), "submit.runs.owner"),
        ("claim", lambda ledger, wanted, terms: terms.update(lease=1.0), "claim.steps.due"),
        ("commit", lambda ledger, commits: commits[0].changes.pop("agent_id"), "commit.runs.agent_id"),
        ("commit", lambda ledger, commits: commits[0].entry.update(records=None), "commit.journal.records"),
    ],
)
def test_the_comparison_notices_a_shortcut_that_stores_something_else(stage, monkeypatch, shortcut, spoil, noticed):
    real = getattr(shortcuts, shortcut)
    monkeypatch.setattr(shortcuts, shortcut, lambda *given: (spoil(*given), real(*given))[1])
    check = BothPaths(monkeypatch)
    stage.submit(make("Hello"), user_id="ann")
    stage.work_up_to("model")
    assert noticed in [difference.partition(":")[0] for difference in check.differences]


def test_a_new_key_of_a_commits_columns_reaches_the_database(stage, monkeypatch):
    class WithMoreColumns(CommitPlan):
        def __init__(self, run, step, codec, stored, outcome, by, now):
            super().__init__(run, step, codec, stored, outcome, by, now)
            self.columns |= {"fingerprint": "new", "created_at": now + 500}

    monkeypatch.setattr(commit, "CommitPlan", WithMoreColumns)
    stage.submit(make("Hello"))
    stage.work_up_to("model")
    [run] = stage.rows(sa.select(runs))
    assert (run.entries, run.fingerprint, run.created_at - run.updated_at) == (1, "new", pytest.approx(500))


def at_their_models(stage, count, reply=lambda request: request.messages[-1].content.upper()):
    agent = make(reply)
    runs = [stage.submit(agent, f"run {number}") for number in range(count)]
    claimed = [stage.work_up_to("model") for _ in runs]
    return runs, [stage.finished(claim, stage.perform(claim)) for claim in claimed]


def test_one_statement_commits_many_runs_and_passes_over_those_that_are_locked_or_have_moved(stage):
    handles, finished = at_their_models(stage, 5)
    handles[1].cancel()
    with stage.ledger.transaction() as connection:
        connection.execute(sa.select(runs).filter_by(run_id=handles[3].run_id).with_for_update())
        committed = commit.commit_by_shortcut(stage.ledger, finished)
    assert [bool(each) for each in committed] == [True, False, True, False, True]

    for each, done in zip(finished, committed, strict=True):
        if done := done or commit.commit(stage.ledger, *each):
            stage.publish(done.outbox)
    stage.work()
    assert handles.pop(1).status() == "CANCELLED"
    assert [run.result(0).content for run in handles] == ["RUN 0", "RUN 2", "RUN 3", "RUN 4"]


def test_of_two_steps_of_one_run_a_statement_commits_only_the_first(stage):
    run = stage.submit(make([call("add", a=1, b=2), call("add", a=3, b=4)], "Done", tools=[add]))
    finished = [stage.finished(claim := stage.work_up_to("tool"), stage.perform(claim)) for _ in range(2)]
    assert [bool(each) for each in commit.commit_by_shortcut(stage.ledger, finished)] == [True, False]
    stage.publish(commit.commit(stage.ledger, *finished[1]).outbox)
    stage.work()
    assert [tool.result for tool in run.result(0).tools] == ["3", "7"]


def test_one_statement_claims_many_steps_and_a_step_whose_message_came_twice_only_once(stage):
    for _ in range(3):
        stage.submit(make("Hello"))
    first, locked, last = stage.messages
    requests = [claims.ClaimRequest(each) for each in (first, first, locked, "unknown", last)]
    with stage.ledger.transaction() as connection:
        connection.execute(sa.select(steps).filter_by(id=locked).with_for_update())
        claimed = claims.claim_by_shortcut(stage.ledger, requests, LEASE_OWNER)
    assert [claim.step.id for claim in claimed if claim] == [first, last]
    assert all(claim.step.token == asked.token for claim, asked in zip(claimed, requests, strict=True) if claim)


def test_one_statement_reads_what_each_run_would_read_alone(stage):
    _, finished = at_their_models(stage, 3)
    first, second, third = (stretches.Stretch(each.claim.run, BEFORE_FIRST_ENTRY, 1) for each in finished)
    wanted = [first, second._replace(after=EntryId(1, 12.5)), third, first._replace(until=9)]
    found = stretches.read_many(stage.ledger, wanted)
    assert found == [stretches.read(stage.ledger, each) for each in wanted]
    assert [each and each[0][-1].message.content for each in found] == ["run 0", None, "run 2", None]


def first_run_of(session_id):
    unset = "snapshot leader_session_id agent_data user_data extra_data session_name team_data summary"
    run = RunResponse(run_id="r", session_id=session_id, user_id="ann", content="Hi")
    return SessionUpdate(run=run, revision=1, changes=StateChanges(), **dict.fromkeys(unset.split()))


def test_one_statement_opens_sessions_as_the_store_would_but_none_that_exists_is_locked_or_is_lost(stage):
    store = stage.ledger.sessions
    stage.submit(make("Hello"))
    step = stage.work_up_to("model").step
    updates = {name: first_run_of(name) for name in ("exists", "locked", "lost", "new")}
    store.save(updates["exists"])
    steps_of = {"lost": replace(step, token="another's")}
    planned = [openings.plan(store, update, steps_of.get(name, step)) for name, update in updates.items()]
    with stage.ledger.transaction() as connection:
        lock_name(connection, SESSION_LOCK, "", "locked")
        assert openings.store(stage.ledger, planned) == [False, False, False, True]

    def rows(name):
        found = [
            stage.rows(sa.select(each).filter_by(session_id=name)) for each in store.database.metadata.sorted_tables
        ]
        return re.sub(rf"{name}|\d+", "", str(found))

    assert (sorted(store.get_all_session_ids()), rows("new")) == (["exists", "new"], rows("exists"))


def test_each_shortcut_is_one_prepared_statement_that_finds_its_rows_by_their_keys(stage):
    """A plan that is made for an empty table stays in use while the table grows."""
    agent = make(lambda request: "Two" if request.messages[-1].role == "tool" else call("twice", a=1), tools=[twice])
    for _ in range(12):
        stage.submit(agent)
        claim = stage.work_up_to("persist")
        stretches.read_many(stage.ledger, [stretches.Stretch(claim.run, BEFORE_FIRST_ENTRY, claim.entries)])
        stage.commit(claim, stage.perform(claim))
        openings.store(stage.ledger, [openings.plan(stage.ledger.sessions, first_run_of("s"), claim.step)])
    query = "SELECT name, cardinality(parameter_types) FROM pg_prepared_statements WHERE statement ~ 'json_.*recordset'"
    prepared = stage.ledger.fetch(query, {})
    assert len(prepared) == 6
    for name, count in prepared:
        plan = stage.ledger.fetch(f"EXPLAIN EXECUTE {name}({', '.join(['NULL'] * count)})", {})
        assert "Seq Scan" not in str(plan), "\n".join(line for (line,) in plan)


@pytest.mark.parametrize("local_handoff", [False, True])
def test_a_run_that_ends_while_another_joins_its_session_queue_starts_that_run(postgres_url, redis_url, local_handoff):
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
    monkeypatch.setattr(shortcuts, "commit", lambda *_: [])
    model = ScriptedModel([call("add", a=1, b=2), call("add", a=3, b=4)], "Done")
    with embedded(Agent(name="sums", model=model, tools=[add]), database_url=postgres_url) as client:
        run = client.submit("sums", "Both", tags=["one", "two"])
        assert [tool.result for tool in run.result(60).tools] == ["3", "7"]


@pytest.mark.parametrize("directly", [False, True])
def test_a_value_that_is_too_large_for_postgresql_is_no_outage(stage, directly):
    query = "SELECT array_fill(1, ARRAY[2000000000])"
    with pytest.raises(Exception, match="exceeds the maximum") as caught:
        stage.ledger.fetch(query, {}) if directly else stage.rows(sa.text(query))
    assert not is_outage(caught.value)
