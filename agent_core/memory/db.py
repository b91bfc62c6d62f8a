"""Where user memories are kept."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod

from agent_core.storage.tenancy import Tenanted
from agent_core.values.memories import UserMemory
from agent_core.values.memory_edits import MemoryEdit, edited


class MemoryDb(Tenanted, ABC):
    @abstractmethod
    def read(self, user_id: str) -> list[UserMemory]:
        """The user's memories, oldest first."""

    @abstractmethod
    def apply(self, user_id: str, edits: list[MemoryEdit]) -> None:
        """Applies all of the edits, or none of them."""

    def user_ids(self) -> list[str]:
        """The users who have memories."""
        raise NotImplementedError(f"{type(self).__name__} can't list its users.")

    def clear(self) -> None:
        """Deletes every user's memories."""
        for user_id in self.user_ids():
            self.apply(user_id, [MemoryEdit(memory_id=each.memory_id) for each in self.read(user_id) if each.memory_id])


class InProcessMemoryDb(MemoryDb):
    def __init__(self) -> None:
        self._memories: dict[tuple[str, str], list[UserMemory]] = {}
        self._lock = threading.Lock()

    def read(self, user_id: str) -> list[UserMemory]:
        return [memory.model_copy(deep=True) for memory in self._memories.get((self.tenant, user_id), [])]

    def apply(self, user_id: str, edits: list[MemoryEdit]) -> None:
        with self._lock:
            self._memories[self.tenant, user_id] = edited(self.read(user_id), edits)

    def user_ids(self) -> list[str]:
        with self._lock:
            return [user_id for (tenant, user_id), kept in self._memories.items() if tenant == self.tenant and kept]

    def copy(self) -> InProcessMemoryDb:
        copied = InProcessMemoryDb()
        with self._lock:
            copied._memories = dict(self._memories)  # `apply` replaces a user's list, and never edits it
        return copied
