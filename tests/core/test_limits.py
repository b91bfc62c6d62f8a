"""Setting the limits in one process."""

import asyncio

import pytest
from pydantic import BaseModel

from agent_core import Image, LimitExceeded
from agent_core.testing import call
from tests.scenarios.scripts import add, make, sent, transfer
from tests.support.sizes import nested


@pytest.fixture(params=["run", "arun", "print_response", "aprint_response"])
def run(request):
    def run(agent, message="Hi", **options):
        result = getattr(agent, request.param)(message, **options)
        if asyncio.iscoroutine(result):
            asyncio.run(result)

    return run


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        ("MAX_MESSAGE_BYTES", {"message": "four"}),
        ("MAX_MESSAGE_BYTES", {"session_id": "four"}),
        ("MAX_MESSAGE_BYTES", {"user_id": "four"}),
        ("MAX_MEDIA_BYTES", {"images": [Image(content=b"four")]}),
        ("MAX_JSON_DEPTH", {"context": nested(4)}),
    ],
)
def test_the_environment_bounds_the_input_from_the_next_run_on(run, monkeypatch, limit, options):
    run(agent := make("Fine"), **options)
    monkeypatch.setenv(f"AGENT_WORKERS_{limit}", "3")
    with pytest.raises(LimitExceeded, match=rf"{limit} \(3\)"):
        run(agent, **options)


def test_the_environment_bounds_what_members_do(run, monkeypatch):
    monkeypatch.setenv("AGENT_WORKERS_MAX_MODEL_CALLS", "2")
    monkeypatch.setenv("AGENT_WORKERS_MAX_TOOL_RESULT_BYTES", "200")
    monkeypatch.setenv("AGENT_WORKERS_MAX_TEAM_DEPTH", "1")
    member = make(lambda _: call("add", a=10**200, b=1), name="clerk", tools=[add])
    run(leader := make(transfer("clerk"), "Done", name="leader", team=[member]))
    assert len(member.model.requests) == 2
    assert "MAX_TOOL_RESULT_BYTES" in sent(member).results[0]
    with pytest.raises(LimitExceeded, match="MAX_TEAM_DEPTH"):
        run(make(team=[leader]))


def test_an_agents_own_limit_wins_over_the_environment(monkeypatch):
    monkeypatch.setenv("AGENT_WORKERS_MAX_MESSAGE_BYTES", "3")
    assert make("Fine", limits={"max_message_bytes": 4}).run("four").content == "Fine"


@pytest.mark.parametrize("value", ["lots", "0", "1.5"])
def test_a_wrong_variable_is_named(monkeypatch, value):
    monkeypatch.setenv("AGENT_WORKERS_MAX_MODEL_CALLS", value)
    with pytest.raises(ValueError, match="The setting AGENT_WORKERS_MAX_MODEL_CALLS is wrong"):
        make().run("Hi")


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"max_calls": 1}, "has no 'max_calls'"),
        ({"max_model_calls": 0}, "at least 1"),
        ({"max_model_calls": "1"}, "int"),
    ],
)
def test_a_wrong_limit_is_refused_when_the_agent_is_built(limits, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make(limits=limits)


def test_cycles_and_pydantic_objects_are_seen_through():
    class Form(BaseModel):
        fields: dict

    cycle = []
    cycle += [cycle, cycle]
    for message in (cycle, Form(fields=nested(65))):
        with pytest.raises(LimitExceeded, match="MAX_JSON_DEPTH"):
            make().run(message)
