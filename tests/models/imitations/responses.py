"""OpenAI's Responses API."""

import json
from itertools import count

from openai.types import responses as types

from tests.models.imitations import chat, shapes
from tests.models.imitations.shapes import Refuse, Seen, checked, media_at, pieces, sign
from tests.models.wire import plain, stream

USAGE = {
    "input_tokens": shapes.INPUT,
    "output_tokens": shapes.OUTPUT,
    "total_tokens": shapes.INPUT + shapes.OUTPUT,
    "input_tokens_details": {"cached_tokens": shapes.CACHED, "cache_write_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": shapes.THOUGHT},
}
error, fail = chat.error, chat.fail


def read(request):
    body = request.body
    seen, unanswered = Seen(body["model"], body.get("stream", False)), []
    for item in body["input"]:
        match item.get("type", "message"):
            case "reasoning":
                thinking = item["summary"][0]["text"]
                if item["encrypted_content"] != sign(seen.model, thinking):
                    raise Refuse("The encrypted content could not be verified.")
                seen.thinking.append(thinking)
            case "function_call":
                seen.calls.append((item["name"], json.loads(item["arguments"])))
                unanswered.append(item["call_id"])
            case "function_call_output":
                if item["call_id"] != unanswered.pop(0):
                    raise Refuse("No tool call found for function call output.")
                seen.results.append(item["output"])
            case _ if item["role"] == "system":
                seen.system += item["content"]
            case _:
                read_content(item["content"], seen)
    if unanswered:
        raise Refuse("No tool output found for function call.")
    seen.tools = [tool["name"] for tool in body.get("tools", ())]
    seen.forced = body["tool_choice"]["name"] if isinstance(body.get("tool_choice"), dict) else None
    seen.schema = body.get("text", {}).get("format", {}).get("schema")
    return seen


def read_content(content, seen):
    for part in content if isinstance(content, list) else [{"text": content}]:
        if "text" in part:
            seen.said.append(part["text"])
        else:
            seen.media.append(media_at(part.get("image_url") or part["file_data"]))


def items_of(say, seen):
    if say.thinking:
        summary, signature = [{"type": "summary_text", "text": say.thinking}], sign(seen.model, say.thinking)
        yield {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature}
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        yield {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
    for n, (name, arguments) in enumerate(say.calls, len(seen.calls)):
        yield {"type": "function_call", "call_id": f"call_{n}", "name": name, "arguments": json.dumps(arguments)}


def render(say, seen):
    items = list(items_of(say, seen))
    whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": seen.model, "output": items}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": USAGE, "status": "completed"}
    if say.cut:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if not seen.streamed:
        return plain(checked(types.Response, whole))

    events, numbers = [], count()

    def add(kind, name, **fields):
        events.append(checked(kind, {"type": f"response.{name}", "sequence_number": next(numbers), **fields}))

    for n, item in enumerate(items):
        at = {"output_index": n, "item_id": item.get("id", "fc_1")}
        empty = {name: type(item[name])() for name in ("summary", "content", "arguments") if name in item}
        add(types.ResponseOutputItemAddedEvent, "output_item.added", output_index=n, item=item | empty)
        for piece in pieces(say.thinking if item["type"] == "reasoning" else ""):
            kind = types.ResponseReasoningSummaryTextDeltaEvent
            add(kind, "reasoning_summary_text.delta", delta=piece, summary_index=0, **at)
        for piece in pieces(say.text if item["type"] == "message" else ""):
            add(types.ResponseTextDeltaEvent, "output_text.delta", delta=piece, content_index=0, logprobs=[], **at)
        for piece in pieces(item.get("arguments", "")):
            add(types.ResponseFunctionCallArgumentsDeltaEvent, "function_call_arguments.delta", delta=piece, **at)
        add(types.ResponseOutputItemDoneEvent, "output_item.done", output_index=n, item=item)
    add(types.ResponseIncompleteEvent if say.cut else types.ResponseCompletedEvent, whole["status"], response=whole)
    return stream(*events)
