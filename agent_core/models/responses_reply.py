"""Builds a reply from the Responses API."""

from __future__ import annotations

from agent_core.errors import ModelProviderError
from agent_core.models.assembly import (
    EMPTY,
    UNFINISHED,
    Assembler,
    Listener,
    argument_text,
    filtered,
    given_up,
    join_pairs,
    read_usage,
)
from agent_core.models.base import Reply, ToolCall
from agent_core.models.failures import provider_error
from agent_core.models.lenient_json import Json, as_object, as_objects, as_text

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_REASONING_DELTAS = {"response.reasoning_text.delta": "content", "response.reasoning_summary_text.delta": "summary"}
"""The events that stream reasoning, each with the field of a reasoning item that it fills."""


class ResponsesAssembler(Assembler):
    """Streams text deltas to the caller, but builds the reply from finished items, as it does without a stream."""

    def __init__(self, on_text: Listener | None, on_reasoning: Listener | None = None) -> None:
        super().__init__(on_text, on_reasoning)
        self._items: list[Json] = []
        self._response: Json = {}

    def add(self, event: Json) -> bool:
        kind = as_text(event.get("type"))
        if kind == "error" or event.get("error"):
            raise provider_error(event)
        if kind in _ENDINGS:
            self.add_whole({"status": kind.removeprefix("response.")} | as_object(event.get("response")))
        elif kind == "response.output_text.delta":
            self._add_text(as_text(event.get("delta")))
        elif (field := _REASONING_DELTAS.get(kind)) and (text := as_text(event.get("delta"))):
            if self._reads_reasoning_from(field):
                self._add_reasoning(text, (len(self._items), event.get(f"{field}_index")))
        elif kind == "response.output_item.done":
            self._items.append(item := as_object(event.get("item")))
            if item.get("type") == "reasoning":
                self._add_unstreamed_reasoning()
        return bool(event.get("delta") or event.get("item"))

    def add_whole(self, body: Json) -> None:
        if body.get("error") or not body.keys() & {"output", "status"}:
            raise provider_error(body if body.keys() & {"error", "message", "detail"} else "The reply held no answer.")
        self._response = body
        self._items = as_objects(body.get("output")) or self._items
        self._refusal = "".join(_message_field(item, "refusal") for item in self._items)
        self._add_unstreamed_reasoning()
        self.finished = self.closed = True

    def _add_unstreamed_reasoning(self) -> None:
        items = [item for item in self._items if item.get("type") == "reasoning"]
        for field in _REASONING_DELTAS.values():
            texts = [
                text for item in items for part in as_objects(item.get(field)) if (text := as_text(part.get("text")))
            ]
            if texts and self._reads_reasoning_from(field):
                self._reasoning.catch_up(join_pairs("\n\n".join(texts)))

    def _build(self) -> Reply:
        status = self._response.get("status") or "completed"
        if not self._response:
            raise ModelProviderError(UNFINISHED)
        if as_object(self._response.get("incomplete_details")).get("reason") == "content_filter":
            raise filtered("content_filter")
        if status not in ("completed", "incomplete"):
            raise given_up(status)

        self._text.catch_up(join_pairs("".join(_message_field(item, "text") for item in self._items)))
        content = self._content()
        if status == "completed" and not (content or self._items):
            raise ModelProviderError(EMPTY)

        outline = [entry for item in self._items if (entry := _outline(item))]
        worth_keeping = any(entry["type"] == "reasoning" or "phase" in entry for entry in outline)
        return Reply(
            content=content,
            tool_calls=[_call(item) for item in self._items if item.get("type") == "function_call"],
            usage=read_usage(as_object(self._response.get("usage"))),
            cut=status == "incomplete",
            provider_data={"outline": outline} if worth_keeping else None,
        )


def _message_field(item: Json, field: str) -> str:
    parts = as_objects(item.get("content")) if item.get("type") == "message" else []
    return "".join(as_text(part.get(field)) for part in parts)


def _call(item: Json) -> ToolCall:
    arguments = join_pairs(argument_text(item.get("arguments")))
    return ToolCall(as_text(item.get("name")), arguments, as_text(item.get("call_id")))


def _outline(item: Json) -> Json | None:
    """What a later request needs to send this item back in its place.

    The text and the calls are left out, because the `Message` holds them.
    """
    marks = {key: item[key] for key in ("type", "id", "phase") if item.get(key)}
    match item.get("type"):
        # Without content, a reasoning item only refers to stored data, and with `store=False` there is none.
        case "reasoning" if item.get("encrypted_content") or item.get("content"):
            return {"summary": []} | {key: value for key, value in item.items() if value and key != "status"}
        case "message":
            return marks | {"length": len(_message_field(item, "text"))}
        case "function_call":
            return marks
    return None
