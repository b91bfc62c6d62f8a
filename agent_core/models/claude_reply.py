"""Builds a reply from Anthropic's Messages API."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from agent_core.errors import RefusalError
from agent_core.models import outline
from agent_core.models.assembly import (
    Assembler,
    Listener,
    argument_text,
    given_up,
    join_pairs,
    read_usage,
)
from agent_core.models.base import Reply, ToolCall
from agent_core.models.failures import provider_error
from agent_core.models.framing import parse
from agent_core.models.lenient_json import Json, as_count, as_object, as_objects, as_text

# "pause_turn" comes when one of Anthropic's own tools has run for too long.
_CUT = ("max_tokens", "model_context_window_exceeded", "pause_turn")
_STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")


@dataclass
class _Block:
    start: Json
    pieces: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def whole(self) -> Json:
        return self.start | {name: join_pairs("".join(pieces)) for name, pieces in self.pieces.items()}


class ClaudeAssembler(Assembler):
    def __init__(self, on_text: Listener | None, on_reasoning: Listener | None = None) -> None:
        super().__init__(on_text, on_reasoning)
        self._blocks: dict[int, _Block] = {}
        self._ending: Json = {}
        self._usage: Json = {}

    def add_whole(self, body: Json) -> None:
        if body.get("error") or "content" not in body:
            raise provider_error(body)
        for index, block in enumerate(as_objects(body["content"])):
            self._open(index, block)
        self._end(body, body.get("usage"))

    def add(self, event: Json) -> bool:
        if event.get("error"):
            raise provider_error(event)
        index = as_count(event.get("index"))
        match event.get("type"):
            case "message_start":
                self._usage = as_object(as_object(event.get("message")).get("usage"))
            case "content_block_start":
                self._open(index, as_object(event.get("content_block")))
                return True
            case "content_block_delta":
                return self._extend(index, as_object(event.get("delta")))
            case "message_delta":
                self._end(as_object(event.get("delta")), event.get("usage"))
                return True
            case "message_stop":
                self.closed = True
        return False

    def _open(self, index: int, start: Json) -> None:
        self._blocks[index] = _Block(start)
        self._extend(index, start)

    def _extend(self, index: int, delta: Json) -> bool:
        block = self._blocks.setdefault(index, _Block({"type": "text"}))
        pieces = {name: piece for name in _STREAMED_FIELDS if (piece := as_text(delta.get(name)))}
        for name, piece in pieces.items():
            block.pieces[name].append(piece)
        self._add_text(pieces.get("text", ""))
        self._add_reasoning(pieces.get("thinking", ""), index)
        return bool(pieces)

    def _end(self, ending: Json, usage: object) -> None:
        self._ending, self.finished = ending, True
        # The counts are running totals, and those that haven't changed may be null.
        self._usage |= {name: count for name, count in as_object(usage).items() if count}

    def _build(self) -> Reply:
        reason, content = self._ending.get("stop_reason"), self._content()
        if reason == "refusal":
            explanation = as_text(as_object(self._ending.get("stop_details")).get("explanation"))
            raise RefusalError(explanation or content or "Claude declined to answer.", 400)
        if reason == "schema_enforcement_failed":
            raise given_up(reason)

        reply, places = Reply(content=content, usage=read_usage(self._usage), cut=reason in _CUT), []
        for block in (each.whole() for each in self._blocks.values()):
            arguments = block.pop("partial_json", None)
            if block.get("type") == "text":
                places.append(outline.text_place(as_text(block.get("text"))))
            elif block.get("type") == "tool_use":
                arguments = arguments or argument_text(block.get("input"))
                reply.tool_calls.append(ToolCall(as_text(block.get("name")), arguments, as_text(block.get("id"))))
                places.append(outline.call_place())
            elif not (reply.cut and block.get("type") == "thinking" and not block.get("signature")):
                places.append(outline.verbatim(block | ({"input": parse(arguments.encode())} if arguments else {})))
        reply.provider_data = {"outline": places} if any("part" in each for each in places) else None
        return reply
