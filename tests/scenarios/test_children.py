"""Child runs that a tool starts, with `run` and `map`."""

import pytest
from pydantic import BaseModel

from agent_core import BudgetExceeded, Price, RunStatus, ToolContext, tool, workflow
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import make, outage, sent
from tests.scenarios.test_waits import NAP, approving


class Verdict(BaseModel):
    word: str


def judge(request):
    word = request.messages[-1].text
    return outage(400) if word == "bad" else {"word": word.upper()}


def test_a_map_gives_responses_in_order_and_its_children_count_in_the_cost(drive):
    model = ScriptedModel(judge, price=Price(input=1e6, output=1e6))
    child, sessions = make(name="Judge", model=model, response_model=Verdict), set()

    @workflow
    def judge_all(words: list[str], context: ToolContext) -> list:
        assert context.map(child, []) == []
        responses = context.map(child, words, concurrency=2, user_id="eve")
        sessions.update((each.session_id, each.user_id) for each in responses)
        return [each.content.word if each.status is RunStatus.completed else each.content for each in responses]

    drive.offer(child)
    response = drive(judge_all, ["a", "bad", "c"])
    assert response.content == ["A", "The model is down.", "C"]
    assert (len(sessions), {user for _, user in sessions}) == (3, {"eve"})
    assert response.cost >= 4


def test_children_nest_and_sleep_and_a_map_keeps_to_its_concurrency(drive):
    log = []

    @workflow
    def leaf(number: int, context: ToolContext) -> int:
        context.step("in", log.append, 1)
        context.sleep(NAP)
        context.step("out", log.append, -1)
        return number * context.context["factor"]

    @workflow
    def branch(numbers: list[int], context: ToolContext) -> list[int]:
        return [each.content for each in context.map(leaf, numbers, concurrency=2)]

    def scale(context: ToolContext) -> list:
        return context.run(branch, [1, 2, 3], context={"factor": 10}).content

    drive.offer(leaf, branch)
    drive(agent := make(call("scale"), "Done.", tools=[scale]))
    assert sent(agent).results == ["[10, 20, 30]"]
    assert (len(log), max(sum(log[:end]) for end in range(7)) <= 2) == (6, True)


def test_the_pauses_of_children_become_their_parents_and_a_sleeping_one_lasts_through_them(drive):
    log = []

    @workflow
    def order(cents: int, context: ToolContext) -> bool:
        context.step("log", log.append, cents)
        return context.confirm(f"Pay {cents}?") if cents else context.sleep(0.2) is None

    @workflow
    def orders(amounts: list[int], context: ToolContext) -> list[bool]:
        context.step("log", log.append, -1)
        return [each.content for each in context.map(order, amounts)]

    drive.offer(order)
    response, asked = drive(orders, [0, 600, 700]), []
    while response.is_paused:
        [*_, question] = response.tools  # one at a time, so the other's pause must last
        asked.append(question.question)
        question.confirmed = "600" in question.question
        response = drive.resume(orders, response, [question])
    assert (response.content, sorted(asked)) == ([True, True, False], ["Pay 600?", "Pay 700?"])
    assert sorted(log) == [-1, 0, 600, 700]


def test_a_child_lasts_through_an_approval_beside_it(drive):
    child = make("Found it.", name="Finder")

    def find(context: ToolContext) -> str:
        return context.run(child, "Look").content

    pay = tool(lambda: "paid", name="pay", requires_confirmation=True)
    drive.offer(child)
    agent = make([call("find"), call("pay")], "Done.", tools=[find, pay])
    drive.resume(agent, approving(drive(agent)))
    assert (sent(agent).results, len(child.model.requests)) == (["Found it.", "paid"], 1)


def test_a_map_starts_no_child_once_the_budget_is_spent(drive):
    child = make("one two three", name="Talker")

    @workflow(token_budget=9)
    def chatter(count: int, context: ToolContext) -> None:
        context.map(child, ["Hi"] * count, concurrency=1)

    drive.offer(child)
    with pytest.raises(BudgetExceeded):
        drive(chatter, 50)
    assert len(child.model.requests) == 3


def test_a_child_must_be_one_that_the_driver_can_find_and_may_nest_only_so_deep(drive):
    @workflow(limits={"max_team_depth": 2})
    def deeper(depth: int, context: ToolContext) -> str:
        return f"{depth} {context.run(deeper, depth + 1).content}"

    def stranger(context: ToolContext) -> str:
        return context.run("Nobody", "Hi").content

    assert drive(deeper, 0).content == "0 1 The depth of child runs is 3, over the limit MAX_TEAM_DEPTH (2)."
    drive(agent := make(call("stranger"), "Done.", tools=[stranger]))
    assert ("No worker has registered 'Nobody'" if drive.on_workers else "Names need workers") in sent(agent).results[0]
