"""Converts the messages that an OpenAI client sends to an agent's `Message`s."""

from __future__ import annotations

import json
import re
from collections import defaultdict, deque
from itertools import count
from typing import Any, Literal

from pydantic_core import from_json

from agent_core import Message
from agent_core.values.shape import Shape, explaining

Json = dict[str, Any]

DATA_URL = re.compile(r"data:([\w.+/-]+)(?:;[\w-]+=[\w.-]+)*;base64,(.*)", re.DOTALL)
_ROLES = {"developer": "system", "function": "tool"}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
"""The types of part that hold another model's reasoning. Only that model would take them back."""


class ChatFunctionCall(Shape):
    name: str
    arguments: Any = None

    def as_call(self, call_id: str) -> Json:
        """The call for a `Message`. Arguments that aren't a JSON object are wrapped, as servers refuse them."""
        given = self.arguments or {}
        try:
            parsed = from_json(given, allow_inf_nan=False) if isinstance(given, str) else given
        except ValueError:
            parsed = given
        arguments = json.dumps(parsed if isinstance(parsed, dict) else {"input": parsed}, ensure_ascii=False)
        return {"id": call_id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


class ChatToolCall(Shape):
    id: str | None = None
    function: ChatFunctionCall


class ChatMessage(Shape):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Json | str] | None = None
    name: str | None = None
    refusal: str | None = None
    tool_calls: list[ChatToolCall] | None = None
    tool_call_id: str | None = None
    function_call: ChatFunctionCall | None = None

    @property
    def calls(self) -> list[ChatToolCall]:
        """Its tool calls, in either the current form or the earlier `function_call`."""
        return self.tool_calls or ([ChatToolCall(function=self.function_call)] if self.function_call else [])

    def as_message(self) -> Message:
        """Converts all but the tool calls to a `Message`, with attachments as its media.

        Left in the content they would count as text, and a single photo would exceed `MAX_MESSAGE_BYTES`.
        """
        content: str | list[Any] = self.content or self.refusal or ""
        media = defaultdict[str, list[Json]](list)
        if isinstance(content, list):
            rest = []
            for part in map(_plain_part, content):
                if attached := _attachment(part):
                    media[attached[0]].append(attached[1])
                elif part.get("type") not in _THOUGHTS:
                    rest.append(part)
            is_text = all(part.get("type") == "text" and isinstance(part.get("text"), str) for part in rest)
            content = "\n".join(part["text"] for part in rest) if is_text else rest
        role = _ROLES.get(self.role, self.role)
        name = None if role == "tool" else self.name or None
        with explaining("An attachment is wrong: "):
            return Message.model_validate({"role": role, "content": content, "name": name, **media})


def as_messages(chat: list[ChatMessage]) -> list[Message]:
    """Converts a chat, and ties each tool result to its call by an id that no other call has.

    Clients leave ids out, use them again in each turn, or trim a call from their history and keep its result. Such a
    result gets a call, or it would be dropped.
    """
    messages: list[Message] = []
    ids, calls = _CallIds(), list[Json]()  # `calls` are those of the latest message that isn't a result
    unanswered = defaultdict[str | None, deque[str]](deque)  # our ids of those calls, by the client's
    for given in chat:
        message = given.as_message()
        if message.role != "tool":
            calls = []
            unanswered.clear()
            for call in given.calls:
                unanswered[call.id or None].append(call_id := ids.claim(call.id))
                calls.append(call.function.as_call(call_id))
            message.tool_calls = calls or None
        elif waiting := unanswered[given.tool_call_id or None]:
            message.tool_call_id = waiting.popleft()
        else:
            if not calls:
                messages.append(Message(role="assistant", content=""))
                messages[-1].tool_calls = calls
            message.tool_call_id = ids.claim(given.tool_call_id)
            calls.append(ChatFunctionCall(name=given.name or "tool").as_call(message.tool_call_id))
        messages.append(message)
    return messages


class _CallIds:
    def __init__(self) -> None:
        self._used: set[str] = set()
        # These aren't random, so that a request that is sent again with its idempotency key is the same request.
        self._spare = (f"call{number:05}" for number in count(1))

    def claim(self, wanted: str | None) -> str:
        while not wanted or wanted in self._used:
            wanted = next(self._spare)
        self._used.add(wanted)
        return wanted


def _plain_part(part: Json | str) -> Json:
    """A content part in the one form that every server takes."""
    match part:
        case str(text) | {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"image_url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
    return part


def _attachment(part: Json) -> tuple[str, Json] | None:
    """The media field of `Message` that this content part belongs in, and its value. None if it is no attachment."""
    match part:
        case {"image_url": {"url": str(url)} as image}:
            data = DATA_URL.fullmatch(url)
            source = {"content": data[2], "format": data[1].removeprefix("image/")} if data else {"url": url}
            return "images", {**source, "detail": image.get("detail")}
        case {"input_audio": {"data": str(content)} as audio}:
            return "audio", {"content": content, "format": audio.get("format")}
        case {"file": {"file_data": str(url)} as file} if data := DATA_URL.fullmatch(url):
            return "files", {"content": data[2], "mime_type": data[1], "filename": file.get("filename")}
    return None
