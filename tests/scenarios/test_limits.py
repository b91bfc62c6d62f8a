"""The limits hold on all that a run is given, and an agent's own hold under every driver."""

import pytest

from agent_core import File, Image, LimitExceeded, Message, RetryAgentRun, StopAgentRun, tool
from agent_core.testing import call
from tests.scenarios.scripts import add, make, sent, transfer
from tests.support.sizes import nested

SMALL = {"max_message_bytes": 1000, "max_tool_result_bytes": 500, "max_media_bytes": 2000, "max_json_depth": 8}
FULL, OVER = "x" * 1000, "x" * 1001


@tool(requires_confirmation=True)
def publish(text: str) -> str:
    return "published"


def test_every_field_of_the_input_is_bounded(drive):
    agent = make("Fine", limits=SMALL)
    fields = {
        "role": OVER,
        "name": OVER,
        "tool_call_id": OVER,
        "tool_calls": [{"id": OVER}],
        "provider_data": {"kept": OVER},
        "metrics": {"kept": OVER},
    }
    too_large = [
        *({"messages": [Message(**{"role": "user", name: value})]} for name, value in fields.items()),
        {"messages": [{"role": "user"}] * 1001},
        {"images": [Image(content=b"")] * 1001},
        {"images": [Image(content=b"x", detail=OVER)]},
        {"files": [File(content=b"x", filename=FULL), File(content=b"x", mime_type=FULL)]},
        {"context": {"kept": OVER}},
        {"knowledge_filters": {"kept": OVER}},
    ]
    for options in too_large:
        with pytest.raises(LimitExceeded, match="MAX_MESSAGE_BYTES"):
            drive(agent, **options)
    with pytest.raises(LimitExceeded, match="MAX_MEDIA_BYTES"):
        drive(agent, images=[Image(content=bytes(2001))])
    with pytest.raises(LimitExceeded, match="MAX_JSON_DEPTH"):
        drive(agent, messages=[Message(role="user", provider_data=nested(9))])
    assert agent.model.requests == []

    at_the_limits = Message(role="user", content=FULL, name="ann", files=[File(content=bytes(2000), filename="a.pdf")])
    assert drive(agent, at_the_limits).content == "Fine"


def test_no_limit_lets_in_what_is_too_deep_to_be_read_back(drive):
    agent = make("Fine", limits={"max_json_depth": 500})
    assert drive(agent, context=nested(180)).content == "Fine"
    with pytest.raises(LimitExceeded, match="over 180, the most that MAX_JSON_DEPTH can allow"):
        drive(agent, context=nested(181))


def test_every_field_of_an_answer_is_bounded_and_a_refusal_keeps_the_pause(drive):
    agent = make([call("publish", text=OVER), call("publish", text="b")], "Done", tools=[publish], limits=SMALL)
    paused = drive(agent)
    first, second = ({"tool_call_id": each.tool_call_id, "confirmed": True} for each in paused.tools)
    half = {"confirmation_note": "x" * 600}
    refused = {
        "MAX_MESSAGE_BYTES": [
            *([first | {name: OVER}] for name in ("confirmation_note", "confirmed_by", "tool_name")),
            [first | {"tool_args": {"text": OVER.upper()}}],
            [first | {"tool_args": {OVER: None}}],
            [first | {"user_input_schema": [{"name": "text", "description": OVER}]}],
            [first | half, second | half],
            [first, {"tool_call_id": OVER}],
            [first] * 1100,
        ],
        "MAX_TOOL_RESULT_BYTES": [[first | {"result": "x" * 501}]],
        "MAX_JSON_DEPTH": [[first | {"tool_args": nested(9)}]],
    }
    for limit, cases in refused.items():
        for answers in cases:
            with pytest.raises(LimitExceeded, match=limit):
                drive.resume(agent, paused, answers)
    with pytest.raises(LimitExceeded, match="knowledge_filters"):
        drive.stand_in(agent).continue_run(paused, knowledge_filters={"kept": OVER})

    for each in paused.tools:  # the first repeats arguments of the model's that are over the limit
        each.confirmed = True
    assert drive.resume(agent, paused).content == "Done"
    assert sent(agent).results == ["published", "published"]


@pytest.mark.parametrize(
    ("steering", "limit"),
    [
        ({"user_message": OVER}, "MAX_MESSAGE_BYTES"),
        ({"agent_message": Message(role="assistant", images=[Image(content=bytes(2001))])}, "MAX_MEDIA_BYTES"),
        ({"messages": [{"role": "user", "provider_data": nested(2000)}]}, "MAX_JSON_DEPTH"),
    ],
)
def test_messages_that_a_tool_steers_with_are_dropped_past_a_limit(drive, steering, limit):
    def steer() -> str:
        raise RetryAgentRun("Again", **steering)

    agent = make(call("steer"), "Done", tools=[steer], limits=SMALL)
    assert [message.role for message in drive(agent).messages] == ["user", "assistant", "tool", "assistant"]
    assert limit in sent(agent).results[0]


def test_a_tool_still_stops_the_run_when_its_messages_are_dropped(drive):
    def stop() -> str:
        raise StopAgentRun("Enough", agent_message=OVER)

    agent = make(call("stop"), "Never", tools=[stop], limits=SMALL)
    assert "MAX_MESSAGE_BYTES" in drive(agent).tools[0].result
    assert len(agent.model.requests) == 1


def test_members_inherit_limits_and_may_have_their_own(drive):
    def looping(name, **options):
        return make(lambda _: call("add", a=1, b=1), name=name, tools=[add], **options)

    heir, own = looping("heir"), looping("own", limits={"max_model_calls": 2})
    leader = make([transfer("heir"), transfer("own")], "Done", team=[heir, own], limits={"max_model_calls": 3})
    assert drive(leader).content == "Done"
    assert (len(heir.model.requests), len(own.model.requests)) == (3, 2)
    assert all("MAX_MODEL_CALLS" in result for result in sent(leader).results)


def test_an_agent_may_raise_a_limit_above_its_default(drive):
    agent = make("Read", limits={"max_message_bytes": 1_100_000, "max_json_depth": 80})
    assert drive(agent, "x" * 1_050_000, context=nested(70)).content == "Read"
