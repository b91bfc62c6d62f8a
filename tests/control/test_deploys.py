"""Workers that stop, and agents and tools that come and go."""

import pytest

from agent_core import RunStatus, tool
from agent_core.testing import call
from agent_workers.errors import WorkerLost
from agent_workers.ledger import claims
from tests.control.rig import PATIENCE, Hold, statuses, steps_of
from tests.scenarios.scripts import add, make, sent, transfer
from tests.support.waiting import wait_until

AGENTS = """
    from pathlib import Path

    from agent_core import Agent, ToolContext, tool
    from agent_core.testing import ScriptedModel, call
    from tests.support.waiting import wait_until

    def wait_for(name: str, context: ToolContext) -> str:
        Path(f"waiting for {name}").touch()
        wait_until(lambda: Path(name).exists() or context.attempt > 1, 100)
        return name

    @tool(queue="gpu")
    def render() -> str:
        return "rendered"

    script = [call("wait_for", name="soon"), call("wait_for", name="never")], call("render"), "Done"
    agent = Agent(name="patient", model=ScriptedModel(*script), tools=[wait_for, render])
"""


def test_sigterm_commits_what_ends_in_time_and_hands_the_rest_to_a_worker_of_the_right_queue(fleet):
    fleet.write(AGENTS)
    fleet.set(lease_seconds=1000, drain_seconds=4)  # so that only a hand-back can free a step
    old = fleet.worker("old", wait=False)
    fleet.worker("gpu", "--queues", "gpu", wait=False)
    run = fleet.client.submit("patient", "Go")
    wait_until(lambda: len(list(fleet.folder.glob("waiting for *"))) == 2, 90)

    old.process.terminate()
    (fleet.folder / "soon").touch()
    fleet.worker("new", wait=False)
    assert old.process.wait(PATIENCE) == 0
    assert run.result(90).content == "Done"
    ran = {(step.name, step.worker, step.attempt) for step in steps_of(run, "tool")}
    assert ran == {("wait_for", "old", 1), ("wait_for", "new", 2), ("render", "gpu", 1)}


@pytest.mark.parametrize("claims_before_the_drain", [0, 1])
def test_a_draining_worker_claims_nothing_and_puts_back_what_it_has_not_begun(
    rig, monkeypatch, claims_before_the_drain
):
    agent, claimed, claim = make(name="Latecomer"), [], claims._read_claim

    def counted(*arguments):
        if (taken := claim(*arguments)).run.agent == agent.name:
            claimed.append(taken)
        return taken

    with monkeypatch.context() as patch:
        patch.setattr(claims, "_read_claim", counted)
        patch.setattr(type(rig.process.tasks), "draining", property(lambda _: len(claimed) >= claims_before_the_drain))
        run = rig.submit(agent)
        wait_until(lambda: statuses(run, "prepare") == ["delayed"], PATIENCE)
        assert (len(claimed), agent.model.requests) == (claims_before_the_drain, [])
    run.result(PATIENCE)
    assert {step.attempt for step in run.steps()} == {1}


def test_a_worker_that_lacks_an_agent_leaves_its_steps_uncounted_until_one_has_it(rig):
    agent = make("Here")
    rig.offer(agent)
    rig.withdraw(agent)
    run = rig.client.submit(agent.name, "Hi")
    wait_until(lambda: statuses(run, "prepare") == ["delayed"], PATIENCE)
    rig.process.sweeper.fail_orphans(silence=0)  # it hasn't started, so it waits
    rig.offer(agent)
    assert run.result(PATIENCE).content == "Here"
    assert {step.attempt for step in run.steps()} == {1}


def test_a_tool_that_a_deploy_removed_becomes_a_tool_error(rig):
    script = call("add", a=1, b=2), "Sorry"
    run = rig.submit(make(*script, tools=[tool(requires_confirmation=True)(add)]))
    answers = [each.model_copy(update={"confirmed": True}) for each in run.result(PATIENCE).tools]
    rig.offer(newer := make(*script))
    done = run.resume(answers).result(PATIENCE)
    assert (done.content, done.tools[0].tool_call_error) == ("Sorry", True)
    assert "add" in sent(newer).results[0]


def test_a_member_that_a_deploy_removed_fails_and_its_leader_goes_on(rig):
    hold = Hold()
    script = transfer("clerk"), "Alone"
    run = rig.submit(make(*script, team=[make(call("hold"), "Back", name="Clerk", tools=[hold.tool])]))
    hold.entered()
    rig.offer(newer := make(*script))
    hold.release()
    assert run.result(PATIENCE).content == "Alone"
    assert "no longer has the member" in sent(newer).results[0]


def test_a_started_team_whose_agent_is_gone_for_good_fails_and_can_be_retried(rig):
    hold = Hold()
    leader = make(transfer("clerk"), "Done", team=[make(call("hold"), "Back", name="Clerk", tools=[hold.tool])])
    run = rig.submit(leader)
    hold.entered()
    rig.withdraw(leader)
    hold.release()
    member = rig.client.get(steps_of(run, "member")[0].child_run_id)
    wait_until(lambda: statuses(member, "model") == ["completed", "delayed"], PATIENCE)

    def swept():
        rig.process.sweeper.fail_orphans(silence=0)
        return run.status() is not RunStatus.running

    wait_until(swept, PATIENCE)
    with pytest.raises(WorkerLost, match="No worker has offered"):
        run.result(0)
    rig.offer(leader)
    assert run.retry().result(PATIENCE).content == "Done"
