"""A model's own reasoning reaches the caller, apart from the answer."""

import io

import pytest
from pydantic import BaseModel
from rich.console import Console

from agent_core import Reply, tool
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, make, outage, sent, steps, transfer
from tests.support.drivers import reasoning_in

SCRIPT = Reply("Adding.", [call("add", a=1, b=2)], reasoning="I must add."), Reply("Three", reasoning="\nThat is it.")
REASONING = "I must add.\n\nThat is it."


def breaks_off(reasoning, text=""):
    def reply(request):
        request.on_reasoning(reasoning)
        request.on_text(text)
        return outage()

    return reply


def test_each_replys_reasoning_streams_before_its_text(drive):
    streamed = drive.stream(make(*SCRIPT, tools=[add]))
    reply = ["ReasoningContent", "RunResponseContent"]
    assert streamed.kinds == ["RunStarted", *reply, "ToolCallStarted", "ToolCallCompleted", *reply, "RunCompleted"]
    assert streamed.text == streamed.response.content == "Adding.\n\nThree"
    assert reasoning_in(streamed.events) == streamed.response.reasoning_content == REASONING
    assert streamed.events[-1].reasoning_content == REASONING


def test_the_content_of_a_plain_stream_is_still_only_the_answer(drive):
    agent = drive.stand_in(make(breaks_off("Wrong"), Reply("Yes", reasoning="Hm"), retries=1, delay_between_retries=0))
    assert [(event.event, event.content) for event in agent.run("Hi", stream=True)] == [("RunResponseContent", "Yes")]
    assert agent.run_response.reasoning_content == "Hm"


def test_it_is_stored_with_the_run_and_never_sent_to_a_model(drive):
    options = {"add_history_to_messages": True, "store_events": True, "stream_intermediate_steps": True}
    agent = make(*SCRIPT, tools=[add], events_to_skip=[], **options)
    response = drive(agent)
    assert response.reasoning_content == drive.session(agent).memory["runs"][0]["reasoning_content"] == REASONING
    assert {event.event for event in response.events} & {"ReasoningContent", "RunCompleted"} == {"RunCompleted"}
    drive(agent)
    assert sent(agent).texts.count("Adding.") == 2
    assert "I must" not in "".join(message.to_json() for message in sent(agent).messages)


@pytest.mark.parametrize("text", ["", "Four"])
def test_a_fallback_takes_back_the_reasoning_that_broke_off(drive, text):
    spare = ScriptedModel(Reply("Three", reasoning="Afresh"), id="spare")
    streamed = drive.stream(make(SCRIPT[0], breaks_off("Wrong", text), tools=[add], fallback_models=[spare]))
    assert reasoning_in(streamed.events) == streamed.response.reasoning_content == "I must add.\n\nAfresh"
    assert streamed.text == "Adding.\n\nThree"
    if not drive.on_workers:  # there a reader may be too late for an attempt that is over
        assert [event.content for event in streamed.of("ReasoningContentReset")] == ["I must add."]
        assert len(streamed.of("RunContentReset")) == bool(text)


def test_a_reset_after_a_pause_has_the_reasoning_from_before_it(drive):
    script = SCRIPT[0], breaks_off("Wrong"), SCRIPT[1]
    agent = make(*script, tools=[tool(requires_confirmation=True)(add)], retries=1, delay_between_retries=0)
    before = drive.stream(agent)
    before.response.tools[0].confirmed = True
    assert reasoning_in(before.events + drive.resume_stream(agent, before.response).events) == REASONING


def test_reasoning_that_a_model_gives_only_at_the_end_leaves_its_streamed_text_standing(drive):
    class Late(ScriptedModel):
        async def respond(self, request):
            request.on_text("Yes")
            return Reply("Yes", reasoning="Hm \0")

    streamed = drive.stream(make(model=Late()))
    assert (streamed.text, reasoning_in(streamed.events), streamed.of("RunContentReset")) == ("Yes", "Hm \ufffd", [])


def test_blank_reasoning_is_none(drive):
    streamed = drive.stream(make(Reply("Yes", reasoning="\n\n")))
    assert streamed.kinds == ["RunStarted", "RunResponseContent", "RunCompleted"]
    assert streamed.response.reasoning_content is None


def test_a_structured_answer_is_not_read_from_the_reasoning(drive):
    class City(BaseModel):
        name: str

    streamed = drive.stream(make(Reply('{"name": "Oslo"}', reasoning='{"name": "Rome"}?'), response_model=City))
    assert [event.content for event in streamed.of("RunResponseContent")] == [City(name="Oslo")]
    assert reasoning_in(streamed.events) == '{"name": "Rome"}?'


def test_a_members_reasoning_comes_under_its_own_run(drive):
    member = make(Reply("Did it", reasoning="Easy work"), name="Bo")
    leader = make(Reply(tool_calls=[transfer("bo")], reasoning="Ask Bo"), "Done", team=[member])
    streamed = drive.stream(leader)
    below = [(event.agent_name, event.content) for event in streamed.of("ReasoningContent") if event.parent_run_id]
    assert below == [("Bo", "Easy work")]
    assert reasoning_in(streamed.events) == streamed.response.reasoning_content == "Ask Bo"
    assert (sent(leader).results, streamed.of("ReasoningContentReset")) == (["Did it\n"], [])


def test_the_response_has_the_agents_steps_and_then_the_models_reasoning(drive):
    response = drive(make(steps("Look"), Reply("Yes", reasoning="Hm"), reasoning=True))
    assert response.reasoning_content == f"{response.extra_data.reasoning_steps[0]}\n\nHm"


@pytest.mark.parametrize("show", [False, True])
def test_the_reasoning_that_stands_is_printed_unless_hidden(drive, show):
    agent = make(breaks_off("Wrong"), Reply("Yes", reasoning="[red]Hm\x1b"), retries=1, delay_between_retries=0)
    console = Console(file=io.StringIO())
    drive.stand_in(agent).print_response("Hi", stream=True, show_reasoning=show, console=console)
    printed = console.file.getvalue()
    assert (r"[red]Hm\x1b" in printed, "Wrong" in printed, "Yes" in printed) == (show, False, True)
