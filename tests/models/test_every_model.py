"""One suite of scenarios for every model class, plain and streamed, on imitations of their APIs."""

import json
import re
from itertools import count, permutations

import aiohttp
import pytest
from pydantic import BaseModel, Field

from agent_core import (
    Agent,
    AuthenticationError,
    Cerebras,
    Claude,
    Compaction,
    ContentFilterError,
    ContextLengthError,
    DeepSeek,
    File,
    Gemini,
    Groq,
    Image,
    Message,
    MistralChat,
    ModelProviderError,
    OpenAIChat,
    OpenAIResponses,
    OpenRouter,
    Price,
    QuotaError,
    RefusalError,
    RunEvent,
    StructuredOutputError,
    Usage,
    tool,
    vLLM,
)
from agent_core.support.concurrency import on_loop
from tests.models.imitations import Say
from tests.models.imitations.shapes import CACHED, INPUT, OUTPUT, THOUGHT
from tests.models.kinds import ALL, KEY, OWN_CODE, model_on, name_of
from tests.models.wire import ask, plain, request
from tests.support.services import free_port

PNG, PDF = b"\x89PNG\xff\xfe\xfd", b"%PDF-1.7\xff\xfe\xfd"
OSLO, ROME = ("weather", {"city": "Oslo"}), ("weather", {"city": "Róme"})
DIALECTS = (OpenAIChat, OpenAIResponses, Claude, Gemini, DeepSeek, MistralChat, OpenRouter, vLLM)
"""The classes whose providers differ in the call ids that they make and take, or in the thinking that they demand."""


def weather(city: str) -> str:
    return f"Rain in {city}"


def clock() -> str:
    return "Noon"


class Forecast(BaseModel):
    city: str
    degrees: int = Field(ge=-90, le=60)


@pytest.fixture(params=ALL, ids=name_of)
def kind(request):
    return request.param


@pytest.fixture
def run(server, kind, streamed):
    """Runs an agent on a model of this kind. No request may be one that the provider would refuse."""

    def run(message="Hi", *, settings=None, media=None, **options):
        agent = Agent(model=model_on(server, kind, **settings or {}), delay_between_retries=0, **options)
        if not streamed:
            return agent.run(message, **media or {})
        run.events = list(agent.run(message, stream=True, stream_intermediate_steps=True, **media or {}))
        return agent.run_response

    yield run
    assert server.refusals == []


def test_it_answers_with_its_reasoning_apart_and_counts_the_cached_tokens_in_the_input(server, run, streamed):
    server.says(Say("Hello, wörld 🌍", thinking="A greeting is due."))
    response = run(system_message="Be brief.", settings={"price": Price(input=10, output=100, cached=1)})

    assert (response.content, response.reasoning_content) == ("Hello, wörld 🌍", "A greeting is due.")
    assert (server.seen[0].system, server.seen[0].said, server.seen[0].streamed) == ("Be brief.", ["Hi"], streamed)
    counts = [response.metrics[f"{what}_tokens"] for what in ("input", "cached", "output", "reasoning")]
    assert counts == [[INPUT], [CACHED], [OUTPUT], [THOUGHT]]
    assert response.cost == pytest.approx(((INPUT - CACHED) * 10 + CACHED + OUTPUT * 100) / 1e6)
    if streamed:
        text = [each.content for each in run.events if each.event is RunEvent.run_response_content]
        thinking = [each.content for each in run.events if each.event is RunEvent.reasoning_content]
        assert ("".join(text), "".join(thinking)) == (response.content, "A greeting is due.")
        assert len(text) > 1 < len(thinking)


def test_it_calls_tools_side_by_side_and_gets_its_thinking_back(server, run):
    server.says(
        Say("Looking.", [OSLO, ROME], thinking="Two cities."), Say(calls=[("clock", {})], thinking="When?"), Say("Wet.")
    )
    forced = {"type": "function", "function": {"name": "weather"}}
    assert run(tools=[weather, clock], tool_choice=forced).content.endswith("Wet.")

    first, _, last = server.seen
    assert (first.tools, first.forced, last.forced) == (["weather", "clock"], "weather", None)
    assert (last.calls, last.results) == ([OSLO, ROME, ("clock", {})], ["Rain in Oslo", "Rain in Róme", "Noon"])
    assert (last.said, last.thinking) == (["Hi", "Looking."], ["Two cities.", "When?"])


def test_it_gives_a_structured_answer_unless_that_was_cut_off(server, run, kind):
    answer = '{"city": "Oslo", "degrees": 4}'
    server.says(Say(calls=[OSLO], thinking="Look."), Say(answer), Say(answer, cut=True))
    assert run(response_model=Forecast, tools=[weather], goal="Be right.").content == Forecast(city="Oslo", degrees=4)
    with pytest.raises(StructuredOutputError, match="cut off"):
        run(response_model=Forecast)

    with_tools, _, without = server.seen
    assert "Be right." in with_tools.system
    for seen, in_words in [(with_tools, (DeepSeek, Groq, Cerebras)), (without, (DeepSeek,))]:
        schema = json.loads(seen.system.splitlines()[-1]) if kind in in_words else seen.schema
        assert list(schema["properties"]) == ["city", "degrees"]


def test_it_takes_images_and_pdfs_from_the_user_and_images_from_a_tool(server, run):
    def photo():
        return Image(content=PNG + b"tool", filename="photo.png")

    server.says(Say(calls=[("photo", {}), OSLO], thinking="Look."), Say("Seen."))
    images = [Image(content=PNG), Image(url="https://example.com/cat.jpg")]
    run(tools=[photo, weather], media={"images": images, "files": [File(content=PDF)]})
    assert server.seen[-1].media == [
        ("image/png", PNG),
        ("url", "https://example.com/cat.jpg"),
        ("application/pdf", PDF),
        ("image/png", PNG + b"tool"),
    ]


def test_its_failures_have_our_classes_and_only_those_that_may_pass_are_retried(server, run, kind):
    server.says("busy", "down", Say("At last."))
    assert run(settings={"max_retries": 0}, retries=2).content == "At last."
    assert len(server.requests) == 3

    declined = RefusalError if kind is Claude else ContentFilterError
    finals = {"key": AuthenticationError, "credit": QuotaError, "long": ContextLengthError, "declined": declined}
    for number, (failure, error) in enumerate(finals.items(), 4):
        server.says(failure)
        with pytest.raises(error) as raised:
            run(retries=2)
        assert (raised.value.model_name, len(server.requests)) == (kind.__name__, number)


@pytest.mark.parametrize("then", ["end", "drop"])
def test_half_a_reply_is_a_failure_that_may_pass(server, run, then):
    def half(seen):
        answer = seen.api.render(Say("The first half, and the second."), seen)
        whole = b"".join(answer.pieces)
        answer.pieces, answer.then = [whole[: len(whole) // 2]], then
        return answer

    server.says(half)
    with pytest.raises(ModelProviderError) as raised:
        run()
    assert raised.value.retryable


@pytest.mark.parametrize("kind", OWN_CODE, ids=name_of)
def test_a_reply_that_stalls_times_out_and_one_that_is_cancelled_hangs_up(server, kind, streamed):
    def stalls(seen):
        answer = seen.api.render(Say("The first half, and the second."), seen)
        answer.pieces, answer.then = answer.pieces[:3] if streamed else [], "stall"
        answer.filler = b'event: ping\ndata: {"type": "ping"}\n\n' if kind is Claude and streamed else b"\n"
        return answer

    server.says(stalls)
    asked = request(on_text=(lambda piece: None) if streamed else None)
    waiting = on_loop(model_on(server, kind).respond(asked))
    assert server.stalls.acquire(timeout=30)
    waiting.cancel()
    assert server.hung_up.wait(30)
    with pytest.raises(ModelProviderError, match="made no progress"):
        ask(model_on(server, kind, timeout=0.1), streamed=streamed)


@pytest.mark.parametrize("kind", OWN_CODE, ids=name_of)
@pytest.mark.parametrize("body", [b"", b"<html>Gateway</html>", b"[1]", b'"text"', b"{}", b"\xff\xfe", b"data: {\n\n"])
def test_an_answer_that_is_not_the_apis_is_a_failure_that_may_pass(server, kind, streamed, body):
    for status in (200, 502):
        server.says(plain(body, status))
        with pytest.raises(ModelProviderError) as raised:
            ask(model_on(server, kind), streamed=streamed)
        assert raised.value.retryable


@pytest.mark.parametrize("kind", OWN_CODE, ids=name_of)
def test_the_sdk_neither_retries_nor_follows_a_redirect_and_a_wait_is_passed_on(server, kind, streamed):
    server.says(plain({}, 307, {"Location": f"{server.root}/elsewhere"}), plain({}, 429, {"Retry-After": "7"}))
    for expected in [(307, None), (429, 7)]:
        with pytest.raises(ModelProviderError) as raised:
            ask(model_on(server, kind), streamed=streamed)
        assert (raised.value.status_code, raised.value.retry_after) == expected
    assert len(server.requests) == 2
    with pytest.raises(ModelProviderError, match="Connection error"):
        ask(model_on(server, kind, base_url=f"http://127.0.0.1:{free_port()}"), streamed=streamed)


def test_a_long_run_is_compacted_when_the_provider_refuses_its_length(server, kind):
    read = []

    def page(number: int) -> str:
        read.append(number)
        return f"Page {number}. " + "word " * 800

    def reader(seen):
        if len(repr([seen.said, seen.results])) > 16_000:
            return "long"
        if not seen.tools:
            return Say("Pages were read.")
        return Say("Done.") if len(read) == 6 else Say(calls=[("page", {"number": len(read)})], thinking="Next.")

    server.says(reader)
    agent = Agent(model=model_on(server, kind), tools=[page], compaction=Compaction(keep_last=1))
    events = list(agent.run("Read on.", stream=True, stream_intermediate_steps=True))
    assert (agent.run_response.content, read) == ("Done.", [0, 1, 2, 3, 4, 5])
    assert RunEvent.run_compacted in [each.event for each in events]


@pytest.mark.parametrize("kind", [OpenAIResponses, Claude, Gemini, DeepSeek], ids=name_of)
def test_a_run_that_is_long_only_in_its_thinking_is_compacted(server, kind, monkeypatch):
    monkeypatch.setattr("agent_core.models.hosted.HostedModel.respond", counting(kind.respond))
    asked = count()

    def thinker(seen):
        if len(seen.thinking) > 4:
            return "long"
        if not seen.tools:
            return Say("The clock was read.")
        return Say("Done.") if next(asked) == 8 else Say(calls=[("clock", {})], thinking="At length.")

    server.says(thinker)
    assert Agent(model=model_on(server, kind, context_window=20_000), tools=[clock]).run("Think.").content == "Done."


@pytest.mark.parametrize("kind", [OpenAIResponses, Claude], ids=name_of)
def test_a_fallback_needs_no_room_for_thinking_that_it_is_not_sent(server, kind, monkeypatch):
    def chapter():
        return "word " * 200

    monkeypatch.setattr(kind, "respond", counting(kind.respond))
    server.says(Say(calls=[("chapter", {})], thinking="At length."), "credit", Say("Done."))
    small = model_on(server, vLLM, context_window=1500)
    assert Agent(model=model_on(server, kind), fallback_models=[small], tools=[chapter]).run("Read.").content == "Done."
    assert server.seen[-1].results == [chapter()]


def counting(respond):
    """Each reply thinks for 4,000 tokens, which later requests carry."""

    async def counted(model, request):
        reply = await respond(model, request)
        carried = sum(bool(each.provider_data) for each in request.messages)
        reply.usage = Usage(input_tokens=100 + 4000 * carried, output_tokens=4000)
        return reply

    return counted


@pytest.mark.parametrize("kind", [OpenAIChat, Claude, Gemini], ids=name_of)
def test_a_request_has_the_models_own_headers_and_query_and_none_from_the_environment(
    server, kind, streamed, monkeypatch
):
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway-Key: another-hosts-secret")
    for name in kind._key_variables:
        monkeypatch.delenv(name, raising=False)
    address = f"{server.url}/?code=7".replace("/v1/", "/v1beta/" if kind is Gemini else "/v1/")
    for header in ("Authorization", "X-Goog-Api-Key"):
        model = model_on(server, kind, base_url=address, api_key=None, default_headers={header: "ours"})
        ask(model, streamed=streamed)
        sent = server.requests[-1]
        credentials = [(name, value) for name, value in sent.headers.items() if re.search("auth|key", name)]
        assert credentials == [(header.lower(), "ours")]
        assert (sent.path.count("/v1"), sent.path.endswith("code=7"), server.seen[-1].streamed) == (1, True, streamed)


@pytest.mark.parametrize("kind", OWN_CODE, ids=name_of)
def test_connecting_has_a_limit_of_its_own(server, kind, monkeypatch):
    limits, send = [], aiohttp.ClientSession.request

    def watched(session, *arguments, **options):
        limits.append(options["timeout"].sock_connect)
        return send(session, *arguments, **options)

    monkeypatch.setattr(aiohttp.ClientSession, "request", watched)
    ask(model_on(server, kind))
    assert limits == [10]


def test_each_request_has_its_own_key_and_no_cookie_and_no_error_shows_the_key(server, kind):
    def echoes_the_key(seen):
        answer = seen.api.fail("key", seen)
        answer.pieces = [b'{"error": {"code": 401, "message": "Bad key %b-bob"}}' % KEY.encode()]
        answer.headers["Set-Cookie"] = "account=bob"
        return answer

    server.says(echoes_the_key, Say("Hello."))
    agent = Agent(model=model_on(server, kind, api_key=lambda request: f"{KEY}-{request.user_id}"))
    with pytest.raises(ModelProviderError, match=r"Bad key \[hidden\]"):
        agent.run("Hi", user_id="bob")
    agent.run("Hi", user_id="ann")
    sent = str(server.requests[-1].headers)
    assert (sent.count(KEY), f"{KEY}-ann" in sent, "bob" in sent, "unused" in sent) == (1, True, False, False)


def test_odd_conversations_are_put_in_a_form_that_it_takes(server, kind):
    server.says(Say(" "), Say("Fine."))
    agent = Agent(model=model_on(server, kind), introduction="Welcome.", add_history_to_messages=True)
    agent.run(" ")
    assert agent.run(messages=[Message(role="user", content="Go"), Message(role="assistant", content="So")]).content
    assert Agent(model=model_on(server, kind), system_message="Speak.").run().content == "Fine."


@pytest.mark.parametrize(("one", "other"), list(permutations(DIALECTS, 2)), ids=name_of)
def test_a_fallback_takes_over_in_a_tool_loop_and_the_session_goes_back_again(server, one, other):
    server.says(
        Say("Looking.", [OSLO, ROME], thinking="First's."),
        "down",
        Say(calls=[("clock", {})], thinking="Second's."),
        Say("Wet."),
        Say("Still wet."),
    )
    first, second = model_on(server, one), model_on(server, other)
    agent = Agent(model=first, fallback_models=[second], tools=[weather, clock], add_history_to_messages=True)
    agent.run("Weather?")
    assert agent.run("And now?").content == "Still wet."

    *_, taken_over, back = server.seen
    assert server.refusals == []
    assert (taken_over.model, taken_over.thinking) == (second.id, ["Second's."])
    assert (back.model, back.thinking) == (first.id, ["First's."])
    assert back.said == ["Weather?", "Looking.", "Wet.", "And now?"]
    assert taken_over.results == back.results == ["Rain in Oslo", "Rain in Róme", "Noon"]


def test_under_every_driver_thinking_outlasts_a_pause_and_each_model_takes_over_from_the_last(drive, server):
    @tool(requires_confirmation=True)
    def book() -> str:
        return "Booked"

    claude, gemini, responses = (model_on(server, kind) for kind in (Claude, Gemini, OpenAIResponses))
    server.says(
        Say(calls=[OSLO, ("book", {})], thinking="Claude's."),
        "down",
        Say(calls=[ROME], thinking="Gemini's."),
        "down",
        Say(calls=[("clock", {})], thinking="OpenAI's."),
        Say("Done."),
    )
    agent = Agent(name="Ada", model=claude, fallback_models=[gemini, responses], tools=[weather, clock, book])
    paused = drive(agent)
    paused.tools_requiring_confirmation[0].confirmed = True

    assert drive.resume(agent, paused).content == "Done."
    assert server.refusals == []
    assert [seen.thinking for seen in server.seen] == [[], ["Claude's."], [], ["Gemini's."], [], ["OpenAI's."]]
    assert server.seen[-1].results == ["Rain in Oslo", "Booked", "Rain in Róme", "Noon"]
