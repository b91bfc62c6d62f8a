"""Reads a row of Agno's memories, as written by `Memory` or by the older `AgentMemory`."""

from __future__ import annotations

import ast
import json
from datetime import UTC, datetime
from typing import Any

from agent_core.storage.imports import Left
from agent_core.values.memories import DEFAULT_USER, UserMemory
from agent_core.values.shape import Shape, clean
from agent_workers.cli.import_agno.reading import require_id

LONGEST_MEMORY = 1_000_000
"""In characters. Python's parser needs hundreds of bytes for each."""


class _Memory(Shape):
    memory: str
    topics: list[str] | None = None
    topic: str | None = None
    """`AgentMemory` has one topic at most."""
    input: str | None = None
    last_updated: datetime | None = None


def read_memory(row: dict[str, Any]) -> tuple[str, UserMemory, float]:
    """Returns the user, the memory, and the time at which its row was last written."""
    stored = _Memory.model_validate(clean(_parsed(row["memory"] or "")))
    written = row["updated_at"] or row["created_at"]
    changed = datetime.fromisoformat(written) if written else None
    if changed and changed.tzinfo is None:  # SQLite's clock is UTC
        changed = changed.replace(tzinfo=UTC)
    memory = UserMemory(
        stored.memory,
        stored.topics or ([stored.topic] if stored.topic else None),
        input=stored.input,
        last_updated=stored.last_updated or changed,
        memory_id=row["id"],
    )
    return require_id("Its user's id", row["user_id"] or DEFAULT_USER), memory, changed.timestamp() if changed else 0


def _parsed(text: str) -> object:
    """On PostgreSQL Agno stores JSON. On SQLite it stores a dict's `repr`, which is parsed here and never run."""
    if len(text) > LONGEST_MEMORY:
        raise Left(f"It is longer than {LONGEST_MEMORY:,} characters.")
    try:
        return json.loads(text) if text.startswith('{"') else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError):
        raise Left("It is neither JSON nor a plain Python dict.") from None
