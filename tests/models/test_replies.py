import time
import traceback
from dataclasses import replace
from email.utils import formatdate

import pytest

from agent_core.errors import ModelProviderError
from agent_core.models.framing import Framing
from agent_core.support.concurrency import shared_loop
from agent_core.values.messages import Message
from tests.models.rows import FAILED, MENDED, ONE, STALLED, TWO
from tests.models.wire import DONE, as_message, ask, call, completion, delta, finish, fragment, plain, stream


def failure_of(model, **options):
    with pytest.raises(ModelProviderError) as caught:
        ask(model, **options)
    return caught.value


@pytest.mark.parametrize("row", MENDED, ids=str)
def test_a_bent_reply_is_mended(wire, model, streamed, row):
    wire.script(row.answer(streamed))
    reply = ask(model, streamed=streamed)
    assert [(each.name, each.arguments) for each in reply.tool_calls] == row.calls
    assert (reply.content, reply.cut, reply.usage) == (row.content, row.cut, row.usage)


@pytest.mark.parametrize("row", FAILED, ids=str)
def test_a_failure_raises_its_kind_in_the_providers_words_after_one_request(wire, model, streamed, row):
    wire.script(row.answer(streamed))
    error = failure_of(model, streamed=streamed)
    assert (type(error), error.retryable) == (row.error, row.retryable)
    assert row.words in error.message
    assert (error.model_name, error.model_id, len(wire.requests)) == ("OpenAIChat", "gpt-4o", 1)


@pytest.mark.parametrize("row", STALLED, ids=str)
def test_a_stall_times_out_and_hangs_up(wire, model, streamed, row, monkeypatch):
    began = time.monotonic()
    # The clock stands until the request has arrived, or there might be no connection to hang up.
    monkeypatch.setattr(shared_loop(), "time", lambda: time.monotonic() if wire.requests else began)
    wire.script(row.answer(streamed))
    error = failure_of(replace(model, timeout=0.2), streamed=streamed)
    assert error.retryable
    assert "no progress for 0.2 s" in error.message
    assert wire.hung_up.wait(10)


@pytest.mark.parametrize("step", [delta(content="a"), delta(reasoning_content="a"), fragment("f", "a", index=0)])
def test_a_slow_answer_may_outlast_the_timeout_while_it_makes_progress(wire, model, step, monkeypatch):
    def feed_slowly(framing, chunk):
        nonlocal now
        now += 0.2
        return feed(framing, chunk)

    now, feed = time.monotonic(), Framing.feed
    monkeypatch.setattr(Framing, "feed", feed_slowly)
    monkeypatch.setattr(shared_loop(), "time", lambda: now)  # only chunks move it, so a stall can't
    wire.script(stream(*[step] * 12, finish(), DONE, gap=0.02))
    ask(replace(model, timeout=0.5), streamed=True)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "retry-after-ms": "1500"}, 1.5),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "inf"}, None),
        ({}, None),
    ],
)
def test_a_rate_limit_says_how_long_to_wait(wire, model, headers, seconds):
    wire.script(plain({"error": {"message": "Slow down"}}, 429, headers))
    error = failure_of(model)
    assert (error.status_code, error.retry_after) == (429, seconds)


def test_the_wait_may_be_a_date_or_in_the_body(wire, model):
    wire.script(
        plain({}, 429, {"Retry-After": formatdate(time.time() + 100, usegmt=True)}),
        plain([{"error": {"message": "Later", "details": [{}, {"retryDelay": "34s"}]}}], 429),
    )
    assert 80 < failure_of(model).retry_after <= 100
    assert failure_of(model).retry_after == 34


@pytest.mark.parametrize("status", [200, 401])
def test_a_key_that_the_server_echoes_stays_out_of_the_error(wire, model, status):
    wire.script(plain({"error": {"message": f"Bad: {model.api_key} and gateway-secret"}}, status))
    error = failure_of(replace(model, default_headers={"X-Auth": "Bearer gateway-secret"}))
    assert error.message == "Bad: [hidden] and [hidden]"
    assert model.api_key not in "".join(traceback.format_exception(error)) + repr(error) + repr(model)


SIGNATURE = {"google": {"thought_signature": "c2ln"}}
THOUGHT = {"type": "reasoning.text", "index": 0}
SEALED = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
KEPT = {
    "reasoning_content": "Hm, so.",
    "reasoning": "Well.",
    "reasoning_details": [THOUGHT | {"text": "Well.", "signature": "s"}, SEALED],
}


@pytest.fixture
def thoughtful(wire, model, streamed):
    """An assistant message with everything that some provider wants back."""
    whole = completion(tool_calls=[call("f", ONE, extra_content=SIGNATURE), call("f", TWO)], **KEPT)
    pieces = stream(
        delta(reasoning_content="Hm, ", reasoning="We", reasoning_details=[THOUGHT | {"text": "We"}]),
        delta(reasoning_content="so.", reasoning="ll.", reasoning_details=[THOUGHT | {"text": "ll."}]),
        delta(reasoning_details=[THOUGHT | {"signature": "s"}, SEALED]),
        fragment("f", ONE, extra_content=SIGNATURE),
        fragment("f", TWO),
        DONE,
    )
    wire.script(pieces if streamed else whole, completion(content="Done."))
    return as_message(ask(model, streamed=streamed))


def test_reasoning_and_signatures_go_back_to_the_model_that_sent_them(wire, model, thoughtful):
    ask(replace(model, temperature=1), thoughtful)
    first, second = thoughtful.tool_calls
    calls = [first | {"extra_content": SIGNATURE}, second]
    assert wire.sent["messages"] == [{"role": "assistant", "content": None, "tool_calls": calls, **KEPT}]
    assert "extra_content" not in first


def test_no_other_model_sees_them(wire, model, thoughtful):
    for other in (replace(model, id="other"), replace(model, base_url=f"{wire.url}/other")):
        ask(other, thoughtful)
        assert wire.sent["messages"] == [{"role": "assistant", "content": None, "tool_calls": thoughtful.tool_calls}]


def test_data_from_a_model_of_ones_own_is_ignored(wire, model):
    ask(model, Message(role="assistant", content="Hi", provider_data={"message": 5}))
    assert wire.sent["messages"] == [{"role": "assistant", "content": "Hi"}]
