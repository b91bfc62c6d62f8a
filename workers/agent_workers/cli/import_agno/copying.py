"""Copies one table, row by row. A row that can't be copied is reported, and the rest go on."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from agent_core.storage.imports import Left, Origin, SessionImports, Verdict, digest
from agent_core.support.amounts import counted
from agent_workers.cli.import_agno.memories import read_memory
from agent_workers.cli.import_agno.plan import SESSIONS, Job
from agent_workers.cli.import_agno.reading import Report, leaving_unreadable, require_id
from agent_workers.cli.import_agno.sessions import read_session


@dataclass
class Tally:
    table: str
    holds: str
    into: str
    rows: Counter[Verdict | None] = field(default_factory=Counter)
    """The rows that were left are counted under None."""
    remarks: int = 0
    """How many rows, parts of rows and whole tables were reported as left."""
    with_memories: int = 0
    """How many sessions have memories inside their rows. Agno puts all that its process knows into each."""

    @property
    def counts(self) -> list[int]:
        return [self.rows[each] for each in (*Verdict, None)]


def copy_table(job: Job, report: Report) -> Tally:
    tally = Tally(job.table.name, job.holds, job.into)
    noun, key = ("session", "session_id") if job.holds == SESSIONS else ("memory", "id")

    def leave(what: str, reason: str) -> None:
        tally.remarks += 1
        report(what, reason)

    def copy_row(row_id: str) -> Verdict | None:
        name, parts = f"{noun} {row_id!r} of {job.table.name}", list[tuple[str, str]]()
        try:
            require_id("Its id", row_id)
            row = job.source.database.row(job.table, key, row_id)
            with job.destination.location.naming_failures(), leaving_unreadable():
                verdict = _put(job, row, tally, lambda what, reason: parts.append((what, reason)))
        except Left as left:
            leave(name, str(left))
            return None
        for what, reason in parts:
            leave(f"{what} in {name}", reason)
        return verdict

    try:
        if job.store is None:
            raise Left("It was written by Agno 2 or later, and only the tables of Agno 1 can be copied.")
        tally.rows.update(map(copy_row, job.source.database.keys(job.table, key, "created_at")))
    except Left as left:
        leave(f"{'the rest of ' if tally.rows else ''}the table {job.table.name}", str(left))
    if tally.with_memories and not job.source_has_memories:
        leave(
            f"the memories inside {counted(tally.with_memories, 'session')} of {job.table.name}",
            "Only a table of memories is copied. If Agno has one in another database or schema, import that too.",
        )
    return tally


def _put(job: Job, row: dict[str, Any], tally: Tally, leave: Report) -> Verdict:
    assert job.store
    if isinstance(job.store, SessionImports):
        session, runs, has_memories = read_session(row, leave)
        tally.with_memories += has_memories
        origin = Origin(digest(job.table.name, session.created_at), digest(row), session.updated_at)
        return job.store.put(session, runs, origin)
    user_id, memory, changed_at = read_memory(row)
    return job.store.put(user_id, memory, Origin(digest(job.table.name), digest(row["memory"]), changed_at))
