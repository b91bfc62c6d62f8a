"""Changes to one user's memories.

A model's edits are committed with its reply and stored afterwards. Each names its memory's id,
so storing them twice adds no second copy.
"""

from __future__ import annotations

from agent_core.values.memories import UserMemory
from agent_core.values.shape import Shape


class MemoryEdit(Shape):
    """Sets a memory, or deletes it if `memory` is None."""

    memory_id: str
    memory: UserMemory | None = None


def edited(memories: list[UserMemory], edits: list[MemoryEdit]) -> list[UserMemory]:
    by_id: dict[str | None, UserMemory | None] = {memory.memory_id: memory for memory in memories}
    by_id.update((edit.memory_id, edit.memory) for edit in edits)
    return [memory for memory in by_id.values() if memory]


def describe(edits: list[MemoryEdit]) -> str:
    lines = [f"Remembered: {edit.memory.memory}" if edit.memory else "Deleted a memory." for edit in edits]
    return "\n".join(lines) or "No memory needed changing."
