"""Puts a request's messages in the form that the strictest providers demand. The others take that form too.

Qwen's template takes one system message, and only as the first. Mistral refuses an empty assistant message, and a user
message straight after a tool's result.
"""

from __future__ import annotations

import json
import re
from itertools import pairwise

from agent_core.errors import ModelProviderError
from agent_core.models.lenient_json import Json
from agent_core.models.parts import with_images_after_results
from agent_core.values.messages import Message
from agent_core.values.request import as_content

INSTRUCTING = ("system", "developer")

NO_ANSWER = "[No answer was given here.]"
_AFTER_RESULTS = "[The results above were received.]"
GO_ON = "[Go on.]"
NO_TEXT = "[An empty message.]"


def in_strict_order(messages: list[Message], *, was_refused: bool = False) -> list[Message]:
    """Words that nobody said are put among the run's own messages only if its model demands them."""
    if was_refused:
        moved = with_images_after_results(messages)
        messages = [each.model_copy(update={"images": None}) if each.role == "tool" else each for each in moved]
    instructions: list[Message] = []
    rest: list[Message] = []
    for message in messages:
        role = message.role
        if role in INSTRUCTING:
            instructions.append(message)
            continue
        if role == "assistant":
            message = message if message.tool_calls or message.text.strip() else assistant_note(NO_ANSWER, message)
        elif role != "tool":
            if rest and rest[-1].role == "tool" and (was_refused or rest[-1].from_history):
                rest.append(assistant_note(_AFTER_RESULTS, rest[-1]))
            message = _with_text(message) if message.from_history else message
        rest.append(message)
    if was_refused and rest and rest[-1].role == "assistant":  # a tool's `agent_message`, or an answer that was begun
        rest.append(Message(role="user", content=GO_ON, created_at=rest[-1].created_at))
    return [_merged(instructions), *rest] if instructions else rest


def without_instructions(messages: list[Message]) -> list[Message]:
    return [each for each in messages if each.role not in INSTRUCTING]


def with_instruction(messages: list[Message], text: str) -> list[Message]:
    """The messages with the text at the end of their system message."""
    instructions = [each for each in messages if each.role in INSTRUCTING]
    return [_merged([*instructions, Message(role="system", content=text)]), *without_instructions(messages)]


def schema_in_words(schema: Json) -> str:
    """Asks for an answer in a schema that the provider can't be given to enforce."""
    return f"Give your final answer as JSON alone, in this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"


def assistant_note(text: str, beside: Message) -> Message:
    return Message(role="assistant", content=text, from_history=beside.from_history, created_at=beside.created_at)


def may_refuse_order(error: Exception, messages: list[Message]) -> bool:
    """Whether the error may be about the order of roles. A tool's images are sent in a user message."""
    if not (isinstance(error, ModelProviderError) and error.status_code in (400, 422, 500)):
        return False
    follows = any(before.role == "tool" and after.role == "user" for before, after in pairwise(messages))
    if re.search(r"\b(roles?|prefill)\b", error.message):
        has_images = any(message.images for message in messages if message.role == "tool")
        return follows or has_images or messages[-1].role == "assistant"
    return follows and type(error) is ModelProviderError and not (error.retryable or error._blames_model)


def _with_text(message: Message) -> Message:
    """An empty message that one provider took, or that had only a video, mustn't fail the session on another."""
    has_parts = (
        message.images or message.audio or message.files or (isinstance(message.content, list) and message.content)
    )
    return message if has_parts or message.text.strip() else message.model_copy(update={"content": NO_TEXT})


def _merged(instructions: list[Message]) -> Message:
    if len(instructions) == 1:
        return instructions[0]
    contents = [each.content for each in instructions if each.content]
    if all(isinstance(each, str) for each in contents):
        return instructions[0].model_copy(update={"content": "\n\n".join(map(str, contents))})
    parts = [part for each in contents for part in (each if isinstance(each, list) else [each])]
    return instructions[0].model_copy(update={"content": as_content(parts)})
