from dataclasses import replace

import pytest
from openai.types import responses as sdk
from pydantic import BaseModel, TypeAdapter

from agent_core.errors import ContentFilterError, ContextLengthError, ModelProviderError, RefusalError
from agent_core.models.base import ToolCall
from agent_core.models.openai_chat import OpenAILike
from agent_core.models.openai_responses import OpenAIResponses
from agent_core.models.schema import response_format
from agent_core.values.media import Audio, File, Image
from agent_core.values.messages import Message
from agent_core.values.usage import Usage
from tests.models.wire import DONE, as_message, ask, call, completion, event, plain, stream

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "f", "arguments": '{"a":1}'}
USAGE = {
    "input_tokens": 10,
    "output_tokens": 5,
    "total_tokens": 15,
    "input_tokens_details": {"cached_tokens": 8},
    "output_tokens_details": {"reasoning_tokens": 3},
}


class City(BaseModel):
    name: str


@pytest.fixture
def model(wire):
    wire.script(response(False, said("Hello.")))
    return OpenAIResponses(id="gpt-5", base_url=wire.url, api_key="k")


def said(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content, **fields}


def text_delta(text):
    return {"type": "response.output_text.delta", "delta": text}


def response(streamed, *items, status="completed", **fields):
    body = {"status": status, "output": list(items), "usage": USAGE, "error": None, **fields}
    if not streamed:
        return plain(body)
    events = [{"type": "response.created", "response": {"status": "in_progress", "output": []}}]
    for item in items:
        TypeAdapter(sdk.ResponseOutputItem).validate_python(item)
        events.append({"type": "response.output_item.added", "item": {"type": item["type"], "id": item["id"]}})
        events += [text_delta(letter) for part in item.get("content", ()) for letter in part.get("text", "")]
        events.append({"type": "response.output_item.done", "item": item})
    return stream(*events, {"type": f"response.{status}", "response": body})


def assert_fits(values, *kinds):
    """Each value has the required keys, and no other keys, of one of the SDK's request types."""
    for value in values:
        assert any(fits(value, kind) for kind in kinds), value


def fits(value, kind):
    try:
        return TypeAdapter(kind).validate_python(value).keys() == value.keys()
    except ValueError:
        return False


def test_a_reply_has_its_text_calls_and_usage(wire, model, streamed):
    wire.script(response(streamed, REASONING, said("On it."), CALL))
    reply = ask(model, streamed=streamed)
    assert (reply.content, reply.tool_calls, reply.cut) == ("On it.", [ToolCall("f", '{"a":1}', "c1")], False)
    assert reply.usage == Usage(input_tokens=10, output_tokens=5, cached_tokens=8, reasoning_tokens=3)
    assert wire.requests[0].path == "/v1/responses"
    asked = {"model": "gpt-5", "input": [{"role": "user", "content": "Hi"}], "store": False}
    assert wire.sent == asked | ({"stream": True} if streamed else {})


def test_settings_tools_and_formats_are_sent_in_this_apis_form(wire, model):
    settings = {"temperature": 0, "top_p": 0.5, "max_output_tokens": 99, "user": "ada"}
    extra = {"reasoning": {"summary": "auto"}, "text": {"verbosity": "low"}}
    function = {"name": "f", "description": "Does it.", "parameters": {"type": "object"}}
    ask(
        replace(model, reasoning_effort="low", request_params=extra, role_map={"system": "developer"}, **settings),
        Message(role="system", content="Be brief."),
        tools=[{"type": "function", "function": function}, {"type": "web_search"}],
        tool_choice={"type": "function", "function": {"name": "f"}},
        response_format=response_format(City),
    )
    assert wire.sent == {
        "model": "gpt-5",
        "input": [{"role": "developer", "content": "Be brief."}],
        "store": False,
        "reasoning": {"effort": "low", "summary": "auto"},
        "text": {"format": {"type": "json_schema", **response_format(City)["json_schema"]}, "verbosity": "low"},
        "tools": [{"type": "function", "strict": False, **function}, {"type": "web_search"}],
        "tool_choice": {"type": "function", "name": "f"},
        **settings,
    }
    assert wire.sent.keys() <= sdk.response_create_params.ResponseCreateParamsBase.__annotations__.keys()
    assert_fits(wire.sent["tools"][:1], sdk.FunctionToolParam)
    assert_fits([wire.sent["text"]], sdk.ResponseTextConfigParam)


def test_a_tools_image_follows_its_result(wire, model):
    asked = Message(role="assistant", tool_calls=[call("f", "{}", id="a", type="function")])
    ask(model, asked, Message(role="tool", tool_call_id="a", content="Drawn", images=[Image(content=b"\x89PNG")]))
    _, result, shown = wire.sent["input"]
    assert (result["output"], [part["type"] for part in shown["content"]]) == ("Drawn", ["input_text", "input_image"])


def test_images_and_files_are_sent_and_audio_is_refused(wire, model):
    link = f"{wire.url}/a"
    ask(
        model,
        Message(role="user", content="Look", images=[Image(url=link)], files=[File(url=link), File(content=b"a")]),
    )
    sent = wire.sent["input"][0]["content"]
    assert sent == [
        {"type": "input_text", "text": "Look"},
        {"type": "input_image", "image_url": link, "detail": "auto"},
        {"type": "input_file", "file_url": link},
        {"type": "input_file", "filename": "file.pdf", "file_data": "data:application/pdf;base64,YQ=="},
    ]
    assert_fits(sent, sdk.ResponseInputTextParam, sdk.ResponseInputImageParam, sdk.ResponseInputFileParam)
    with pytest.raises(ModelProviderError, match="takes no audio"):
        ask(model, Message(role="user", audio=[Audio(content=b"a")]))


def test_reasoning_goes_back_in_its_place_and_messages_keep_their_phase(wire, model, streamed):
    items = [REASONING, said("One. ", phase="commentary"), REASONING | {"id": "rs_2"}, CALL, said("Two.", id="msg_2")]
    wire.script(response(streamed, *items))
    ask(model, as_message(ask(model, streamed=streamed)), Message(role="tool", tool_call_id="ours_0", content="1"))
    items[3] = CALL | {"call_id": "ours_0"}
    assert wire.sent["input"] == [*items, {"type": "function_call_output", "call_id": "ours_0", "output": "1"}]
    assert_fits(
        wire.sent["input"],
        sdk.ResponseReasoningItemParam,
        sdk.ResponseOutputMessageParam,
        sdk.ResponseFunctionToolCallParam,
        sdk.response_input_param.FunctionCallOutput,
    )


def test_reasoning_that_the_api_would_refuse_is_not_sent_back(wire, model):
    unsealed = REASONING | {"encrypted_content": None}
    wire.script(response(False, unsealed, said("Hi"), REASONING, status="incomplete"))
    ask(model, as_message(ask(model)))
    assert wire.sent["input"] == [said("Hi")]


def test_a_session_moves_between_the_two_apis(wire, model):
    chat = OpenAILike(id=model.id, base_url=wire.url)
    wire.script(response(False, REASONING, CALL), completion(content="Hi", reasoning="Hm"), response(False, said(".")))
    first = as_message(ask(model))
    second = as_message(ask(chat, first))
    calls = [call("f", '{"a":1}', id="ours_0", type="function")]
    assert wire.sent["messages"] == [{"role": "assistant", "content": None, "tool_calls": calls}]

    ask(replace(model, id="other"), first, second)
    assert wire.sent["input"] == [
        {"type": "function_call", "call_id": "ours_0", "name": "f", "arguments": '{"a":1}'},
        {"role": "assistant", "content": "Hi"},
    ]


def test_a_reply_that_ran_out_of_tokens_is_cut(wire, model, streamed):
    details = {"reason": "max_output_tokens"}
    wire.script(response(streamed, CALL | {"arguments": "{"}, status="incomplete", incomplete_details=details))
    assert ask(model, streamed=streamed).cut


def test_a_stream_may_leave_out_deltas_or_the_final_output(wire, model):
    done = [{"type": "response.output_item.done", "item": item} for item in (said("a😀b"), CALL)]
    wire.script(stream(text_delta("a\ud83d"), *done, {"type": "response.completed", "response": {}}, then="stall"))
    reply = ask(model, streamed=True)
    assert (reply.content, len(reply.tool_calls)) == ("a😀b", 1)


REFUSAL = said("") | {"content": [{"type": "refusal", "refusal": "I won't."}]}


@pytest.mark.parametrize(
    ("items", "fields", "kind", "retryable"),
    [
        ([REFUSAL], {}, RefusalError, False),
        ([], {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, ContentFilterError, False),
        ([], {"status": "failed", "error": {"code": "server_error", "message": "Oops"}}, ModelProviderError, True),
        ([], {"status": "failed", "error": {"code": "invalid_image", "message": "Bad"}}, ModelProviderError, False),
        ([], {"status": "failed", "error": {"code": "context_length_exceeded"}}, ContextLengthError, False),
        ([], {"status": "failed"}, ModelProviderError, True),
        ([], {}, ModelProviderError, True),
    ],
)
def test_a_failed_response_raises_its_kind(wire, model, streamed, items, fields, kind, retryable):
    wire.script(response(streamed, *items, **fields))
    with pytest.raises(ModelProviderError) as caught:
        ask(model, streamed=streamed)
    assert (type(caught.value), caught.value.retryable) == (kind, retryable)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (stream(text_delta("He")), "ended before"),
        (stream(text_delta("He"), DONE), "ended before"),
        (stream({"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"}), "Slow down"),
        (stream(then="stall", filler=event({"type": "response.in_progress"})), "no progress"),
    ],
)
def test_a_stream_that_never_completes_is_worth_a_retry(wire, model, answer, words):
    wire.script(answer)
    with pytest.raises(ModelProviderError, match=words) as caught:
        ask(replace(model, timeout=0.5) if answer.then == "stall" else model, streamed=True)
    assert caught.value.retryable
