"""Reasoning before the answer."""

import itertools
from dataclasses import dataclass

import pytest

from agent_core import Agent
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import buy, in_order, make, outage, sent, steps


class NativeThinker(ScriptedModel):
    reasons_natively = True


def test_steps_reach_the_answer_and_the_caller_but_not_the_history(drive):
    agent = make(steps("One", "Two"), "42", reasoning=True, reasoning_min_steps=7, add_history_to_messages=True)
    streamed = drive.stream(agent, "Puzzle")
    reasoning = ["ReasoningStarted", "ReasoningStep", "ReasoningStep", "ReasoningCompleted"]
    assert streamed.kinds == ["RunStarted", *reasoning, "RunResponseContent", "RunCompleted"]
    assert [event.content.title for event in streamed.of("ReasoningStep")] == ["One", "Two"]
    assert streamed.of("ReasoningCompleted")[0].content.reasoning_steps == streamed.response.extra_data.reasoning_steps
    assert (streamed.text, "Two holds" in streamed.response.reasoning_content) == ("42", True)

    thinking, answering = sent(agent, 0), sent(agent, 1)
    assert ("at least 7" in thinking.system, thinking.texts[-1]) == (True, "Puzzle")
    assert thinking.response_format["json_schema"]["name"] == "ReasoningSteps"
    assert (answering.roles, "Two holds" in answering.texts[1]) == (["user", "assistant", "user"], True)

    drive(agent, "Next")
    assert sent(agent).texts[:3] == ["Puzzle", "42", "Next"]


@pytest.mark.parametrize("most", [1, 3])
def test_rounds_build_on_each_other_up_to_the_most_allowed(drive, most):
    numbers = itertools.count(1)
    thinker = ScriptedModel(lambda _: steps(f"Step {next(numbers)}", then="continue"), id="thinker")
    agent = make(reasoning_model=thinker, reasoning_max_steps=most)
    drive(agent)
    titles = [f"Step {number}" for number in range(1, most + 1)]
    assert len(thinker.requests) == most
    assert in_order(sent(thinker).text, *titles[:-1])
    assert in_order(sent(agent).text, *titles)


def test_the_reasoner_uses_the_agents_tools_state_and_context(drive):
    def peek(agent) -> str:
        return str(agent.context["ticket"])

    tickets = itertools.count(1)
    thinker = ScriptedModel([call("buy", item="tea"), call("peek")], steps("Bought"), id="thinker")
    options = {"session_state": {"cart": ["bag"]}, "context": {"ticket": lambda: next(tickets)}}
    agent = make(call("buy", item="jam"), "ok", tools=[buy, peek], reasoning_model=thinker, **options)
    drive(agent)
    assert (sent(thinker).results, next(tickets)) == (["bag, tea", "1"], 2)
    session = drive.session(agent)
    assert (session.state["cart"], len(session.memory["runs"])) == (["bag", "tea", "jam"], 1)


def test_a_reasoning_agent_replaces_the_built_in_one_only_when_reasoning_is_on(drive):
    thinker = make(steps("Mine"), name="Thinker", description="PONDER")
    drive(make(reasoning_agent=thinker))
    assert not thinker.model.requests
    agent = make(reasoning=True, reasoning_agent=thinker)
    drive(agent)
    assert (sent(thinker).system, "Mine holds" in sent(agent).text) == ("PONDER", True)


@pytest.mark.parametrize("reply", ["<think>Carry the one</think>It is 42", "Carry the one"])
def test_a_native_reasoner_gets_one_plain_call(drive, reply):
    thinker = NativeThinker(reply, id="thinker")
    agent = make(reasoning_model=thinker, tools=[buy])
    assert drive(agent).reasoning_content == "Carry the one"
    assert (len(thinker.requests), sent(thinker).tools, sent(thinker).response_format) == (1, {}, None)
    assert "Carry the one" in sent(agent).text


@pytest.mark.parametrize("reply", [outage(), "Not JSON"])
def test_a_run_still_answers_if_its_reasoning_fails(drive, reply):
    agent = make("42", reasoning_model=ScriptedModel(reply, id="thinker"))
    streamed = drive.stream(agent)
    assert (streamed.text, streamed.of("RunError"), sent(agent).texts) == ("42", [], ["Hi"])


def test_reasoning_shares_the_runs_tool_call_limit_and_shows_in_its_metrics(drive):
    def think(request):
        return steps("More", then="continue") if request.tool_choice == "none" else call("buy", item="tea")

    thinker = ScriptedModel(think, id="thinker")
    agent = make(tools=[buy], reasoning_model=thinker, reasoning_max_steps=3, tool_call_limit=1)
    response = drive(agent)
    assert drive.session(agent).state["cart"] == ["tea"]
    assert sent(agent).tool_choice == "none"
    assert response.metrics["model"] == ["thinker"] * 4 + [agent.model.id]


def test_a_subclass_with_its_own_constructor_can_reason(drive):
    class Puzzler(Agent):
        def __init__(self):
            super().__init__(name="puzzler", model=ScriptedModel(steps("One"), "42"), reasoning=True)

    assert "One holds" in drive(Puzzler()).reasoning_content


def test_a_subclass_with_slots_can_reason(drive):
    @dataclass(kw_only=True, eq=False, slots=True)
    class Clerk(Agent):
        desk: int = 1

    response = drive(Clerk(name="clerk", model=ScriptedModel(steps("One"), "42"), reasoning=True))
    assert (response.content, len(response.extra_data.reasoning_steps)) == ("42", 1)
