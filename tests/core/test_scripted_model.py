"""The model that users' own tests rely on."""

import asyncio

import pytest

from agent_core import ModelProviderError
from agent_core.testing import call
from tests.scenarios.scripts import add, make, outage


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
