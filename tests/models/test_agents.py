"""The ways in which providers bend the protocol, as an agent's caller meets them under every driver."""

import json
import time

import pytest
from pydantic import BaseModel

from agent_core import Agent, ModelProviderError, OpenAIChat, QuotaError, RefusalError, StructuredOutputError
from agent_core.values.last_sent import LastSent
from agent_core.values.media import Image
from agent_core.values.shape import clean
from tests.models.rows import FAILED, MENDED, ONE, STALLED, calling
from tests.models.wire import DONE, call, completion, delta, finish, fragment, plain, stream

FINE = completion(content="Fine")


def f(a=None):
    return repr(a)


def g():
    return "g"


def agent_on(wire, *, model=None, **options):
    model = OpenAIChat(**{"base_url": wire.url, "api_key": "sk-0123456789", "max_retries": 0, **(model or {})})
    return Agent(name="Ada", model=model, tools=[f, g], delay_between_retries=0, **options)


@pytest.fixture
def ask(drive, streamed):
    """Gives the response or raises. A stream must come to exactly the response's text."""

    def ask(agent, message="Hi", **options):
        if not streamed:
            return drive(agent, message, **options)
        result = drive.stream(agent, message, **options)
        if result.error:
            raise result.error
        assert result.text == result.response.content
        return result.response

    return ask


def result_of(name, arguments):
    """What the tool gives, or None for arguments that it must not be called with."""
    try:
        return {"f": f, "g": g}[name](**json.loads(arguments or "{}"))
    except ValueError:
        return None


def rows_for(drive, rows):
    """Workers get only the first row of each outcome, since a reply is parsed before a driver sees it."""
    firsts = {row.outcome: row for row in reversed(rows)}
    return firsts.values() if drive.on_workers else rows


# One agent meets all the rows, since starting a worker for each would take minutes.


def test_every_mended_reply_comes_to_its_text_its_calls_and_a_valid_next_request(wire, drive, ask, streamed):
    agent = agent_on(wire)
    for row in rows_for(drive, MENDED):
        wire.script(row.answer(streamed), FINE)
        response = ask(agent)
        assert response.content == ("Fine" if row.calls else clean(row.content)), row
        assert response.metrics["total_tokens"][0] == row.usage.total_tokens, row
        results = [None if each.tool_call_error else each.result for each in response.tools]
        assert results == [result_of(*each) for each in row.calls], row

        replayed = [each for message in wire.sent["messages"] for each in message.get("tool_calls", ())]
        ids = [message["tool_call_id"] for message in wire.sent["messages"] if message["role"] == "tool"]
        assert ids == [each["id"] for each in replayed], row
        assert len(set(filter(None, ids))) == len(row.calls), row
        assert all(isinstance(json.loads(each["function"]["arguments"]), dict) for each in replayed), row


def test_every_failure_is_retried_or_raised_by_its_type(wire, drive, ask, streamed):
    agent = agent_on(wire)
    for row in rows_for(drive, FAILED):
        wire.script(row.answer(streamed), FINE)
        if row.retryable:
            assert ask(agent, retries=1).content == "Fine", row
            wire.script(row.answer(streamed))
        with pytest.raises(ModelProviderError) as raised:
            ask(agent, retries=0 if row.retryable else 1)
        assert (type(raised.value), row.words in raised.value.message) == (row.error, True), row


def test_a_stalled_request_is_given_up_and_made_again(wire, ask, streamed):
    agent = agent_on(wire, model={"timeout": 0.2}, retries=20)
    wire.script(STALLED[0].answer(streamed), FINE)
    assert ask(agent).content == "Fine"


def test_an_id_that_an_earlier_reply_or_run_used_is_replaced(wire, drive):
    agent, same = agent_on(wire, add_history_to_messages=True), completion(tool_calls=[call("f", ONE, id="call_0")])
    wire.script(same, same, FINE, same, FINE)
    drive(agent)
    drive(agent)
    ids = [message["tool_call_id"] for message in wire.sent["messages"] if message["role"] == "tool"]
    assert (ids[0], len(set(ids))) == ("call_0", 3)


def test_a_cut_call_is_not_run_even_if_it_looks_whole(wire, ask, streamed):
    wire.script(calling("cut", [("f", ONE)], fragment("f", ONE), reason="length").answer(streamed), FINE)
    [cut] = ask(agent_on(wire)).tools
    assert (cut.tool_call_error, "cut off" in cut.result) == (True, True)


@pytest.mark.parametrize(
    ("answer", "error"),
    [(completion("length", content=ONE), StructuredOutputError), (completion(refusal=ONE), RefusalError)],
)
def test_cut_output_and_refusals_are_never_parsed(wire, drive, answer, error):
    class Number(BaseModel):
        a: int

    wire.script(answer)
    with pytest.raises(error):
        drive(agent_on(wire, response_model=Number))


def test_a_quick_retry_waits_as_long_as_the_provider_asks(wire, drive):
    wire.script(plain({"error": {"message": "Slow down"}}, 429, {"retry-after-ms": "600"}), FINE)
    began = time.time()
    streamed = drive.stream(agent_on(wire, model={"max_retries": 1}))
    assert ([event.delay for event in streamed.of("RunRetrying")], streamed.text) == ([0.6], "Fine")
    assert time.time() - began >= 0.6


def test_an_empty_quota_is_never_retried(wire, drive):
    wire.script(plain({"error": {"code": "insufficient_quota", "message": "Top up"}}, 429))
    with pytest.raises(QuotaError):
        drive(agent_on(wire, model={"max_retries": 2}, retries=2))
    assert len(wire.requests) == 1


def test_a_models_reasoning_goes_back_to_it_in_later_runs(wire, ask, streamed):
    thought = {"reasoning_content": "Hmm", "content": "Fine"}
    wire.script(stream(delta(**thought), finish(), DONE) if streamed else completion(**thought))
    agent = agent_on(wire, add_history_to_messages=True)
    ask(agent)
    ask(agent)
    assert wire.sent["messages"][1]["reasoning_content"] == "Hmm"


def test_the_default_model_is_set_up_from_the_environment(wire, drive, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-environment")
    drive(Agent(name="Ada", description="Be brief"))
    assert (wire.sent["model"], wire.sent["messages"][0]["role"]) == ("gpt-4o", "system")
    assert wire.requests[0].headers["Authorization"] == "Bearer sk-from-the-environment"


def rounds_of(name, count):
    return [completion("tool_calls", tool_calls=[call(name, "{}", id=f"call{at}")]) for at in range(count)]


def test_a_long_run_sends_every_message_but_encodes_only_the_new_ones(wire, monkeypatch):
    encoded, encode = [], OpenAIChat._message
    monkeypatch.setattr(OpenAIChat, "_message", lambda *given: encoded.append(len(wire.requests)) or encode(*given))
    wire.script(*rounds_of("g", 10), FINE)

    agent_on(wire).run("Hi")

    assert [each.get("tool_call_id") for each in wire.sent["messages"][-20:]][1::2] == [f"call{n}" for n in range(10)]
    assert wire.sent["messages"][:-2] == wire.requests[-2].body["messages"]
    assert encoded.count(10) == 2


def test_a_subclass_may_change_an_old_message_in_place_late_in_a_long_run(wire):
    class Numbering(OpenAIChat):
        async def respond(self, request):
            request.messages[0].content = f"Request {len(wire.requests)}"
            return await super().respond(request)

    wire.script(*rounds_of("g", 10), FINE)
    Agent(model=Numbering(base_url=wire.url, api_key="k"), tools=[g]).run("Hi")
    assert wire.sent["messages"][0]["content"] == "Request 10"


@pytest.mark.parametrize("from_tool", [False, True], ids=["the user's", "a tool's"])
def test_a_long_run_keeps_no_json_of_an_image(wire, monkeypatch, from_tool):
    kept, image = [], Image(content=b"\x89PNG\r\n\x1a\n")
    monkeypatch.setattr(LastSent, "add", lambda *given: kept.append(given))
    wire.script(*rounds_of("draw", 9), FINE)

    def draw():
        return image if from_tool else "Drawn"

    Agent(model=OpenAIChat(base_url=wire.url, api_key="k"), tools=[draw]).run("Hi", images=[] if from_tool else [image])
    assert "base64" in json.dumps(wire.sent)
    assert kept == []
