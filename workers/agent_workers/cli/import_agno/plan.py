"""Finds Agno's tables by their columns, and decides where each goes, before anything is written."""

from __future__ import annotations

from contextlib import ExitStack, closing
from dataclasses import dataclass

from agent_core.memory.imports import MemoryImports
from agent_core.storage.database import Database
from agent_core.storage.foreign import ForeignDatabase, ForeignTable
from agent_core.storage.imports import SessionImports
from agent_core.storage.location import Location
from agent_core.values.options import check_name
from agent_workers.cli.shared.dev_file import load_settings
from agent_workers.errors import SetupError
from agent_workers.ledger.database import Ledger

SESSIONS, MEMORIES, AGNO_2 = "sessions", "memories", "Agno 2's data"
_LAYOUTS = [
    (AGNO_2, {"session_id", "session_type", "session_data"}),
    (AGNO_2, {"memory_id", "memory", "topics", "user_id"}),
    (SESSIONS, {"session_id", "user_id", "memory", "session_data", "extra_data", "created_at", "updated_at"}),
    (MEMORIES, {"id", "user_id", "memory", "created_at", "updated_at"}),
]
"""What a table holds, if it has at least these columns."""


class Source(ExitStack):
    def __init__(self, path_or_url: str, schema: str | None) -> None:
        super().__init__()
        self.location = Location(path_or_url)
        self._schema = _schema_in(self.location, schema, "--schema")
        self.database = self.enter_context(closing(ForeignDatabase(self.location, self._schema)))

    def __str__(self) -> str:
        return _described(self.location, self._schema)


class Destination(ExitStack):
    """Without a path or a URL, it is the ledger."""

    def __init__(self, path_or_url: str | None, schema: str | None, tenant: str, dry_run: bool) -> None:
        super().__init__()
        self._ledger_url = None
        if path_or_url is None:
            if schema is not None:
                raise ValueError("--to-schema needs a DESTINATION. The ledger has its own tables.")
            path_or_url = self._ledger_url = _ledger_url()
        self.location, self._tenant, self._dry_run = Location(path_or_url), tenant, dry_run
        self._schema = None if self._ledger_url else _schema_in(self.location, schema, "--to-schema")
        self._engine = self.location.for_reading() if dry_run else self.location.for_writing()
        self.callback(self._engine.dispose)
        self._stores: dict[str, SessionImports | MemoryImports] = {}

    def __str__(self) -> str:
        return f"the ledger at {self.location}" if self._ledger_url else _described(self.location, self._schema)

    def table_for(self, holds: str, name: str, new_name: str | None) -> str:
        if self._ledger_url and new_name:
            raise ValueError("--table NAME=NEW needs a DESTINATION. The ledger has its own tables.")
        return f"aw_{holds}" if self._ledger_url else new_name or name

    def store(self, holds: str, name: str) -> SessionImports | MemoryImports:
        kind = SessionImports if holds == SESSIONS else MemoryImports
        if name not in self._stores:
            database = Database(self._engine, self._schema, wal=bool(self.location.file))
            self._stores[name] = kind(database, name, self._tenant, self._dry_run)
        if not isinstance(self._stores[name], kind):
            raise ValueError(f"Sessions and memories can't share the table {name!r}.")
        return self._stores[name]

    def refuse_agnos_file(self) -> None:
        """Agno often has one file for sessions and one for memories, and a user may name both as the sources."""
        if self.location.file and self.location.file.is_file():
            with closing(ForeignDatabase(self.location, None)) as database:
                if _agnos_tables(database):
                    raise ValueError(
                        f"The destination {self.location} is a file of Agno's too, which is never written. "
                        "Import each of Agno's files in turn, into another file."
                    )

    def prepare(self) -> None:
        """Raises if any table of the destination is in the way. Agno's own tables are, so they are never written."""
        if self._ledger_url and not self._dry_run:
            with closing(Ledger(self._ledger_url)) as ledger:
                ledger.migrate()
        for name, store in self._stores.items():
            try:
                with self.location.naming_failures():
                    store.check()
            except ValueError:
                other_schema = "" if self.location.file else ", or another schema with --to-schema"
                raise SetupError(
                    f"A table with another layout, such as Agno's, is in the way of {name!r} in {self}. "
                    f"Nothing was copied. Choose another name with --table NAME=NEW{other_schema}."
                ) from None


@dataclass
class Job:
    """One table to copy."""

    source: Source
    table: ForeignTable
    holds: str
    destination: Destination
    into: str = ""
    store: SessionImports | MemoryImports | None = None
    """None for a table that can't be copied."""
    source_has_memories: bool = False


def plan(source: Source, destination: Destination, wanted: list[str]) -> list[Job]:
    """`wanted` has the values of --table. If it is empty, all of Agno's tables are copied."""
    if destination.location.is_same_file(source.location):
        raise ValueError(f"The destination is {source.location} itself, which is never written. Name another file.")
    destination.refuse_agnos_file()
    found = _agnos_tables(source.database)
    if not found:
        cure = "" if source.location.file else " If they are in another schema, pass --schema."
        raise SetupError(f"There are no tables of Agno's sessions or memories in {source}.{cure}")
    has_memories = any(holds == MEMORIES for _, holds in found.values())
    jobs = []
    for name, new_name in dict.fromkeys(map(_names_in, wanted)) or dict.fromkeys((name, None) for name in found):
        if name not in found:
            raise ValueError(f"Agno has no table {name!r} in {source}, only {', '.join(found)}.")
        jobs.append(job := Job(source, *found[name], destination, source_has_memories=has_memories))
        if job.holds != AGNO_2:
            job.into = destination.table_for(job.holds, name, new_name)
            job.store = destination.store(job.holds, job.into)
    destination.prepare()
    return jobs


def _agnos_tables(database: ForeignDatabase) -> dict[str, tuple[ForeignTable, str]]:
    return {table.name: (table, holds) for table in database.tables() if (holds := _held_in(table))}


def _held_in(table: ForeignTable) -> str | None:
    return next((holds for holds, columns in _LAYOUTS if columns <= table.columns), None)


def _names_in(option: str) -> tuple[str, str | None]:
    name, renames, new_name = option.partition("=")
    if renames:
        check_name("The new name of a table", new_name)
    return name, new_name or None


def _schema_in(location: Location, schema: str | None, option: str) -> str | None:
    if location.file and schema is not None:
        raise ValueError(f"{option} is for PostgreSQL, and {location} is a SQLite file.")
    return None if location.file else schema or "ai"


def _described(location: Location, schema: str | None) -> str:
    return f"the schema {schema} of {location}" if schema else str(location)


def _ledger_url() -> str:
    settings = load_settings()
    if settings.database_url is None:
        raise SetupError("Name a DESTINATION, or set AGENT_WORKERS_DATABASE_URL to copy into the ledger.")
    return settings.database
