"""Builds a reply from Chat Completions, allowing for the ways in which servers depart from that API."""

from __future__ import annotations

import re
from collections.abc import Iterator

from agent_core.errors import ModelProviderError
from agent_core.models.assembly import (
    EMPTY,
    Assembler,
    Listener,
    filtered,
    given_up,
    join_pairs,
    read_usage,
)
from agent_core.models.base import Reply, ToolCall
from agent_core.models.chat_calls import CallCollector
from agent_core.models.failures import provider_error
from agent_core.models.lenient_json import Json, as_count, as_object, as_objects, as_text

_CUT = re.compile("length|max_tokens|context_window")
_FILTERED = re.compile("content_filter|safety|recitation|prohibited|blocklist")
_BROKEN = re.compile("error|abort|malformed|insufficient_system_resource")


class ChatAssembler(Assembler):
    def __init__(self, on_text: Listener | None, on_reasoning: Listener | None = None) -> None:
        super().__init__(on_text, on_reasoning)
        self._collector = CallCollector()
        self._has_message = False
        self._reason = ""
        self._usage: Json = {}
        self._thoughts: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._extra_content: object = None

    def add_whole(self, body: Json) -> None:
        if "choices" not in body and (body.keys() & {"message", "detail"}):
            raise provider_error(body)
        self.add(body)
        self.finished |= "choices" in body

    def add(self, event: Json) -> bool:
        if event.get("error") or event.get("object") == "error":
            raise provider_error(event)
        progress = False
        usage = event.get("usage") or as_object(event.get("x_groq")).get("usage")
        for choice in as_objects(event.get("choices")):
            if not as_count(choice.get("index")):
                progress |= self._add_choice(choice)
                usage = usage or choice.get("usage")
        # Token counts are running totals, so only the last ones matter.
        self._usage = as_object(usage) or self._usage
        return progress

    def _add_choice(self, choice: Json) -> bool:
        if choice.get("error"):
            raise provider_error(choice)
        progress = False
        if isinstance(delta := choice.get("delta"), dict) and (delta or "message" not in choice):
            self._read_reasoning(delta)
            progress = self._add_delta(delta)
        elif isinstance(message := choice.get("message"), dict) and not self._has_message:
            # A whole message holds whole calls. Number them, so that two with the same index or id aren't merged.
            calls = [call | {"index": index} for index, call in enumerate(as_objects(message.get("tool_calls")))]
            self._details = as_objects(message.get("reasoning_details"))
            self._read_reasoning(message)
            progress = self._add_delta(message | {"tool_calls": calls, "reasoning_details": None})
        if reason := as_text(choice.get("finish_reason")):
            progress |= not self.finished
            self.finished = True
            # A trailing "stop" must not hide an earlier "length".
            self._reason = (self._reason or reason) if reason == "stop" else reason
        return progress

    def _read_reasoning(self, delta: Json) -> None:
        for field, text, block in _reasoning_in(delta):
            if text and self._reads_reasoning_from(field):
                self._add_reasoning(text, block)

    def _add_delta(self, delta: Json) -> bool:
        self._has_message = True
        text, refusal, thinking = delta.get("content"), as_text(delta.get("refusal")), False
        if not isinstance(text, str):
            parts = as_objects(text)
            text = "".join(as_text(part.get("text")) for part in parts if part.get("type", "text") == "text")
            refusal += "".join(as_text(part.get("refusal")) for part in parts)
            thinking = any(part.get("thinking") for part in parts)
        self._add_text(text)
        self._refusal += refusal
        progress = bool(text or refusal or thinking)

        for fragment in as_objects(delta.get("tool_calls")):
            progress |= self._collector.add(fragment)
        for key in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(key), str):
                self._thoughts.setdefault(key, []).append(thought)
                progress |= bool(thought)
        for detail in as_objects(delta.get("reasoning_details")):
            self._add_detail(detail)
            progress |= any(detail.get(key) for key in ("text", "summary", "data"))
        self._extra_content = delta.get("extra_content") or self._extra_content
        return progress

    def _add_detail(self, detail: Json) -> None:
        """Joins the pieces in which OpenRouter streams a reasoning block. Its signature is valid only for the whole."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(as_text(detail.get("type")))
        if key and not last.get("signature") and all(last.get(same) == detail.get(same) for same in ("type", "index")):
            whole = join_pairs(as_text(last.get(key)) + as_text(detail.get(key)))
            last |= {name: value for name, value in detail.items() if value} | {key: whole}
        else:
            self._details.append(detail)

    def _build(self) -> Reply:
        reason = self._reason.lower()
        if _FILTERED.search(reason):
            raise filtered(self._reason)
        if _BROKEN.search(reason):
            raise given_up(self._reason)
        content, calls = self._content(), self._collector.calls
        if not (content or calls or (self._has_message and reason)):
            raise ModelProviderError(EMPTY)

        message: Json = {key: join_pairs("".join(pieces)) for key, pieces in self._thoughts.items()}
        if self._details:
            message["reasoning_details"] = self._details
        if self._extra_content:
            message["extra_content"] = self._extra_content
        # Kept by position and not by id, because the runtime may replace the calls' ids.
        extras = [call.extra_content for call in calls]
        return Reply(
            content=content,
            tool_calls=[ToolCall(call.name, join_pairs(call.arguments), call.id) for call in calls],
            usage=read_usage(self._usage),
            cut=bool(_CUT.search(reason)),
            provider_data={"message": message, "calls": extras} if message or any(extras) else None,
        )


def _reasoning_in(delta: Json) -> Iterator[tuple[str, str, object]]:
    """The field, the text and the block of each piece of readable reasoning."""
    for field in ("reasoning_content", "reasoning"):
        yield field, as_text(delta.get(field)), None
    for detail in as_objects(delta.get("reasoning_details")):
        for key in ("text", "summary"):
            yield f"reasoning_details.{key}", as_text(detail.get(key)), detail.get("index")
    for part in as_objects(delta.get("content")):  # Mistral's thinking is itself a list of text parts
        yield "content", as_text(thinking := part.get("thinking")), None
        yield from (("content", as_text(each.get("text")), None) for each in as_objects(thinking))
