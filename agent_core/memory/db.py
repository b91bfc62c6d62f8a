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


class InProcessMemoryDb(MemoryDb):
    def __init__(self) -> None:
        self._memories: dict[tuple[str, str], list[UserMemory]] = {}
        self._lock = threading.Lock()

    def read(self, user_id: str) -> list[UserMemory]:
        return [memory.model_copy(deep=True) for memory in self._memories.get((self.tenant, user_id), [])]

    def apply(self, user_id: str, edits: list[MemoryEdit]) -> None:
        with self._lock:
            self._memories[self.tenant, user_id] = edited(self.read(user_id), edits)
