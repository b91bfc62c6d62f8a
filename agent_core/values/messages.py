"""One message of a conversation."""

from __future__ import annotations

import time
from typing import Any, Self

from pydantic import AliasChoices, Field, field_validator

from agent_core.values.media import Audio, File, Image, Media, Video
from agent_core.values.metrics import Metrics
from agent_core.values.shape import Shape, clean

MEDIA_FIELDS = ("images", "audio", "videos", "files")


class Message(Shape):
    role: str
    content: str | list[Any] | None = None
    """Text, or Chat Completions content parts."""
    name: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    """In the Chat Completions form, with unique ids and arguments that are valid JSON."""
    tool_call_id: str | None = None
    images: list[Image] | None = None
    audio: list[Audio] | None = None
    videos: list[Video] | None = None
    files: list[File] | None = None
    from_history: bool = False
    keep_in_history: bool = Field(default=True, validation_alias=AliasChoices("keep_in_history", "add_to_agent_memory"))
    """False for messages that each run builds again: the system message, `add_messages` and reasoning."""
    provider_data: dict[str, Any] | None = None
    """Data that the model which wrote this message needs in later requests. Other models ignore it."""
    metrics: Metrics | None = None
    """On a reply of this run, the tokens and seconds that it took."""
    created_at: int = Field(default_factory=lambda: int(time.time()))

    _clean = field_validator("content", "name", "tool_calls", "provider_data", mode="before")(clean)

    @property
    def text(self) -> str:
        """The text of the content, leaving out any other parts."""
        if isinstance(self.content, list):
            return "\n".join(str(part["text"]) for part in self.content if isinstance(part, dict) and "text" in part)
        return self.content or ""

    def get_content_string(self) -> str:
        return self.text

    @property
    def media(self) -> list[Media]:
        return [item for name in MEDIA_FIELDS for item in getattr(self, name) or ()]

    def loaded(self) -> Self:
        """A copy whose media hold bytes instead of paths."""
        media = {name: [item.loaded() for item in items] for name in MEDIA_FIELDS if (items := getattr(self, name))}
        return self.model_copy(update=media)
