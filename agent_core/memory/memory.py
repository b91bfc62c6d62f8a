"""An agent's memory of its users."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, Self
from weakref import WeakValueDictionary

from agent_core.memory.db import InProcessMemoryDb, MemoryDb
from agent_core.models.base import Model
from agent_core.storage.base import Storage
from agent_core.storage.in_process import InProcessStorage
from agent_core.support.ids import new_id
from agent_core.support.not_ported import missing_attribute
from agent_core.support.properties import assignable_property
from agent_core.support.store_view import StoreView
from agent_core.values.memories import DEFAULT_USER, SessionSummary, UserMemory
from agent_core.values.memory_edits import MemoryEdit
from agent_core.values.response import RunResponse


@dataclass(eq=False)
class Memory:
    model: Model | str | None = None
    """Writes memories and summaries. Unset: the agent's."""
    db: MemoryDb | None = None
    """Stores the memories. Unset: they stay in this process, or on workers in the ledger's database."""
    delete_memories: bool = False
    """Lets the model delete a memory."""
    clear_memories: bool = False
    """Lets the model delete all of the user's memories."""
    _in_process: InProcessMemoryDb = field(default_factory=InProcessMemoryDb, init=False, repr=False)
    _sessions: WeakValueDictionary[int, Storage] = field(default_factory=WeakValueDictionary, init=False, repr=False)
    """The session stores of the agents that have this memory, by `id`. Runs and summaries are kept there."""

    @property
    def store(self) -> MemoryDb:
        return self.db or self._in_process

    @assignable_property
    def memories(self) -> Mapping[str, Mapping[str, UserMemory]]:
        """A read-only view of the memories, by user and then by id."""
        return StoreView(self.store.user_ids, self._memories_of)

    @assignable_property
    def summaries(self) -> Mapping[str, Mapping[str, SessionSummary]]:
        """The summaries of its agents' sessions, by user and then by session. It reads every session."""
        found: dict[str, dict[str, SessionSummary]] = {}
        for store in self._session_stores():
            for session in filter(None, map(store.head, store.get_all_session_ids())):
                for user_id, summary in session.memory.get("summaries", {}).items():
                    found.setdefault(user_id, {})[session.session_id] = SessionSummary.from_dict(summary)
        return MappingProxyType(found)

    @assignable_property
    def runs(self) -> Mapping[str, list[RunResponse]]:
        """A read-only view of its agents' runs, by session."""
        return StoreView(self._session_ids, self.get_runs)

    def get_user_memories(self, user_id: str | None = None) -> list[UserMemory]:
        return self.store.read(user_id or DEFAULT_USER)

    def get_user_memory(self, memory_id: str, user_id: str | None = None) -> UserMemory | None:
        return self._memories_of(user_id).get(memory_id)

    def search_user_memories(
        self,
        query: None = None,
        limit: int | None = None,
        retrieval_method: Literal["last_n", "first_n"] | None = None,
        user_id: str | None = None,
    ) -> list[UserMemory]:
        """The `limit` memories that were updated last, or with "first_n" first. Both lists start with the oldest."""
        if query is not None or retrieval_method not in (None, "last_n", "first_n"):
            raise ValueError(
                "Memories can't be searched by meaning. Pass no query and a retrieval_method of 'last_n' or "
                "'first_n', or keep them as knowledge."
            )
        if limit is not None and limit < 1:
            raise ValueError(f"The limit must be at least 1, not {limit}.")
        found = sorted(self.get_user_memories(user_id), key=_time_of)
        return found[:limit] if retrieval_method == "first_n" or limit is None else found[-limit:]

    def add_user_memory(self, memory: UserMemory, user_id: str | None = None) -> str:
        return self._put(memory.memory_id or new_id(), memory, user_id)

    def replace_user_memory(self, memory_id: str, memory: UserMemory, user_id: str | None = None) -> str | None:
        """Returns the memory's id. If the user has no such memory, changes nothing and returns None."""
        return self._put(memory_id, memory, user_id) if self.get_user_memory(memory_id, user_id) else None

    def delete_user_memory(self, memory_id: str, user_id: str | None = None) -> None:
        self.store.apply(user_id or DEFAULT_USER, [MemoryEdit(memory_id=memory_id)])

    def get_session_summary(self, session_id: str, user_id: str | None = None) -> SessionSummary | None:
        sessions = filter(None, (store.head(session_id) for store in self._session_stores()))
        return next(filter(None, (session.summary(user_id) for session in sessions)), None)

    def get_runs(self, session_id: str) -> list[RunResponse]:
        """The session's runs, oldest first."""
        runs = {run.run_id: run for store in self._session_stores() for run in store.runs(session_id)}
        return sorted(copy.deepcopy(list(runs.values())), key=lambda run: run.created_at)

    def clear(self) -> None:
        """Deletes every user's memories, and the history and summaries of its agents that have no storage."""
        self.store.clear()
        for store in self._session_stores():
            if isinstance(store, InProcessStorage):
                store.forget_runs()

    def deep_copy(self) -> Self:
        """A copy that shares the `db`. Without one, it starts with the same memories, and then has its own."""
        copied = copy.copy(self)
        copied.model = copy.copy(self.model)
        copied._in_process, copied._sessions = self._in_process.copy(), WeakValueDictionary()
        return copied

    def read_sessions_from(self, store: Storage) -> None:
        """Notes where an agent that has this memory keeps its sessions."""
        self._sessions[id(store)] = store

    def _session_stores(self) -> list[Storage]:
        # Iterating would raise if another thread built an agent meanwhile.
        return [store for reference in self._sessions.valuerefs() if (store := reference()) is not None]

    def _session_ids(self) -> list[str]:
        return list(dict.fromkeys(each for store in self._session_stores() for each in store.get_all_session_ids()))

    def _memories_of(self, user_id: str | None) -> Mapping[str, UserMemory]:
        return MappingProxyType({each.memory_id: each for each in self.get_user_memories(user_id) if each.memory_id})

    def _put(self, memory_id: str, memory: UserMemory, user_id: str | None) -> str:
        stamp = {"memory_id": memory_id, "last_updated": memory.last_updated or datetime.now(UTC)}
        edit = MemoryEdit(memory_id=memory_id, memory=memory.model_copy(update=stamp, deep=True))
        self.store.apply(user_id or DEFAULT_USER, [edit])
        return memory_id

    if not TYPE_CHECKING:  # a checker that saw this method would accept any misspelt attribute

        def __getattr__(self, name: str) -> object:
            return missing_attribute(self, "Memory", name)


def _time_of(memory: UserMemory) -> float:
    """A number, since a time with a zone can't be compared with one that has none."""
    return memory.last_updated.timestamp() if memory.last_updated else 0
