"""Chat Completions. The start of the path adds that provider's rules to OpenAI's."""

import json
import re

from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.models.imitations import shapes
from tests.models.imitations.shapes import Refuse, Seen, checked, failure, media_at, pieces
from tests.models.wire import DONE, plain, stream

USAGE = {
    "prompt_tokens": shapes.INPUT,
    "completion_tokens": shapes.OUTPUT,
    "total_tokens": shapes.INPUT + shapes.OUTPUT,
    "prompt_tokens_details": {"cached_tokens": shapes.CACHED},
    "completion_tokens_details": {"reasoning_tokens": shapes.THOUGHT},
}
FAILURES = {
    "busy": (429, "Rate limit reached for requests", "rate_limit_exceeded"),
    "down": (503, "The engine is currently overloaded, please try again later", None),
    "key": (401, "Incorrect API key provided", "invalid_api_key"),
    "credit": (429, "You exceeded your current quota", "insufficient_quota"),
    "long": (400, "This model's maximum context length is 4000 tokens.", "context_length_exceeded"),
    "declined": (400, "Your request was rejected as a result of our safety system.", "content_policy_violation"),
}
IDS = {
    "mistralchat": lambda n: f"{n:09}",
    "vllm": lambda n: f"chatcmpl-tool-{n:032}",
    "openrouter": lambda n: f"functions.tool:{n}",
}


def read(request):
    body, provider = request.body, request.path.split("/")[1]
    seen, unanswered = Seen(body["model"], body.get("stream", False), prompt=provider), []
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] != unanswered.pop(0):
                raise Refuse("Invalid parameter: 'tool_call_id' not found in 'tool_calls' of previous message.")
            seen.results.append(message["content"])
        elif unanswered:
            raise Refuse("An assistant message with 'tool_calls' must be followed by tool messages.")
        elif message["role"] == "system":
            seen.system += message["content"]
        else:
            read_content(message["content"], seen)
            unanswered = read_calls(message, provider, seen)
    seen.tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    seen.forced = body["tool_choice"]["function"]["name"] if isinstance(body.get("tool_choice"), dict) else None
    seen.schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    if provider == "deepseek" and seen.schema:
        raise Refuse("This response_format type is unavailable now")
    if provider in ("groq", "cerebras") and seen.tools and "response_format" in body:
        raise Refuse("json mode cannot be combined with tool/function calling")
    if provider == "mistralchat" and "stream_options" in body:
        raise Refuse("stream_options.include_usage: Extra inputs are not permitted")
    return seen


def read_content(content, seen):
    for part in content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []:
        if part["type"] == "text":
            seen.said.append(part["text"])
        else:
            seen.media.append(media_at(part[part["type"]].get("url") or part["file"]["file_data"]))


def read_calls(message, provider, seen):
    calls, thinking = message.get("tool_calls", []), message.get("reasoning_content")
    if message["role"] == "assistant" and provider == "deepseek" and not thinking:
        raise Refuse("The `reasoning_content` in the thinking mode must be passed back to the API.")
    if provider == "mistralchat" and not all(re.fullmatch("[a-zA-Z0-9]{9}", each["id"]) for each in calls):
        raise Refuse("Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
    if provider == "openaichat" and any(len(each["id"]) > 40 for each in calls):
        raise Refuse("Invalid 'tool_calls[0].id': string too long. Expected a string with maximum length 40.")
    seen.thinking += [thinking] if thinking and thinking.strip() else []
    seen.calls += [(each["function"]["name"], json.loads(each["function"]["arguments"])) for each in calls]
    return [each["id"] for each in calls]


def render(say, seen):
    make_id = IDS.get(seen.prompt, lambda n: f"call_{n:024}")
    calls = [
        {"id": make_id(len(seen.calls) + n), "type": "function", "function": {"name": name, "arguments": json.dumps(a)}}
        for n, (name, a) in enumerate(say.calls)
    ]
    reason = "length" if say.cut else "tool_calls" if calls else "stop"
    head = {"id": "chatcmpl-1", "created": 1, "model": seen.model}
    if not seen.streamed:
        message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
        message |= {"reasoning_content": say.thinking} if say.thinking else {}
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return plain(checked(ChatCompletion, head | {"object": "chat.completion", "choices": choices, "usage": USAGE}))

    deltas = [{"reasoning_content": each} for each in pieces(say.thinking)]
    deltas += [{"content": each} for each in pieces(say.text)]
    for n, call in enumerate(calls):
        deltas.append({"tool_calls": [call | {"index": n, "function": call["function"] | {"arguments": ""}}]})
        for piece in pieces(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": n, "function": {"arguments": piece}}]})
    chunks = [{"choices": [{"index": 0, "delta": each}]} for each in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}, {"choices": [], "usage": USAGE}]
    head["object"] = "chat.completion.chunk"
    return stream(*(checked(ChatCompletionChunk, head | each) for each in chunks), DONE)


def error(status, message, code=None):
    return {"error": {"message": message, "type": "invalid_request_error" if status < 429 else "error", "code": code}}


def fail(kind, seen):
    return failure(FAILURES[kind][0], error(*FAILURES[kind]))
