"""Memories and summaries."""

from __future__ import annotations

from datetime import datetime
from typing import TypedDict, Unpack

from agent_core.values.shape import Shape

DEFAULT_USER = "default"


class _OtherFields(TypedDict, total=False):
    """The keyword-only fields of `UserMemory`, for type checkers. A test keeps the two lists the same."""

    input: str | None
    last_updated: datetime | None
    memory_id: str | None


class UserMemory(Shape):
    memory: str
    topics: list[str] | None = None
    input: str | None = None
    """The user's message from which the memory was taken."""
    last_updated: datetime | None = None
    memory_id: str | None = None

    def __init__(self, memory: str, topics: list[str] | None = None, **fields: Unpack[_OtherFields]) -> None:
        super().__init__(**{**fields, "memory": memory, "topics": topics})  # Pydantic alone takes only keywords


class SessionSummary(Shape):
    summary: str
    topics: list[str] | None = None
    last_updated: datetime | None = None
