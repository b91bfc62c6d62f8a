"""Memories and summaries."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from agent_core.values.shape import Shape

DEFAULT_USER = "default"


class UserMemory(Shape):
    memory: str
    topics: list[str] | None = None
    input: str | None = None
    """The message that it was drawn from."""
    last_updated: datetime | None = None
    memory_id: str | None = None

    def __init__(self, memory: str, topics: list[str] | None = None, **fields: Any) -> None:
        super().__init__(**fields | {"memory": memory, "topics": topics})  # Pydantic alone takes only keywords


class SessionSummary(Shape):
    summary: str
    topics: list[str] | None = None
    last_updated: datetime | None = None
