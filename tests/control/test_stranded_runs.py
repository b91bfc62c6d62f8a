"""Runs that this worker can't take up: it lacks their agent, or can't read them."""

import pytest
import sqlalchemy as sa

from agent_core import RunStatus, SqliteStorage, tool
from agent_core.errors import RunTimeout
from agent_core.testing import call
from agent_workers.inspection.waiting import Circumstances
from agent_workers.ledger import claims, fleet, formats
from agent_workers.ledger.rows import Step
from agent_workers.ledger.tables import journal, runs, steps
from tests.control.rig import PATIENCE, Hold, statuses, steps_of
from tests.scenarios.scripts import add, make, transfer
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def quick_rereads(monkeypatch):
    monkeypatch.setattr("agent_workers.worker.tasks._REREAD_SECONDS", 0.2)


def change(rig, run, **columns):
    with rig.process.ledger.connect() as connection:
        connection.execute(runs.update().filter_by(run_id=run.run_id).values(**columns))


def replaced(old, new):
    return {"state": sa.func.replace(runs.c.state, old, new)}


def passed_up(run, words=""):
    def found():
        return next((s for s in run.steps() if s.status == "delayed" and s.reason and words in s.reason), None)

    return wait_until(found, PATIENCE, "a worker to pass the step up")


def parked_row(rig, run):
    def found():
        with rig.process.ledger.connect() as connection:
            return connection.execute(sa.select(steps).filter_by(run_id=run.run_id, status="delayed")).first()

    return Step.of(wait_until(found, PATIENCE, "the step to be parked"))


def stranded(rig, agent, count=1, **options):
    rig.offer(agent)
    rig.withdraw(agent)
    return rig.client.submit_many(agent.name, ["Hi"] * count, **options)


def test_the_runs_of_an_agent_that_is_gone_send_no_messages_until_it_is_back(rig, monkeypatch):
    gone, claimed, claim = make("Back", name="Gone"), [], claims._read_claim
    waiting = stranded(rig, gone, 10)
    for run in waiting:
        passed_up(run, "doesn't have the agent Gone")
    monkeypatch.setattr(claims, "_read_claim", lambda row: claimed.append(found := claim(row)) or found)
    with rig.process.ledger.connect() as connection:  # as if an hour had passed
        connection.execute(steps.update().values(due=steps.c.due - 3600))
    rig.process.sweeper.sweep()

    assert rig.submit(make("Served"), priority="low").result(PATIENCE).content == "Served"
    assert {each.run.agent for each in claimed} == {"Ada"}
    rig.offer(gone)
    assert [run.result(PATIENCE).content for run in waiting] == ["Back"] * 10
    assert {step.attempt for step in waiting[0].steps()} == {1}


@pytest.mark.parametrize("queue", ["agents", "unserved"])
@pytest.mark.parametrize("interrupt", [False, True])
def test_a_cancel_frees_the_session_of_a_run_whose_agent_no_worker_has(rig, queue, interrupt):
    session = f"stranded {queue} {interrupt}"
    [blocker] = stranded(rig, make(name=f"Gone {queue}", queue=queue), session_id=session)
    behind = rig.submit(make("Next"), session_id=session, on_busy="interrupt" if interrupt else "queue")
    if not interrupt:
        assert statuses(behind, "prepare") == ["queued"]
        blocker.cancel()
    assert behind.result(PATIENCE).content == "Next"
    assert list(blocker.events())[-1].event == "RunCancelled"
    assert statuses(blocker, "persist") == ["completed"]


def test_a_cancel_frees_the_session_of_a_team_whose_last_worker_dies_after_it(rig):
    hold, ledger = Hold(), rig.process.ledger
    leader = make(transfer("clerk"), name="Chief", team=[make(call("hold"), name="Clerk", tools=[hold.tool])])
    run = rig.submit(leader, session_id="last worker")
    hold.entered()
    rig.withdraw(leader)
    fleet.join(ledger, other := fleet.WorkerInfo(id="other", name="other", queues=["agents"], agents=["Chief"]), 1000)
    run.cancel()
    passed_up(run)
    fleet.leave(ledger, other)
    assert rig.submit(make("Next"), session_id="last worker").result(PATIENCE).content == "Next"


def test_a_run_that_times_out_while_its_agent_is_away_keeps_its_state_for_that_agents_own_storage(rig, tmp_path):
    def fill(agent) -> None:
        agent.session_state["cart"] = ["tea"]

    hold, storage = Hold(), SqliteStorage("sessions", db_file=tmp_path / "own.db")
    agent = make(call("fill"), call("hold"), name="Shop", tools=[fill, hold.tool], storage=storage)
    run = rig.submit(agent, timeout=1000)
    hold.entered()
    rig.withdraw(agent)
    change(rig, run, deadline=1)
    passed_up(run, "doesn't have the agent")
    rig.offer(agent)
    with pytest.raises(RunTimeout):
        run.result(PATIENCE)
    assert (storage.read(run.session_id).state["cart"], rig.client.get_session(run.session_id)) == (["tea"], None)


def test_a_cancelled_run_lets_other_agents_past_while_it_waits_for_its_agents_own_storage(rig, tmp_path):
    storage = SqliteStorage("sessions", db_file=tmp_path / "own.db")
    asking = tool(name="ask", requires_confirmation=True)(add)
    agent = make(call("ask", a=1, b=2), name="Bank", tools=[asking], storage=storage)
    run = rig.submit(agent, session_id="own storage")
    assert run.result(PATIENCE).is_paused
    rig.withdraw(agent)
    run.cancel()
    passed_up(run, "doesn't have the agent")
    assert rig.submit(make("Next"), session_id="own storage").result(PATIENCE).content == "Next"

    rig.offer(agent)
    assert list(run.events())[-1].event == "RunCancelled"
    assert [each.status for each in storage.runs("own storage")] == [RunStatus.cancelled]
    assert [each["content"] for each in rig.client.get_session("own storage").memory["runs"]] == ["Next"]


SPOILED = {
    "a later format": ({"format": 99}, {"format": formats.WHOLE, "needs": ""}, "format 99"),
    "a later version": (replaced('"version":1', '"version":99'), replaced('"version":99', '"version":1'), "version"),
    "an unknown phase": (replaced('"phase":"', '"phase":"x'), replaced('"phase":"x', '"phase":"'), "phase"),
}


@pytest.mark.parametrize(("spoil", "mend", "cause"), SPOILED.values(), ids=SPOILED)
def test_a_step_whose_run_cannot_be_read_waits_uncounted_and_says_why(rig, spoil, mend, cause):
    [run] = stranded(rig, agent := make("Done", name="Future"))
    passed_up(run)  # or a worker that has read the run already might go on with it
    change(rig, run, **spoil)
    with rig.process.ledger.connect() as connection:
        connection.execute(steps.update().values(needs=""))
    rig.offer(agent)
    step = passed_up(run, cause)
    anyone = fleet.WorkerInfo(id="w", name="w", queues=["agents"], agents=["Future"])
    row = parked_row(rig, run)
    reason = Circumstances(now=0, agents={row.run: "Future"}, workers=[anyone]).explain(row)
    assert (step.attempt, cause in reason.text) == (0, True)
    with pytest.raises(TimeoutError, match="still pending"):
        run.result(0)
    assert run.usage() == {}

    change(rig, run, **{name: value for name, value in mend.items() if name != "needs"})
    if "needs" in mend:  # as a worker of that format would wake it
        with rig.process.ledger.connect() as connection:
            connection.execute(steps.update().values(needs=""))
    assert run.result(PATIENCE).content == "Done"
    assert {step.attempt for step in run.steps()} == {1}


def test_a_step_whose_transcript_cannot_be_read_waits_too(rig, monkeypatch):
    def rewrite(old, new):
        with rig.process.ledger.connect() as connection:
            connection.execute(journal.update().values(records=sa.func.replace(journal.c.records, old, new)))

    monkeypatch.setattr("agent_workers.worker.transcripts._MOST_RUNS", 0)
    hold = Hold()
    run = rig.submit(make(call("hold"), "Done", tools=[hold.tool]))
    hold.entered()
    rewrite('"role":"user"', '"role":7')
    hold.release()
    passed_up(run, "transcript")
    rewrite('"role":7', '"role":"user"')
    assert run.result(PATIENCE).content == "Done"


def test_an_outcome_is_kept_when_a_newer_worker_has_changed_the_run_meanwhile(rig):
    hold = Hold()
    run = rig.submit(make(call("hold"), "Done", tools=[hold.tool]))
    hold.entered()
    change(rig, run, entries=runs.c.entries + 1, **replaced('"version":1', '"version":99'))
    hold.release()
    passed_up(run, "later release")
    change(rig, run, entries=runs.c.entries - 1, **replaced('"version":99', '"version":1'))
    assert run.result(PATIENCE).content == "Done"
    assert (len(hold.calls), [step.attempt for step in steps_of(run, "tool")]) == (1, [1])


@pytest.mark.parametrize("spoil", [{"format": 99}, {"state": "{"}], ids=["a later format", "damaged"])
def test_a_cancel_frees_the_session_of_a_run_that_cannot_be_read(rig, spoil, request):
    [blocker] = stranded(rig, agent := make(name="Future"), session_id=request.node.name)
    passed_up(blocker)
    change(rig, blocker, **spoil)
    rig.offer(agent)
    behind = rig.submit(make("Next"), session_id=request.node.name)
    blocker.cancel()
    assert (behind.result(PATIENCE).content, blocker.status()) == ("Next", RunStatus.cancelled)
    with rig.process.ledger.connect() as connection:
        connection.execute(steps.delete().filter_by(run_id=blocker.run_id))
