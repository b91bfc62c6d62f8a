"""A conversation as the turns of Anthropic's Messages API."""

from __future__ import annotations

import json
from base64 import b64decode
from collections.abc import Callable

from agent_core.models import parts
from agent_core.models.call_ids import fitting
from agent_core.models.lenient_json import Json
from agent_core.models.outline import replay
from agent_core.models.roles import GO_ON, NO_TEXT, without_instructions
from agent_core.values.messages import Message

_CALL_ID = r"[A-Za-z0-9_-]{1,64}"


def turns(messages: list[Message], outline_of: Callable[[Message], list[Json]]) -> list[Json]:
    """Neighbours of one side share a turn, so that all of a reply's results arrive together."""
    found: list[Json] = []
    for message in without_instructions(messages):
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "assistant":
            blocks = _with_words(list(replay(outline_of(message), message, _text, _call)))
        elif message.role == "tool":
            blocks = [_result(message)]
        else:
            blocks = _content(message) or [_text(NO_TEXT)]
        if found and found[-1]["role"] == role:
            found[-1]["content"] += blocks
        else:
            found.append({"role": role, "content": blocks})
    return found or [{"role": "user", "content": [_text(GO_ON)]}]


def began_without_thinking(turns: list[Json]) -> bool:
    """Whether the turns end inside a tool loop whose first reply has no thinking."""
    first = None
    for turn in turns:
        kinds = [block.get("type") for block in turn["content"]]
        if turn["role"] == "assistant":
            first = first or kinds
        elif "tool_result" not in kinds:
            first = None
    return first is not None and not {"thinking", "redacted_thinking"}.intersection(first)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _with_words(blocks: list[Json]) -> list[Json]:
    """The API refuses a block of blank text."""
    return [block for block in blocks if block.get("type") != "text" or block["text"].strip()]


def _call(call: Json) -> Json:
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"] or "{}")
    return {"type": "tool_use", "id": fitting(call["id"], _CALL_ID), "name": name, "input": arguments}


def _result(message: Message) -> Json:
    content = _content(message) if message.images else message.text
    return {"type": "tool_result", "tool_use_id": fitting(message.tool_call_id, _CALL_ID), "content": content}


def _content(message: Message) -> list[Json]:
    content = parts.content(message, _block)
    return _with_words([_text(content)] if isinstance(content, str) else content)


def _block(part: Json) -> Json:
    if (media := parts.media_in(part)) is None:
        return part
    if media.kind == "audio":
        raise parts.Unsendable("Claude takes no audio. Use Gemini, or OpenAIChat with an audio model's id.")
    source = {"type": "base64", "media_type": media.mime_type, "data": media.data}
    if media.url:
        source = {"type": "url", "url": media.url}
    elif media.kind == "file" and media.is_text:
        source = {"type": "text", "media_type": "text/plain", "data": b64decode(media.data).decode(errors="replace")}
    elif media.kind == "file" and media.mime_type != "application/pdf":
        raise parts.Unsendable(f"Claude takes only PDF and text files, not {media.mime_type}.")
    if media.kind == "image":
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": media.filename} if media.filename else {})
