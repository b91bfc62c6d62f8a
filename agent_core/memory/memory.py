"""An agent's memory of its users."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime

from agent_core.memory.db import InProcessMemoryDb, MemoryDb
from agent_core.models.base import Model
from agent_core.support.ids import new_id
from agent_core.values.memories import DEFAULT_USER, UserMemory
from agent_core.values.memory_edits import MemoryEdit


@dataclass(eq=False)
class Memory:
    model: Model | None = None
    """Writes memories and summaries. Unset: the agent's."""
    db: MemoryDb | None = None
    """Stores the memories. Unset: they stay in this process, or on workers in the ledger's database."""
    delete_memories: bool = False
    """Lets the model delete a memory."""
    clear_memories: bool = False
    """Lets the model delete all of the user's memories."""
    _in_process: MemoryDb = field(default_factory=InProcessMemoryDb, init=False, repr=False)

    @property
    def store(self) -> MemoryDb:
        return self.db or self._in_process

    def get_user_memories(self, user_id: str | None = None) -> list[UserMemory]:
        return self.store.read(user_id or DEFAULT_USER)

    def add_user_memory(self, memory: UserMemory, user_id: str | None = None) -> str:
        return self._put(memory.memory_id or new_id(), memory, user_id)

    def replace_user_memory(self, memory_id: str, memory: UserMemory, user_id: str | None = None) -> str | None:
        """Returns the memory's id. If the user has no such memory, changes nothing and returns None."""
        known = any(each.memory_id == memory_id for each in self.get_user_memories(user_id))
        return self._put(memory_id, memory, user_id) if known else None

    def delete_user_memory(self, memory_id: str, user_id: str | None = None) -> None:
        self.store.apply(user_id or DEFAULT_USER, [MemoryEdit(memory_id=memory_id)])

    def _put(self, memory_id: str, memory: UserMemory, user_id: str | None) -> str:
        stamp = {"memory_id": memory_id, "last_updated": memory.last_updated or datetime.now(UTC)}
        edit = MemoryEdit(memory_id=memory_id, memory=memory.model_copy(update=stamp, deep=True))
        self.store.apply(user_id or DEFAULT_USER, [edit])
        return memory_id
