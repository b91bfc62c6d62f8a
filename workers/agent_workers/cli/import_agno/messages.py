"""Reads the messages of one of Agno's runs, in a form that any of our models can send.

Agno stores tool results as each provider's API wants them, so the forms of Claude, Bedrock and Gemini are taken apart
into one message for each result. The signatures of a model's thinking are dropped: no provider needs an earlier run's.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from agent_core.models.assembly import argument_text
from agent_core.models.call_ids import id_from
from agent_core.prompts.history import pair_tool_results
from agent_core.values.messages import Message
from agent_core.values.metrics import Metrics
from agent_core.values.response import as_text
from agent_core.values.shape import Shape, clean, is_json
from agent_workers.cli.import_agno.media import WithMedia
from agent_workers.cli.import_agno.reading import Report

_ROLES = {"developer": "system", "model": "assistant"}


class _Metrics(Shape):
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    time: float = Field(0, allow_inf_nan=False)


class _Call(Shape):
    id: str | None = Field(None, validation_alias=AliasChoices("call_id", "id"))
    """The Responses API has two ids, and its results name the `call_id`."""
    name: str = Field(validation_alias=AliasPath("function", "name"))
    arguments: Any = Field(None, validation_alias=AliasPath("function", "arguments"))


class AgnoMessage(WithMedia):
    role: str
    content: Any = None
    name: str | None = None
    tool_calls: list[Any] = []
    tool_call_id: str | None = None
    from_history: bool = False
    metrics: _Metrics | None = None
    created_at: int = 0


def read_messages(
    run_id: str, stored: list[AgnoMessage], examples: list[AgnoMessage], call_ids: set[str], leave: Report
) -> list[Message]:
    """The run's own messages. `examples` are its agent's `add_messages`, which follow the system message."""
    own = [each for each in stored if not each.from_history]
    start = int(bool(own) and _ROLES.get(own[0].role, own[0].role) == "system")
    if _said(own[start : start + len(examples)]) == _said(examples):
        del own[start : start + len(examples)]
    messages = [message for each in own for message in _results_in(each) or [_message(each, leave)]]
    _give_calls_their_results(messages, _new_ids(run_id), call_ids)
    return pair_tool_results(messages)


def _said(messages: list[AgnoMessage]) -> list[tuple[str, Any]]:
    return [(each.role, each.content) for each in messages]


def _message(stored: AgnoMessage, leave: Report) -> Message:
    role = _ROLES.get(stored.role, stored.role)
    is_reply, has_parts = role == "assistant", role == "user" and isinstance(stored.content, list)
    return Message(
        role=role,
        content=stored.content if has_parts or stored.content is None else as_text(stored.content),
        name=stored.name,
        tool_calls=[_call(_Call.model_validate(each)) for each in stored.tool_calls if is_reply] or None,
        keep_in_history=role != "system",
        metrics=Metrics(stored.metrics.model_dump()) if is_reply and stored.metrics else None,
        created_at=stored.created_at,
        **stored.media(leave),
    )


def _call(call: _Call) -> dict[str, Any]:
    """Servers refuse arguments that aren't a JSON object, even if their own model wrote them."""
    try:
        arguments = json.loads(argument_text(call.arguments))
    except ValueError:
        arguments = None
    text = argument_text(clean(arguments) if isinstance(arguments, dict) and is_json(arguments) else {})
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": text}}


def _results_in(stored: AgnoMessage) -> list[Message]:
    """The tool results that the message holds, if it holds any."""
    found: list[tuple[Any, Any]] = []
    if stored.role == "tool" and stored.tool_calls and isinstance(stored.content, list):  # Gemini's, which have no ids
        found = [(None, content) for content in stored.content]
    elif stored.role == "tool":
        found = [(stored.tool_call_id, stored.content)]
    elif isinstance(stored.content, list):
        for part in stored.content:
            match part:
                case {"type": "tool_result", "tool_use_id": call_id, "content": content}:
                    found.append((call_id, content))
                case {"toolResult": {"toolUseId": call_id, "content": [{"json": {"result": content}}]}}:
                    found.append((call_id, content))
    return [
        Message(role="tool", tool_call_id=call_id, content=as_text(content), created_at=stored.created_at)
        for call_id, content in found
    ]


def _give_calls_their_results(messages: list[Message], new_ids: Iterator[str], used: set[str]) -> None:
    """Gives each call an id that is unique in the session, and its result the same. Some models give no ids."""
    unanswered: list[tuple[str | None, str]] = []
    for message in messages:
        if message.role != "tool":
            unanswered = []
        for call in message.tool_calls or ():
            old_id = call["id"]
            call["id"] = old_id if old_id and old_id not in used else next(new_ids)
            used.add(call["id"])
            unanswered.append((old_id, call["id"]))
        if message.role == "tool" and unanswered:
            named = (at for at, (old_id, _) in enumerate(unanswered) if old_id == message.tool_call_id)
            message.tool_call_id = unanswered.pop(next(named, 0))[1]


def _new_ids(run_id: str) -> Iterator[str]:
    return (id_from(f"{run_id}/{number}") for number in count())
