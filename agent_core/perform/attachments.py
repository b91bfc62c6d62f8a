"""The user's attachments on their way to a team member, and media that a model has refused."""

from __future__ import annotations

from typing import Any

from agent_core.prompts.team import UNSEEN_ATTACHMENTS
from agent_core.run.conversation import Conversation
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.request import RunSpec


def attachments_of(conversation: Conversation) -> Message | None:
    """A message with only the media that came with this run's input. Those of history and examples are left out."""
    given = [each for each in conversation.opening if each.keep_in_history]
    parts = [part for each in given for part in _media_parts(each)]
    media = {name: [item for each in given for item in getattr(each, name) or ()] or None for name in MEDIA_FIELDS}
    return Message(role="user", content=parts or None, **media) if parts or any(media.values()) else None


def has_optional_media(message: Message, spec: RunSpec) -> bool:
    """Whether the message has media that its model got unasked: a tool's images, or what a leader has passed on."""
    if message.role == "tool":
        return bool(message.images)
    return (
        spec.is_member
        and not (spec.parent and spec.parent.is_reasoner)
        and bool(message.media or _media_parts(message))
    )


def without_media(message: Message) -> Message:
    """A tool's result names its images already."""
    text = message.content if message.role == "tool" else f"{message.text}\n\n{UNSEEN_ATTACHMENTS}".lstrip()
    return message.model_copy(update={"content": text, **dict.fromkeys(MEDIA_FIELDS)})


def _media_parts(message: Message) -> list[Any]:
    parts = message.content if isinstance(message.content, list) else []
    return [part for part in parts if isinstance(part, dict) and part.get("type") != "text"]
