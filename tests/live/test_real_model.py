"""A real model, through two worker processes on real PostgreSQL and Redis: `make test-live`.

The model's words vary, so the tests ask little of them.
"""

import pytest

from agent_core import Message, RunEvent
from tests.live.local_model import local_model
from tests.support.fleet import Fleet
from tests.support.services import Redis

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def base_url():
    with local_model() as url:
        yield url


@pytest.fixture(scope="module", params=["LlamaCpp", "Claude"])
def fleet(request, base_url, postgres, tmp_path_factory):
    """llama.cpp serves both Chat Completions and Anthropic's Messages API."""
    with (
        Redis() as redis,
        postgres.scratch_database() as database_url,
        Fleet(tmp_path_factory.mktemp("live"), database_url, redis.url) as fleet,
    ):
        fleet.env |= {"LOCAL_MODEL_URL": base_url, "LOCAL_MODEL_CLASS": request.param}
        fleet.workers("worker-1", "worker-2", agents="tests.live.agents")
        yield fleet


def finish(fleet, run):
    """Prints the transcript and the steps, which `ARGS=-s` shows."""
    response = run.result()
    print()
    for message in response.messages:
        calls = (f"{call['function']['name']}({call['function']['arguments']})" for call in message.tool_calls or ())
        print(f"{message.role:>9}: {message.text[:300]}", *calls)
    print(fleet.cli("runs", "show", run.run_id).stdout)
    return response


def test_it_answers_from_what_a_tool_returned(fleet):
    run = fleet.client.submit("forecaster", "What is the weather in Paris?")

    response = finish(fleet, run)

    assert [(tool.tool_name, tool.tool_args) for tool in response.tools] == [("get_weather", {"city": "Paris"})]
    assert "17" in response.content
    assert {step.worker for step in run.steps()} <= {"worker-1", "worker-2"}


def test_its_answer_streams_in_pieces_that_add_up(fleet):
    run = fleet.client.submit("talker", "Describe the sea in one sentence.", stream=True)

    pieces = [event.content for event in run.events() if event.event is RunEvent.run_response_content]

    assert len(pieces) > 2
    assert "".join(pieces) == finish(fleet, run).content
    assert run.usage()["SmolLM2"].output_tokens >= len(pieces)


def test_it_gives_a_structured_answer(fleet):
    response = finish(fleet, fleet.client.submit("geographer", "What is the capital of France?"))

    assert response.content == {"country": "France", "city": "Paris"}


def test_it_hands_a_task_to_a_member(fleet):
    run = fleet.client.submit("leader", "What is the weather in Oslo?")

    response = finish(fleet, run)

    [member] = [fleet.client.get(step.child_run_id).result() for step in run.steps() if step.kind == "member"]
    assert [tool.tool_name for tool in member.tools] == ["get_weather"]
    assert "17" in response.content


def test_it_waits_for_an_approval(fleet):
    run = fleet.client.submit("support", "Please refund order 7.")
    [call] = run.result().tools_requiring_confirmation
    assert (call.tool_args, call.result) == ({"order_id": 7}, None)

    assert fleet.cli("runs", "approve", run.run_id).returncode == 0

    response = finish(fleet, run)
    assert response.tools[0].result == "Order 7 was refunded: 42 euros."
    assert "refund" in response.content.lower()


def test_it_goes_on_after_a_result_has_overflowed_its_window(fleet):
    run = fleet.client.submit("reader", "Read chapter 1. What is the captain's name?")

    response = finish(fleet, run)

    assert len(response.tools[0].result) > 10 * 4096
    assert 1 <= [step.status for step in run.steps()].count("retried") <= 3
    assert RunEvent.run_compacted in [event.event for event in run.events()]
    assert "Marlow" in response.content


def test_it_summarises_a_history_that_overflows_its_window(fleet):
    said = [
        ("user", "Tell me of day {0}."),
        ("assistant", "On day {0} the ship sailed {0} miles, and nothing happened."),
    ]
    history = [
        Message(role=role, content=text.format(day), from_history=True) for day in range(130) for role, text in said
    ]
    run = fleet.client.submit("talker", "What is the capital of France?", messages=history)

    response = finish(fleet, run)

    assert any("ummarised" in event.content for event in run.events() if event.event is RunEvent.run_compacted)
    assert "Paris" in response.content
