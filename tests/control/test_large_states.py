"""What a step reads and writes doesn't grow with a state that it leaves alone. Sizes are counted, never times."""

import cProfile
import pstats
from collections import Counter

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_core import RunStatus, tool
from agent_core.testing import call
from agent_core.values.request import StateChanges
from agent_workers.ledger import claims, formats, states
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.states import StoredState
from agent_workers.ledger.tables import runs, state_parts
from tests.scenarios.scripts import add, make, sent
from tests.support.drivers import Asyncio, Sync

MEGABYTE = "x" * 1_000_000


def count_up(agent) -> int:
    agent.session_state["count"] = agent.session_state.get("count", 0) + 1
    return agent.session_state["count"]


def measure(agent) -> str:
    return f"{len(agent.session_state['book'])} {agent.session_state['count']}"


def wide(count, name="add"):
    calls = [call("add", a=number, b=1) if name == "add" else call(name) for number in range(count)]
    return make(calls, "Done", tools=[add, count_up])


@pytest.fixture
def traffic(monkeypatch):
    """Characters of state that were written to the ledger, and read from it."""
    counted, plan, write, load = Counter(), StoredState.plan, StoredState.write, Codec.load

    def counting_plan(self, *arguments):
        text, format = plan(self, *arguments)
        counted["written"] += len(text)
        return text, format

    def counting_write(self, *arguments):
        counted["written"] += sum(len(part.content) for part in set(self._planned) - set(self._parts))
        write(self, *arguments)

    def counting_load(self, shape, text):
        counted["read"] += len(text)
        return load(self, shape, text)

    monkeypatch.setattr(StoredState, "plan", counting_plan)
    monkeypatch.setattr(StoredState, "write", counting_write)
    monkeypatch.setattr(Codec, "load", counting_load)
    return counted


def formats_of(stage):
    return [format for (format,) in stage.rows(sa.select(runs.c.format))]


@pytest.mark.parametrize("place", ["session_state", "context"])
def test_a_megabyte_that_does_not_change_is_not_written_at_every_step(stage, traffic, place):
    agent = make(*[call("count_up")] * 15, call("measure"), "Done", tools=[count_up, measure])
    agent.session_state = {"book": MEGABYTE if place == "session_state" else "x"}
    run = stage.submit(agent, context={"book": MEGABYTE[100:]} if place == "context" else None)
    stage.work()
    assert run.result(0).tools[-1].result == f"{len(agent.session_state['book'])} 15"
    assert traffic["written"] < 4 * len(MEGABYTE)
    assert (formats_of(stage), stage.rows(sa.select(state_parts))) == ([formats.WHOLE], [])
    assert stage.client.get_session(run.session_id).state["count"] == 15


@pytest.mark.parametrize("name", ["add", "count_up"], ids=["side by side", "in turn"])
def test_each_of_many_calls_reads_and_writes_no_more_than_each_of_a_few(stage, traffic, monkeypatch, name):
    monkeypatch.setattr(states, "LARGE", 1000)
    cost = {}
    for count in (15, 120):
        traffic.clear()
        run = stage.submit(agent := wide(count, name))
        stage.work()
        assert run.result(0).content == "Done"
        assert sent(agent).results == [str(number + 1) for number in range(count)]
        cost[count] = traffic.total() / count
    assert cost[120] < 1.2 * cost[15]


@pytest.mark.parametrize("driver", [Sync, Asyncio])
def test_in_one_process_each_of_many_calls_takes_no_more_steps_of_python_than_each_of_a_few(driver):
    async def add(a: int, b: int) -> int:
        return a + b

    def calls_for_each(count):
        agent = wide(count)
        agent.tools = [add]
        with cProfile.Profile() as profile:
            driver()(agent)
        return pstats.Stats(profile).total_calls / count

    calls_for_each(5)  # imports and schemas
    assert calls_for_each(500) < 1.2 * calls_for_each(50)


@pytest.mark.parametrize("ending", ["cancel", "timeout"])
def test_a_run_that_is_stopped_among_many_calls_keeps_them_all(stage, monkeypatch, ending):
    monkeypatch.setattr(states, "LARGE", 1000)
    run = stage.submit(agent := wide(20), timeout=500)
    for _ in range(5):
        claim = stage.work_up_to("tool")
        stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    assert formats_of(stage) == [formats.IN_PARTS]
    run.cancel() if ending == "cancel" else stage.pass_time()
    stage.work()
    assert (formats_of(stage), stage.rows(sa.select(state_parts))) == ([formats.WHOLE], [])
    if ending == "cancel":
        assert (run.status(), len(run.result(0).tools)) == (RunStatus.cancelled, 5)
    else:
        run.retry()
        stage.work()
        assert sent(agent).results == [str(number + 1) for number in range(20)]
        assert [step.status for step in run.steps() if step.kind == "tool"].count("completed") == 20


def test_a_pause_among_many_calls_is_stored_whole(stage, monkeypatch):
    monkeypatch.setattr(states, "LARGE", 1000)
    asking = tool(name="ask", requires_confirmation=True)(add)
    script = [call("ask", a=0, b=0), *[call("add", a=1, b=1)] * 20], "Done"
    run = stage.submit(make(*script, tools=[add, asking]))
    stage.work()
    assert formats_of(stage) == [formats.WHOLE]
    run.resume([each.model_copy(update={"confirmed": True}) for each in run.result(0).tools_requiring_confirmation])
    stage.work()
    assert [each.result for each in run.result(0).tools] == ["0", *["2"] * 20]


def test_deleting_a_run_deletes_its_parts(stage):
    stage.submit(make(call("add", a=1, b=2), tools=[add], session_state={"book": MEGABYTE}))
    stage.work_up_to("tool")
    assert stage.rows(sa.select(state_parts.c.kind)) == [("layer",)]
    with stage.ledger.connect() as connection:
        connection.execute(runs.delete())  # as a client of 0.1.0 would, which doesn't know the table
    assert stage.rows(sa.select(state_parts)) == []


def test_a_run_stays_whole_while_an_older_worker_is_alive_and_is_made_whole_when_one_joins(stage):
    agent = make(call("count_up"), call("measure"), "Done", tools=[count_up, measure], session_state={"book": MEGABYTE})
    stage.shared_format, run = formats.WHOLE, stage.submit(agent)
    claim = stage.work_up_to("tool")
    assert formats_of(stage) == [formats.WHOLE]
    stage.shared_format = formats.NEWEST
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    assert formats_of(stage) == [formats.IN_PARTS]

    claim = stage.work_up_to("tool")
    states.make_whole(stage.ledger)
    assert (formats_of(stage), stage.rows(sa.select(state_parts))) == ([formats.WHOLE], [])
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    stage.work()
    assert run.result(0).tools[-1].result == "1000000 1"


def test_a_damaged_run_does_not_keep_the_others_from_being_made_whole(stage):
    for damaged in (True, False, True, False):
        stage.submit(make(call("add", a=1, b=2), tools=[add], session_state={"book": MEGABYTE[:20_000]}))
        claim = stage.work_up_to("tool")
        if damaged:
            stage.rows(runs.update().filter_by(id=claim.run.id).values(state="{").returning(runs.c.id))
    states.make_whole(stage.ledger)
    assert Counter(formats_of(stage)) == {formats.WHOLE: 2, formats.IN_PARTS: 2}


def claim_as_the_first_release(stage, step_id):
    return claims.claim(stage.ledger, claims.ClaimRequest(step_id, token="0123abcd"), claims.LeaseOwner("old", 1000))


def test_the_database_refuses_a_worker_of_the_first_release_a_run_in_parts(stage):
    run = stage.submit(make("Done", session_state={"book": MEGABYTE}))
    claim = claim_as_the_first_release(stage, stage.messages.pop())
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    assert claim_as_the_first_release(stage, stage.messages.pop()) is None
    waiting = run.steps()[-1]
    assert (waiting.status, waiting.attempt, "0.1.0" in waiting.reason) == ("delayed", 0, True)
    stage.pass_time()
    stage.work()
    assert run.result(0).content == "Done"


def test_a_worker_of_the_first_release_loses_its_step_when_the_run_leaves_its_format(stage):
    def grow(agent) -> None:
        agent.session_state["book"] = MEGABYTE

    run = stage.submit(make([call("grow"), call("add", a=1, b=2)], "Done", tools=[grow, add]))
    growing = stage.work_up_to("tool")
    adding = claim_as_the_first_release(stage, stage.messages.pop())
    added = stage.perform(adding)
    stage.publish(stage.commit(growing, stage.perform(growing)).outbox)
    assert stage.commit(adding, added) is None
    stage.work()
    assert [each.result for each in run.result(0).tools] == ["None", "3"]


KEYS = st.sampled_from(["a", "b", "c/d", ""])
VALUES = st.one_of(st.none(), st.booleans(), st.integers(0, 2), st.integers(0, 3000).map("x".__mul__))
CHANGES = st.builds(StateChanges, values=st.dictionaries(KEYS, VALUES), deleted=st.lists(KEYS, unique=True))


@settings(derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(CHANGES, max_size=12))
def test_a_state_in_layers_comes_back_as_it_was(stage, monkeypatch, edits):
    monkeypatch.setattr(states, "LARGE", -1)
    stage.clear()
    stage.submit(make("Done", context={"a": 1}), context={"b": None})
    run = stage.work_up_to("model").run
    expected = StoredState.read(stage.ledger, run).state
    for changes in edits:
        with stage.ledger.transaction() as connection:
            stored = StoredState.read(connection, run)
            stored.state.change(changes)
            text, _ = stored.plan(Codec(connection, run), run, formats.NEWEST)
            stored.write(connection, run)
            connection.execute(runs.update().values(state=text))
        expected.change(changes)
        assert StoredState.read(stage.ledger, run).state.to_json() == expected.to_json()


@pytest.mark.parametrize("book", ["", MEGABYTE], ids=["whole", "in parts"])
def test_a_run_is_kept_from_workers_of_0_1_0_once_its_state_has_more_than_plain_json(stage, book):
    def pair(agent):
        agent.session_state["pair"] = (1, 2)

    stage.submit(make(call("pair"), "Done", tools=[pair], session_state={"book": book}))
    before = stage.work_up_to("tool")
    stage.publish(stage.commit(before, stage.perform(before)).outbox)
    assert before.run.format < formats.EXTENDED <= stage.work_up_to("model").run.format
