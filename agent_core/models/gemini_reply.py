"""Builds a reply from Gemini's responses."""

from __future__ import annotations

import re
from itertools import groupby

from agent_core.errors import ContentFilterError
from agent_core.models import outline
from agent_core.models.assembly import Assembler, Listener, argument_text, filtered, given_up
from agent_core.models.base import Reply, ToolCall
from agent_core.models.lenient_json import Json, as_count, as_object, as_objects
from agent_core.values.usage import Usage

_CUT = ("MAX_TOKENS", "CONTINUATION")
_FILTERED = re.compile("SAFETY|RECITATION|LANGUAGE|BLOCKLIST|PROHIBITED|SPII|ESCALATION|PUP_|MODEL_ARMOR")


class GeminiAssembler(Assembler):
    def __init__(self, on_text: Listener | None, on_reasoning: Listener | None = None) -> None:
        super().__init__(on_text, on_reasoning)
        self._parts: list[Json] = []
        self._ending: Json = {}
        self._usage: Json = {}

    def add_whole(self, body: Json) -> None:
        self.add(body)

    def add(self, event: Json) -> bool:
        if blocked := as_object(event.get("promptFeedback")).get("blockReason"):
            raise ContentFilterError(f"The provider's filter refused the request ({blocked}).", 400)
        self._usage |= as_object(event.get("usageMetadata"))  # the counts are running totals
        candidate = next((each for each in as_objects(event.get("candidates")) if not each.get("index")), {})
        parts = [part for part in as_objects(as_object(candidate.get("content")).get("parts")) if any(part.values())]
        for part in parts:
            (self._add_reasoning if part.get("thought") else self._add_text)(part.get("text", ""))
        self._parts += parts
        if candidate.get("finishReason"):
            self._ending, self.finished = candidate, True
        self.closed = self.finished and "usageMetadata" in event
        return bool(parts) or self.finished

    def _build(self) -> Reply:
        reason = self._ending["finishReason"]
        if _FILTERED.search(reason):
            raise filtered(reason)
        if reason not in ("STOP", *_CUT):  # such as a malformed call, which asking again usually cures
            raise given_up(reason)

        reply, places = Reply(content=self._content(), usage=self._read_usage(), cut=reason in _CUT), []
        for part in _joined(self._parts):
            if call := part.pop("functionCall", None):
                reply.tool_calls.append(
                    ToolCall(call.get("name", ""), argument_text(call.get("args")), call.get("id", ""))
                )
                places.append(outline.call_place(part))
            elif "text" in part and not part.get("thought"):
                places.append(outline.text_place(part.pop("text"), part))
            else:
                places.append(outline.verbatim(part))
        is_plain_text = all("length" in each and not each["attached"] for each in places)
        reply.provider_data = None if is_plain_text else {"outline": places}
        return reply

    def _read_usage(self) -> Usage:
        def count(name: str) -> int:
            return as_count(self._usage.get(f"{name}TokenCount"))

        return Usage(
            input_tokens=count("prompt") + count("toolUsePrompt"),
            output_tokens=count("candidates") + count("thoughts"),
            cached_tokens=count("cachedContent"),
            reasoning_tokens=count("thoughts"),
        )


def _joined(parts: list[Json]) -> list[Json]:
    """Joins the pieces of streamed text. A part with a signature must go back as it came, so it stays apart."""

    def kind(part: Json) -> bool | None:
        return bool(part.get("thought")) if "text" in part and part.keys() <= {"text", "thought"} else None

    joined: list[Json] = []
    for is_thought, group in groupby(parts, kind):
        some = list(group)
        joined += some if is_thought is None else [some[0] | {"text": "".join(each["text"] for each in some)}]
    return joined
