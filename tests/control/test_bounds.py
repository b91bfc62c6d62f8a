"""Timeouts, budgets and limits, and retry() of the runs that they end."""

import pytest

from agent_core import BudgetExceeded, Image, ModelProviderError, Reply, RunStatus, RunTimeout, Usage, tool
from agent_core.errors import Conflict, LimitExceeded
from agent_core.testing import call
from agent_workers.errors import SetupError
from agent_workers.testing import embedded
from tests.control.rig import PATIENCE, Hold, race, statuses
from tests.scenarios.scripts import add, make, outage, sent, transfer


def test_a_run_past_its_timeout_fails_and_its_tool_is_told(rig):
    hold = Hold()
    run = rig.submit(make(call("hold"), tools=[hold.tool], run_timeout=600), timeout=0.5)
    with pytest.raises(RunTimeout):
        run.result(PATIENCE)
    hold.abandoned()


def test_a_caller_cannot_loosen_the_agents_timeout(stage):
    run = stage.submit(make(run_timeout=100), timeout=9000)
    stage.work_up_to("model")
    stage.pass_time(101)
    stage.work()
    with pytest.raises(RunTimeout):
        run.result(0)


@pytest.mark.parametrize(("afterwards", "ending"), [(30, RunStatus.completed), (50, RunStatus.error)])
def test_the_clock_runs_from_the_first_claim_and_stops_for_a_pause(stage, afterwards, ending):
    agent = make(call("add", a=1, b=2), "Three", tools=[tool(requires_confirmation=True)(add)])
    run = stage.submit(agent, timeout=100)
    stage.pass_time(500)
    asking = stage.work_up_to("model")
    stage.pass_time(55)
    stage.publish(stage.commit(asking, stage.perform(asking)).outbox)
    stage.work()
    stage.pass_time(500)
    run.resume([each.model_copy(update={"confirmed": True}) for each in run.result(0).tools])
    adding = stage.work_up_to("tool")
    stage.pass_time(afterwards)
    if committed := stage.commit(adding, stage.perform(adding)):
        stage.publish(committed.outbox)
    stage.work()
    assert run.status() is ending


def test_a_members_own_timeout_is_a_tool_error_for_its_leader(stage):
    clerk = make(call("add", a=1, b=2), name="Clerk", tools=[add], run_timeout=100)
    leader = make(transfer("clerk"), "Never mind", team=[clerk])
    run = stage.submit(leader)
    stage.work_up_to("tool")
    stage.pass_time(101)
    stage.work()
    assert run.result(0).content == "Never mind"
    assert "timeout" in sent(leader).results[0]


@pytest.mark.parametrize("at_once", [True, False], ids=["before its member has stopped", "afterwards"])
def test_a_retried_team_goes_on_from_its_members_last_committed_step(stage, at_once):
    clerk = make(call("add", a=1, b=2), "Three", name="Clerk", tools=[add])
    leader = make(transfer("clerk"), "Done", team=[clerk])
    run = stage.submit(leader, timeout=100)
    stage.work_up_to("tool")
    stage.pass_time(101)
    if at_once:
        del stage.messages[1:]  # only the leader hears of the timeout
    stage.work()
    assert run.status() is RunStatus.error
    run.retry()
    stage.work()
    assert (run.result(0).content, stage.open_steps()) == ("Done", [])
    assert (len(leader.model.requests), len(clerk.model.requests), sent(clerk).results) == (2, 2, ["3"])


def test_a_members_tokens_count_towards_the_budget_and_a_retry_has_a_new_one(rig):
    clerk = make(Reply("Costly", usage=Usage(output_tokens=5000)), name="Clerk")
    run = rig.submit(make(transfer("clerk"), "Done", team=[clerk], token_budget=1000), token_budget=10**6)
    with pytest.raises(BudgetExceeded, match="1,000"):
        run.result(PATIENCE)
    assert run.usage()["scripted"].output_tokens > 5000
    assert run.retry().result(PATIENCE).content == "Done"
    assert len(clerk.model.requests) == 1


def test_of_racing_retries_one_counts_and_it_repeats_nothing_that_was_committed(rig):
    hold = Hold()
    run = rig.submit(make(call("add", a=1, b=2), outage(400), call("hold"), "Done", tools=[add, hold.tool]))
    with pytest.raises(ModelProviderError):
        run.result(PATIENCE)
    results = race(4, lambda _: run.retry())
    assert [isinstance(result, Conflict) for result in results].count(False) == 1
    hold.release()
    assert run.result(PATIENCE).content == "Done"
    assert statuses(run, "tool") == ["completed", "completed"]
    with pytest.raises(Conflict, match="COMPLETED"):
        run.retry()


def test_the_run_after_a_timeout_sends_no_call_without_its_result(stage):
    agent = make(lambda request: "Fine" if request.messages[-1].text == "Next" else call("add", a=1, b=2))
    agent.tools, agent.add_history_to_messages = [add], True
    stage.submit(agent, session_id="timed out", timeout=100)
    following = stage.submit(agent, "Next", session_id="timed out")
    stage.work_up_to("tool")
    stage.pass_time(101)
    stage.work()
    assert following.result(0).content == "Fine"
    assert sum(len(message.tool_calls or ()) for message in sent(agent).messages) == len(sent(agent).results)


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 0


@pytest.mark.parametrize(
    ("limit", "too_much"),
    [
        ("MAX_MESSAGE_BYTES", lambda: {"message": "x" * 1_000_001}),
        ("MAX_MESSAGE_BYTES", lambda: {"metadata": {"note": "x" * 1_000_001}}),
        ("MAX_MEDIA_BYTES", lambda: {"images": [Image(content=bytes([n]) * 7_000_000) for n in range(3)]}),
        ("MAX_JSON_DEPTH", lambda: {"context": nested(65)}),
    ],
)
def test_a_request_over_a_limit_is_refused_by_name_and_leaves_no_run(rig, limit, too_much):
    with pytest.raises(LimitExceeded, match=limit):
        rig.submit(make(), tags=["refused"], **too_much())
    assert rig.client.list(tag="refused") == []


def test_the_limits_on_results_and_model_calls_are_the_workers_settings():
    def flood() -> str:
        return "x" * 101

    agent = make(lambda request: call("flood"), tools=[flood])
    with embedded(agent, max_tool_result_bytes=100, max_model_calls=3) as client:
        with pytest.raises(LimitExceeded, match="MAX_MODEL_CALLS"):
            client.submit(agent, "Go").result(PATIENCE)
        assert len(agent.model.requests) == 3
    assert "MAX_TOOL_RESULT_BYTES" in sent(agent).results[0]


def test_a_worker_refuses_a_team_that_is_too_deep():
    team = make(name="Top", team=[make(name="Middle", team=[make(name="Low", team=[make(name="Lowest")])])])
    with pytest.raises(SetupError, match="MAX_TEAM_DEPTH"), embedded(team, max_team_depth=2):
        pass
