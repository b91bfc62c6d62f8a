"""Copies memories from elsewhere into a SQL store. `storage/imports.py` says why that is safe to repeat."""

from __future__ import annotations

from agent_core.memory.sql import MEMORIES_LOCK, define_table, stored_columns
from agent_core.storage.database import Database
from agent_core.storage.imports import Imports, Origin, Verdict
from agent_core.values.memories import UserMemory


class MemoryImports(Imports):
    def __init__(self, database: Database, table_name: str, tenant: str, dry_run: bool) -> None:
        super().__init__(database, define_table(database, table_name), tenant, dry_run)

    def put(self, user_id: str, memory: UserMemory, origin: Origin) -> Verdict:
        assert memory.memory_id
        key = {"tenant": self._tenant, "user_id": user_id, "memory_id": memory.memory_id}
        with self._locked(MEMORIES_LOCK, user_id) as connection:
            return self._copy(connection, key, stored_columns(memory), origin)
