"""Messages that are sent into a run, at each point at which one can come."""

import pytest

from agent_core import Conflict, LimitExceeded, Memory, ToolContext, tool
from agent_core.testing import ScriptedModel, call
from tests.control.test_waits import listener, sleeper
from tests.scenarios.scripts import buy, make, sent


def user_texts(agent, index=-1):
    return [message.text for message in sent(agent, index).messages if message.role == "user"]


@pytest.mark.parametrize("step", ["prepare", "model", "tool"])
def test_a_message_reaches_the_next_request_once(stage, step):
    handle = stage.submit(agent := make(call("buy", item="tea"), call("buy", item="jam"), "Done.", tools=[buy]))
    claim = stage.work_up_to(step)
    handle.send("Green").send("Loose")
    stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    stage.work()
    assert user_texts(agent, 0 if step == "prepare" else 1) == user_texts(agent) == ["Hi", "Green", "Loose"]
    assert sent(agent).roles.index("tool") == sent(agent).roles.index("assistant") + 1


def test_a_message_reaches_a_request_that_is_queued_or_backing_off(stage):
    handle = stage.submit(agent := make("Done."))
    preparing = stage.work_up_to("prepare")
    stage.publish(stage.commit(preparing, stage.perform(preparing)).outbox)
    handle.send("Green")
    stage.work()
    assert (len(agent.model.requests), user_texts(agent)) == (1, ["Hi", "Green"])


def test_a_run_does_not_end_with_a_message_unread_and_one_that_has_ended_refuses_it(stage):
    handle = stage.submit(make("Black tea.", "Green tea."))
    answering = stage.work_up_to("model")
    outcome = stage.perform(answering)
    handle.send("Green")
    stage.publish(stage.commit(answering, outcome).outbox)
    storing = stage.work_up_to("persist")
    with pytest.raises(Conflict, match="being stored"):
        handle.send("Too late")
    stage.commit(storing, stage.perform(storing))
    with pytest.raises(Conflict, match="COMPLETED"):
        handle.send("Too late")
    assert handle.result(0).content == "Green tea."


@pytest.mark.parametrize("step", ["model", "persist", None])
def test_a_message_declines_the_open_calls_however_close_to_the_pause_it_comes(stage, step):
    pay = tool(lambda: "paid", name="pay", requires_confirmation=True)
    handle = stage.submit(agent := make(call("pay"), "Not paying.", tools=[pay]))
    claim = stage.work_up_to(step) if step else stage.work()
    handle.send("Don't pay")
    if claim:
        stage.publish(stage.commit(claim, stage.perform(claim)).outbox)
    stage.work()
    assert handle.result(0).content == "Not paying."
    assert sent(agent).texts[-2:] == ["Not run: the user sent a new message instead of an answer.", "Don't pay"]


def test_steer_goes_to_the_sessions_run_once_or_starts_one(stage):
    agent = listener()
    first = stage.submit(agent, session_id="s", on_busy="steer")
    stage.work()
    steer = {"session_id": "s", "on_busy": "steer", "idempotency_key": "k"}
    assert stage.submit(agent, "Hurry", **steer).run_id == first.run_id
    with pytest.raises(LimitExceeded):
        first.send("x" * 999_999)
    stage.client.signal("reply")
    stage.work()
    assert stage.submit(agent, "Hurry", **steer).run_id == first.run_id
    with pytest.raises(Conflict, match="different request"):
        stage.submit(agent, "Slow down", **steer)
    assert (user_texts(agent), stage.open_steps()) == (["Hi", "Hurry"], [])


def test_a_workflow_takes_no_message_after_its_first(stage):
    stage.offer(sleeper)
    with pytest.raises(Conflict, match="Send it a signal"):
        stage.submit(sleeper, 1).send("Wake up")


def test_a_message_that_comes_during_a_wait_does_not_answer_the_question_after_it(stage):
    def ask_later(context: ToolContext) -> bool:
        return context.confirm(context.wait_for("question"))

    handle = stage.submit(make(call("ask_later"), "Done.", tools=[ask_later]))
    stage.work()
    handle.send("By the way")
    stage.client.signal("question", "Sure?")
    stage.work()
    assert [each.question for each in handle.result(0).tools] == ["Sure?"]


def test_a_second_answer_is_set_apart_from_one_that_was_already_given(stage):
    memory = Memory(model=ScriptedModel({"summary": "Colours."}))
    handle = stage.submit(make("Red.", "Blue.", enable_session_summaries=True, memory=memory))
    answering = stage.work_up_to("model")
    stage.publish(stage.commit(answering, stage.perform(answering)).outbox)
    handle.send("Not red")
    stage.work()
    assert handle.result(0).content == "Red.\n\nBlue."
