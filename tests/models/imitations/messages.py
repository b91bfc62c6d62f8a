"""Anthropic's Messages API. From version 5.1, a model binds its thinking to all that came before it."""

import base64
import json
import re
from collections.abc import Iterator

from anthropic import types
from anthropic.types.message_create_params import MessageCreateParamsBase

from tests.models.imitations import shapes
from tests.models.imitations.shapes import Refuse, Say, Seen, adapter, checked, failure, pieces, sign
from tests.models.wire import plain, stream

WRITTEN = 300
USAGE = {
    "input_tokens": shapes.INPUT - shapes.CACHED - WRITTEN,
    "cache_read_input_tokens": shapes.CACHED,
    "cache_creation_input_tokens": WRITTEN,
}
OUTPUT = {"output_tokens": shapes.OUTPUT, "output_tokens_details": {"thinking_tokens": shapes.THOUGHT}}
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
FAILURES = {
    "busy": (429, "This request would exceed your organization's rate limit of 50 requests per minute."),
    "down": (529, "Overloaded"),
    "key": (401, "invalid x-api-key"),
    "credit": (400, "Your credit balance is too low to access the Anthropic API."),
    "long": (400, "prompt is too long: 4521 tokens > 4000 maximum"),
}
NOT_IN_THE_BASE_TYPE = ("stream", "temperature", "top_p", "top_k")


def read(request):
    body = request.body
    typed = {name: value for name, value in body.items() if name not in NOT_IN_THE_BASE_TYPE}
    if unrolled(adapter(MessageCreateParamsBase).validate_python(typed)) != typed:
        raise Refuse("Extra inputs are not permitted")
    seen = Seen(body["model"], body.get("stream", False), "".join(each["text"] for each in body.get("system", ())))
    turns, unanswered = body["messages"], []
    for n, turn in enumerate(turns):
        answered = [block.get("tool_use_id") for block in turn["content"][: len(unanswered)]]
        if answered != unanswered or not turn["content"]:
            raise Refuse(f"messages.{n}: `tool_use` ids were found without `tool_result` blocks immediately after")
        unanswered = [block["id"] for block in turn["content"] if block["type"] == "tool_use"]
        for block in turn["content"]:
            read_block(block, seen, prompt_of(body, turns[:n]))
    if turns[-1]["role"] != "user":
        raise Refuse(
            "This model does not support assistant message prefill. The conversation must end with a user message."
        )
    if body.get("thinking", {}).get("type") == "enabled":
        check_budget(body)
    seen.tools, seen.forced = [tool["name"] for tool in body.get("tools", ())], body.get("tool_choice", {}).get("name")
    seen.schema, seen.prompt = body.get("output_config", {}).get("format", {}).get("schema"), prompt_of(body, turns)
    if re.search('"(minimum|maximum|maxLength)":', json.dumps(seen.schema)):
        raise Refuse("output_config.format.schema: For 'integer' type, properties maximum, minimum are not supported")
    if json.dumps(seen.schema).count('"anyOf":') > 16:
        raise Refuse("Schemas contains too many parameters with union types (limit: 16).")
    return seen


def unrolled(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {name: unrolled(each) for name, each in value.items()}
    return [unrolled(each) for each in value] if isinstance(value, list | Iterator) else value


def prompt_of(body, turns):
    return None if "-4-" in body["model"] else [body.get("system"), body.get("tools"), turns]


def read_block(block, seen, prompt):
    match block["type"]:
        case "text":
            if not block["text"].strip():
                raise Refuse("messages: text content blocks must contain non-whitespace text")
            seen.said.append(block["text"])
        case "thinking":
            if block["signature"] != sign(seen.model, block["thinking"], prompt):
                raise Refuse("Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
            seen.thinking.append(block["thinking"])
        case "tool_use":
            if not re.fullmatch("[a-zA-Z0-9_-]+", block["id"]):
                raise Refuse("tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
            seen.calls.append((block["name"], block["input"]))
        case "tool_result" if isinstance(block["content"], str):
            seen.results.append(block["content"])
        case "tool_result":
            seen.results += [each["text"] for each in block["content"] if "text" in each]
            seen.media += [media_of(each["source"]) for each in block["content"] if "source" in each]
        case "image" | "document":
            seen.media.append(media_of(block["source"]))


def media_of(source):
    if source["type"] == "url":
        return "url", source["url"]
    return source["media_type"], base64.b64decode(source["data"]) if source["type"] == "base64" else source["data"]


def check_budget(body):
    if body["max_tokens"] <= body["thinking"]["budget_tokens"]:
        raise Refuse("`max_tokens` must be greater than `thinking.budget_tokens`.")
    starts = [turn["content"][0]["type"] for turn in body["messages"]]
    asked = max(n for n, turn in enumerate(body["messages"]) if turn["role"] == "user" and starts[n] != "tool_result")
    if starts[asked + 1 :] and starts[asked + 1] not in ("thinking", "redacted_thinking"):
        raise Refuse("When `thinking` is enabled, a final `assistant` message must start with a thinking block.")


def blocks_of(say, seen):
    if say.thinking:
        yield {"type": "thinking", "thinking": say.thinking, "signature": sign(seen.model, say.thinking, seen.prompt)}
    if say.text:
        yield {"type": "text", "text": say.text}
    for n, (name, arguments) in enumerate(say.calls, len(seen.calls)):
        yield {"type": "tool_use", "id": f"toolu_{n:024}", "name": name, "input": arguments}


def render(say, seen, blocks=None, **ending):
    blocks = blocks or list(blocks_of(say, seen))
    ending = {"stop_reason": "max_tokens" if say.cut else "tool_use" if say.calls else "end_turn", **ending}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": seen.model}
    if not seen.streamed:
        return plain(checked(types.Message, head | ending | {"content": blocks, "usage": USAGE | OUTPUT}))

    events = [{"type": "message_start", "message": head | {"content": [], "usage": USAGE | {"output_tokens": 1}}}]
    for index, block in enumerate(blocks):
        empty = {name: type(block[name])() for name in ("text", "thinking", "signature", "input") if name in block}
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas_of(block)]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": ending, "usage": OUTPUT | {"input_tokens": None}}]
    first, *rest = (sse(checked(types.RawMessageStreamEvent, each)) for each in [*events, {"type": "message_stop"}])
    return stream(first, sse({"type": "ping"}), *rest)


def deltas_of(block):
    for name in ("text", "thinking"):
        yield from ({"type": f"{name}_delta", name: piece} for piece in pieces(block.get(name, "")))
    if "signature" in block:
        yield {"type": "signature_delta", "signature": block["signature"]}
    if "input" in block:
        arguments = json.dumps(block["input"]) if block["input"] else ""
        yield from ({"type": "input_json_delta", "partial_json": piece} for piece in ["", *pieces(arguments)])


def sse(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def error(status, message):
    return checked(types.ErrorResponse, {"type": "error", "error": {"type": ERRORS[status], "message": message}})


def fail(kind, seen):
    if kind == "declined":
        return render(Say(), seen, stop_reason="refusal", stop_details={"type": "refusal", "explanation": "Not that."})
    return failure(FAILURES[kind][0], error(*FAILURES[kind]))
