"""What is particular to Gemini. `test_every_model.py` has what all models do."""

from base64 import urlsafe_b64decode

import pytest
from pydantic import BaseModel

from agent_core import Agent, Audio, ContentFilterError, Gemini, Message, ModelProviderError, OpenAIChat, Video
from tests.models.imitations import Say, gemini
from tests.models.imitations.shapes import sign
from tests.models.kinds import model_on
from tests.models.wire import as_message, ask, plain, stream

CALL = ("clock", {})


def clock() -> str:
    return "Noon"


@pytest.mark.parametrize("variable", ["GOOGLE_API_KEY", "GEMINI_API_KEY"])
def test_it_reads_googles_variables_and_sends_only_what_was_set(server, monkeypatch, variable):
    monkeypatch.setenv("OPENAI_API_KEY", "openais-key")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"{server.root}/v1beta/")
    for name in ("GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ModelProviderError, match=r"Set GOOGLE_API_KEY, or pass Gemini\(api_key"):
        Gemini().check()
    monkeypatch.setenv(variable, "googles-key")
    ask(Gemini())

    [sent] = server.requests
    assert sent.path == "/v1beta/models/gemini-3.8-flash:generateContent"
    assert (sent.headers.get_all("x-goog-api-key"), sent.headers["Authorization"]) == (["googles-key"], None)
    assert sent.body == {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}], "generationConfig": {}}


def test_its_settings_and_agnos_reach_the_body(server):
    safety = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}]
    settings = {"temperature": 0, "top_k": 4, "max_output_tokens": 99, "stop_sequences": ["END"], "seed": 7}
    thinking = {"reasoning_effort": "low", "include_thoughts": True}
    ask(model_on(server, Gemini, **settings, **thinking, safety_settings=safety, vertexai=False, search=False))

    config = server.sent["generationConfig"]
    assert sorted(config.pop("thinkingConfig").values(), key=str) == ["LOW", True]
    assert config == {"temperature": 0, "topK": 4, "maxOutputTokens": 99, "stopSequences": ["END"], "seed": 7}
    assert server.sent["safetySettings"] == safety
    with pytest.raises(TypeError, match=r"Gemini takes no vertexai\. Only the Gemini API"):
        Gemini(vertexai=True)


@pytest.mark.parametrize("params", [{"temprature": 1}, {"audio_timestamp": True}, {"http_options": {"timeout": 5}}])
def test_a_setting_that_the_sdk_refuses_is_named_and_not_retried(server, params):
    with pytest.raises(ModelProviderError, match=f"SDK refused the request. {next(iter(params))}") as raised:
        ask(model_on(server, Gemini, request_params=params))
    assert (raised.value.retryable, server.requests) == (False, [])


def test_it_takes_audio_and_video_which_another_model_then_does_without(drive, server, tmp_path):
    (clip := tmp_path / "clip.MOV").write_bytes(b"\xfb\xff moov")
    videos = [Video(filepath=clip), Video(content=b"ftyp"), Video(url="https://youtu.be/abc")]
    audio = [Audio(content=b"ID3 tune"), Audio(url="https://example.com/a.mp3")]
    agent = Agent(name="Ada", model=model_on(server, Gemini), fallback_models=[model_on(server, OpenAIChat)])
    drive(agent, videos=videos, audio=audio)
    assert server.seen[0].media == [
        ("audio/mp3", b"ID3 tune"),
        ("url", "https://example.com/a.mp3"),
        ("video/quicktime", b"\xfb\xff moov"),
        ("video/mp4", b"ftyp"),
        ("url", "https://youtu.be/abc"),
    ]
    server.says("down", Say("No video here."))
    assert drive(agent, videos=videos).content == "No video here."
    assert server.seen[-1].media == []


def test_signatures_go_back_on_the_parts_that_they_came_on(server):
    call = {"functionCall": {"name": "clock", "args": {"zone_name": None}}}
    came = [
        {"text": "Hm", "thought": True},
        {"text": ", so", "thought": True},
        {"text": "One"},
        {"text": " two"},
        {"text": "", "thoughtSignature": "+/+/"},
        call | {"thoughtSignature": "Zmlyc3Q="},
        call,
    ]
    server.says(stream(*(gemini.response([part]) for part in came), gemini.response([], "STOP")))
    reply = ask(model := model_on(server, Gemini), streamed=True)
    results = [Message(role="tool", tool_call_id=f"ours_{n}", content="Noon") for n in range(2)]
    ask(model, Message(role="user", content="Hi"), as_message(reply), *results, streamed=True)

    back = server.requests[1].body["contents"][1]["parts"]
    signatures = [urlsafe_b64decode(part.pop("thoughtSignature", "")) for part in back]
    assert signatures == [b"", b"", b"\xfb\xff\xbf", b"first", b""]
    calls = [{"functionCall": call["functionCall"] | {"id": f"ours_{n}"}} for n in range(2)]
    assert back == [{"text": "Hm, so", "thought": True}, {"text": "One two"}, {"text": ""}, *calls]
    # The imitation didn't make those signatures, so it refused them, and the request went again without.
    assert server.refusals == ["Corrupted thought signature."]
    assert server.sent["contents"][1]["parts"][1]["thoughtSignature"] == "skip_thought_signature_validator"


@pytest.mark.parametrize(("version", "choice"), [("2.5", None), ("3.8", "required")])
def test_the_schema_goes_in_words_beside_a_forced_call_and_before_gemini_3_beside_tools(server, version, choice):
    class Hour(BaseModel):
        hour_of_day: int

    server.says(Say('{"hour_of_day": 12}'))
    model = model_on(server, Gemini, id=f"gemini-{version}-flash")
    agent = Agent(model=model, tools=[clock], tool_choice=choice, response_model=Hour)
    assert agent.run("Time?").content == Hour(hour_of_day=12)
    assert (server.seen[0].schema, "hour_of_day" in server.seen[0].system) == (None, True)


def test_googles_own_tools_are_sent_and_its_price_is_known(server):
    response = Agent(model=model_on(server, Gemini), tools=[{"google_search": {}}], tool_choice="auto").run("Hi")
    assert server.sent["tools"] == [{"googleSearch": {}}]
    assert response.cost > 0


def test_googles_own_tools_work_beside_functions_and_their_calls_go_back(server):
    search = {"toolCall": {"id": "s1", "toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["time"]}}}
    call = {"functionCall": {"id": "c1", "name": "clock", "args": {}}, "thoughtSignature": sign("gemini-3.8-flash", "")}
    server.says(plain(gemini.response([search, call], "STOP")), Say("Noon."))
    Agent(model=model_on(server, Gemini), tools=[{"google_search": {}}, clock], tool_choice="auto").run("Time?")
    assert server.sent["toolConfig"] == {"includeServerSideToolInvocations": True}
    assert (server.sent["contents"][1]["parts"], server.refusals) == ([search, call], [])


def test_a_stream_that_fails_hangs_up_while_its_error_is_still_held(server):
    server.says(stream({"promptFeedback": {"blockReason": "OTHER"}}, then="stall"))
    with pytest.raises(ContentFilterError) as held:
        ask(model_on(server, Gemini), streamed=True)
    assert server.hung_up.wait(30), held


@pytest.mark.parametrize(("reason", "may_pass"), [("MALFORMED_FUNCTION_CALL", True), ("SAFETY", False)])
def test_a_reply_that_stops_for_another_reason_is_an_error(server, reason, may_pass):
    server.says(plain(gemini.response([], reason)))
    with pytest.raises(ModelProviderError if may_pass else ContentFilterError, match=reason) as raised:
        ask(model_on(server, Gemini))
    assert raised.value.retryable is may_pass


def test_an_error_in_a_stream_has_its_own_status_and_wait(server):
    busy = gemini.error(429, "Resource exhausted.")
    busy["error"]["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"}]
    server.says(stream(gemini.response([{"text": "Half"}]), busy))
    with pytest.raises(ModelProviderError) as raised:
        ask(model_on(server, Gemini), streamed=True)
    assert (raised.value.status_code, raised.value.retry_after) == (429, 34)
