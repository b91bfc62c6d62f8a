"""A conversation as the contents of Google's Gemini API."""

from __future__ import annotations

import json
from collections.abc import Callable

from agent_core.models import parts
from agent_core.models.lenient_json import Json, without_none
from agent_core.models.outline import replay
from agent_core.models.providers import UNSIGNED
from agent_core.models.roles import GO_ON, NO_TEXT, without_instructions
from agent_core.values.messages import Message


def contents(messages: list[Message], outline_of: Callable[[Message], list[Json]]) -> list[Json]:
    """The results of a reply's calls share one turn. So do the model's messages in a row, since a call must be in the
    turn straight after the user's.
    """
    found: list[Json] = []
    names: dict[str | None, str] = {}
    last_role = None
    for message in parts.with_images_after_results(without_instructions(messages)):
        if message.role == "assistant":
            names |= {call["id"]: call["function"]["name"] for call in message.tool_calls or ()}
            some = _reply(message, outline_of(message))
        elif message.role == "tool":
            some = [_result(message, names.get(message.tool_call_id, "unnamed"))]
        else:
            content = parts.content(message, _part, takes_video=True)
            some = [{"text": content or NO_TEXT}] if isinstance(content, str) else content
        if message.role == last_role and last_role in ("assistant", "tool"):
            found[-1]["parts"] += some
        else:
            found.append({"role": "model" if message.role == "assistant" else "user", "parts": some})
        last_role = message.role
    return found or [{"role": "user", "parts": [{"text": GO_ON}]}]


def _reply(message: Message, outline: list[Json]) -> list[Json]:
    some = list(replay(outline, message, lambda text: {"text": text}, _call))
    if message.tool_calls and not outline:
        some[-len(message.tool_calls)]["thoughtSignature"] = UNSIGNED
    return some


def _call(call: Json) -> Json:
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"] or "{}")
    return {"functionCall": {"id": call["id"], "name": name, "args": arguments}}


def _result(message: Message, name: str) -> Json:
    return {"functionResponse": {"id": message.tool_call_id, "name": name, "response": {"output": message.text}}}


def _part(part: Json) -> Json:
    if part.get("type") == "text":
        return {"text": part["text"]}
    if (media := parts.media_in(part)) is None:
        return part
    if media.url:
        return {"fileData": without_none({"fileUri": media.url, "mimeType": media.mime_type})}
    return {"inlineData": {"mimeType": media.mime_type, "data": media.data}}
