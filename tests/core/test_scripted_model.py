"""The model that users' own tests rely on."""

import asyncio
import random
from functools import cached_property

import pytest
from pydantic import BaseModel

from agent_core import Agent, Memory, Model, ModelProviderError
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import add, make, outage, steps, transfer


def test_runs_take_the_answers_in_turn_and_then_start_over():
    agent = make("One", call("add", a=1, b=1), "Two", tools=[add], add_history_to_messages=True)
    assert [agent.run("Hi").content for _ in range(3)] == ["One", "Two", "One"]


def test_one_runs_script_serves_many_at_once():
    async def main():
        return await asyncio.gather(*(agent.arun(f"Run {number}") for number in range(10)))

    agent = make(call("add", a=1, b=1), outage(), "Two", tools=[add], retries=1, delay_between_retries=0)
    assert {(len(run.tools), run.content) for run in asyncio.run(main())} == {(1, "Two")}


def test_asking_again_after_a_failure_gets_the_next_reply():
    agent = make(outage(), "Back")
    with pytest.raises(ModelProviderError):
        agent.run("Hi")
    assert agent.run("Hi").content == "Back"


def test_a_script_that_is_too_short_says_so():
    with pytest.raises(AssertionError, match="wants another"):
        make(call("add", a=1, b=1), tools=[add]).run("Hi")


def function(entry):
    return lambda request: entry


def slow_function(entry):
    async def reply(request):
        await asyncio.sleep(0)
        return entry

    return reply


def test_consecutive_runs_take_turns_through_functions_and_through_a_reasoner_of_their_own():
    entries = map(function, ["One", call("add", a=1, b=1), "Two"])
    thinker = ScriptedModel(*map(function, [steps("a", then="continue"), steps("b"), steps("c")]))
    agent = make(*entries, tools=[add], reasoning_model=thinker)
    runs = [agent.run("Hi") for _ in range(3)]
    assert [run.content for run in runs] == ["One", "Two", "One"]
    assert ["".join(step.title for step in run.extra_data.reasoning_steps) for run in runs] == ["ab", "c", "ab"]


@pytest.mark.parametrize("closing", [(), ("Noted.",)])
def test_consecutive_runs_take_turns_with_their_memories(closing):
    script = ["One", call("add_memory", memory="a"), "Noted.", "Two", call("add_memory", memory="b"), *closing]
    agent = make(*script, enable_user_memories=True)
    assert [agent.run("Hi").content for _ in range(3)] == ["One", "Two", "One"]
    assert sorted(each.memory for each in agent.get_user_memories()) == ["a", "a", "b"]


class Verdict(BaseModel):
    word: str


class Fleet(Model):
    """Hands each request, after a random wait, to a random one of up to three copies of its script."""

    def __init__(self, chance):
        super().__init__(id="scripted", max_retries=0)
        self.chance, self.script, self.places = chance, [], []

    def write(self, *entries, plain=False):
        for entry in entries:
            self.script += [outage()] * (self.chance.random() < 0.2)
            self.script.append(entry if plain else self.chance.choice([entry, function(entry), slow_function(entry)]))

    @cached_property
    def copies(self):
        return [ScriptedModel(*self.script) for _ in range(self.chance.randint(1, 3))]

    async def respond(self, request):
        for _ in range(self.chance.randrange(30)):
            await asyncio.sleep(0)
        reply = await self.chance.choice(self.copies).respond(request)
        self.places.append(reply.provider_data["place"])
        return reply


def any_agent(chance):
    """An agent with random options, and its models. Each job has a model of its own, or shares the agent's."""

    def maybe():
        return chance.random() < 0.5

    def sums():
        return [call("add", a=1, b=1)] * chance.randrange(3)

    main, patient = Fleet(chance), {"tools": [add], "retries": 2, "delay_between_retries": 0}
    thinker, helper, parser, keeper = (main if maybe() else Fleet(chance) for _ in range(4))
    has_team, is_structured = maybe(), maybe()
    has_parser, shares_with_member = is_structured and maybe(), has_team and helper is main
    options = {"response_model": Verdict if is_structured else None}
    if maybe():
        thinker.write(*[steps("a", then="continue")] * chance.randrange(3), steps("b"))
        options |= {"reasoning": True, "reasoning_model": None if thinker is main else thinker}
    main.write(*[transfer("bo")] * has_team, *sums(), plain=shares_with_member)
    if is_structured and not has_parser:
        main.script += ["Not JSON."] * (maybe() and not shares_with_member)
        main.write({"word": "Done"})
    else:
        main.write("Done")
    if has_team:
        helper.write(*sums(), plain=shares_with_member)
        helper.write("Helped")
        options["team"] = [Agent(name="Bo", model=helper, **patient)]
    if has_parser:
        parser.write({"word": "Done"})
        options["parser_model"] = parser
    if options.setdefault("enable_user_memories", maybe()):
        keeper.write(call("add_memory", memory="Tea"))
    if options.setdefault("enable_session_summaries", maybe()):
        keeper.write({"summary": "Hi"})
    memory = Memory(model=None if keeper is main else keeper)
    return Agent(model=main, memory=memory, **options, **patient), {main, thinker, helper, parser, keeper}


@pytest.mark.parametrize("seed", range(25))
def test_any_script_for_one_run_serves_many_at_once_on_many_copies(seed):
    agent, fleets = any_agent(random.Random(seed))

    async def main():
        return await asyncio.gather(*(agent.arun("Hi", session_id=str(n), user_id=str(n)) for n in range(3)))

    for _ in range(2):
        assert all(run.content in ("Done", Verdict(word="Done")) for run in asyncio.run(main()))
    for fleet in fleets:
        replies = [place for place, entry in enumerate(fleet.script) if not isinstance(entry, Exception)]
        assert sorted(fleet.places) == sorted(replies * 6)


def test_members_that_are_called_together_and_share_the_script_take_their_own_replies():
    model = Fleet(random.Random(1))
    model.script = [[transfer("al"), transfer("bo")], "Done", "From Al", call("add", a=1, b=1), "From Bo"]
    agent = Agent(model=model, team=[Agent(name=name, model=model, tools=[add]) for name in ("Al", "Bo")])
    for _ in range(4):
        assert [tool.result.strip() for tool in agent.run("Hi").tools] == ["From Al", "From Bo"]


def test_each_of_many_runs_meets_the_failure_that_it_retries():
    agent = make(outage(), "Back", retries=1, delay_between_retries=0)

    async def main():
        return await asyncio.gather(*(agent.arun("Hi", session_id=str(n)) for n in range(5)))

    assert {run.content for run in asyncio.run(main())} == {"Back"}
    assert sorted(request.attempt for request in agent.model.requests) == [1] * 5 + [2] * 5


def test_a_fallback_with_the_same_id_has_its_own_place():
    spare = ScriptedModel(call("add", a=2, b=2), "Spare")
    response = make(call("add", a=1, b=1), outage(), tools=[add], fallback_models=[spare]).run("Hi")
    assert (response.content, [each.result for each in response.tools]) == ("Spare", ["2", "4"])
