"""cancel(), at any moment."""

import socket
import uuid

import pytest

from agent_core import Agent, ModelProviderError, OpenAIChat, Price, Reply, RunStatus, Usage, tool
from agent_core.testing import ScriptedModel, call
from tests.control.rig import PATIENCE, Hold, statuses, steps_of
from tests.scenarios.scripts import add, make, outage, sent, transfer
from tests.support.waiting import wait_until


def test_a_team_can_be_cancelled_during_any_of_its_steps_and_its_session_goes_on(stage):
    def lead(request):
        last = request.messages[-1]
        return [transfer("clerk"), call("add", a=1, b=1)] if last.text == "Begin" else "Done"

    clerk = make(call("add", a=1, b=2), "Three", name="Clerk", tools=[add])
    leader = make(lead, team=[clerk], tools=[add], add_history_to_messages=True)
    for steps_before in range(11):
        session_id = uuid.uuid4().hex
        run = stage.submit(leader, "Begin", session_id=session_id)
        following = stage.submit(leader, "Next", session_id=session_id)
        for _ in range(steps_before):
            claim = stage.claim(stage.messages.pop(0))
            stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
        in_flight = stage.claim(stage.messages.pop(0))
        outcome = stage.perform(in_flight)

        run.cancel()
        assert run.status() is RunStatus.cancelled
        assert stage.commit(in_flight, outcome) is None
        stage.work()
        assert (run.status(), following.result(0).content, stage.open_steps()) == (RunStatus.cancelled, "Done", [])
        messages = sent(leader).messages
        asked = [each["id"] for message in messages for each in message.tool_calls or ()]
        assert asked == [message.tool_call_id for message in messages if message.role == "tool"]
    assert in_flight.step.kind == "persist" and in_flight.run.root is None, "the loop should reach the last step"


def test_a_run_that_is_cancelled_before_its_retry_has_begun_ends_and_frees_its_session(stage):
    agent = make(outage(400), "Fine")
    run = stage.submit(agent, session_id="retried")
    stage.work()
    with pytest.raises(ModelProviderError):
        run.result(0)
    run.retry().cancel()
    following = stage.submit(agent, session_id="retried")
    stage.work()
    assert (run.status(), following.status()) == (RunStatus.cancelled, RunStatus.completed)


def test_cancelling_a_run_that_waits_in_line_leaves_the_order_of_the_others(stage):
    agent = make(lambda request: "Fine")
    first, second, third = (stage.submit(agent, word, session_id="line") for word in ("one", "two", "three"))
    held = stage.work_up_to("model")
    second.cancel()
    stage.work()
    assert third.status() is RunStatus.pending
    stage.publish(stage.commit(held, stage.perform(held)).outbox)
    stage.work()
    assert [request.messages[-1].text for request in agent.model.requests] == ["one", "three"]
    first.cancel()
    assert (first.status(), stage.open_steps()) == (RunStatus.completed, [])


def test_cancel_ends_members_and_tells_their_tools_even_when_they_hold_every_slot(rig):
    hold = Hold()
    clerk = make([call("hold")] * 4, name="Clerk", tools=[hold.tool])
    run = rig.submit(make(transfer("clerk"), team=[clerk]))
    hold.entered(4)
    run.cancel()
    hold.abandoned()
    assert list(run.events())[-1].event == "RunCancelled"
    member = rig.client.get(steps_of(run, "member")[0].child_run_id)
    assert (member.status(), statuses(member, "tool")) == (RunStatus.cancelled, ["cancelled"] * 4)


def test_a_cancelled_run_costs_what_its_members_had_spent_too(rig):
    def paying(name, asked, **options):
        reply = Reply(tool_calls=[asked], usage=Usage(input_tokens=1))
        return make(model=ScriptedModel(reply, price=Price(1e6, 0)), name=name, **options)

    hold = Hold()
    clerk = paying("Clerk", call("hold"), tools=[hold.tool])
    run = rig.submit(paying("Chief", transfer("clerk"), team=[clerk]))
    hold.entered()
    run.cancel()
    hold.abandoned()
    response = run.result(PATIENCE)
    assert (response.status, response.cost, run.usage()["scripted"].cost) == (RunStatus.cancelled, 2, 2)


def test_a_cancelled_run_is_stored_while_tools_that_ignore_it_keep_every_slot(rig):
    hold = Hold()
    busy = rig.submit(make([call("hold")] * 4, "Done", name="Busy", tools=[hold.tool]))
    hold.entered(4)
    run = rig.submit(make())
    run.cancel()
    wait_until(lambda: statuses(run, "persist") == ["completed"], PATIENCE)
    hold.release()
    assert busy.result(PATIENCE).content == "Done"


def test_cancel_closes_a_model_request_in_flight(rig):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        model = OpenAIChat(id="silent", api_key="none", base_url=f"http://127.0.0.1:{server.getsockname()[1]}/v1")
        run = rig.submit(Agent(name="Caller", model=model))
        with server.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            assert connection.recv(4) == b"POST"
            run.cancel()
            while connection.recv(65536):  # until the worker hangs up
                pass
    assert run.result(PATIENCE).status is RunStatus.cancelled


def test_cancelling_a_paused_team_ends_its_paused_member_and_refuses_a_late_answer(rig):
    clerk = make(call("add", a=1, b=2), name="Clerk", tools=[tool(requires_confirmation=True)(add)])
    run = rig.submit(make(transfer("clerk"), team=[clerk]))
    paused = run.result(PATIENCE)
    run.cancel()
    assert rig.client.get(steps_of(run, "member")[0].child_run_id).status() is RunStatus.cancelled
    with pytest.raises(RuntimeError, match="not PAUSED"):
        run.resume(paused.tools)
