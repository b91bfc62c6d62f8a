"""Reading the outline of a top-level run and those below it: which steps they have, but not what was said.

The outline stays small however long the messages are. Records and events are read separately, for chosen journal
entries. Only the few steps that were cut off come with their text.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.values.messages import Message
from agent_core.values.records import Record
from agent_workers.ledger import interruptions
from agent_workers.ledger.codec import Codec, load_events
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.interruptions import Interruption
from agent_workers.ledger.planning import COMPACT
from agent_workers.ledger.rows import RUN_COLUMNS, Run, Step, StepStatus, in_tree, read_run
from agent_workers.ledger.tables import HAS_RECORDS, NOW, journal, runs, steps


class FinishedStep(NamedTuple):
    """A journal entry without its records and events."""

    entry: int
    run: int
    effect: int | None
    kind: str
    name: str
    status: str
    attempt: int
    worker: str | None
    started_at: float | None
    finished_at: float
    error: str | None
    child_run_id: str | None
    has_records: bool
    """Whether the entry added to its run's transcript."""


@dataclass
class Outline:
    now: float
    """When the outline was read. Like every other time here, it is on the database's clock."""
    runs: dict[str, Run]
    """The tree's runs, by run id. The top-level run comes first."""
    finished: list[FinishedStep]
    """The finished steps, in the journal's order."""
    open: list[Step]
    interruptions: dict[tuple[int, int | None], Interruption]

    def interruption_of(self, step: FinishedStep) -> Interruption:
        """What is known beyond the journal of a step that didn't complete. Empty for any other."""
        found = self.interruptions.get((step.run, step.effect))
        return found if found and step.status != StepStatus.completed else Interruption()

    @property
    def root(self) -> Run:
        return next(iter(self.runs.values()))


_FINISHED = sa.select(*(journal.c[name] for name in FinishedStep._fields[:-1]), HAS_RECORDS)


def read(ledger: Ledger, run: Run) -> Outline:
    """The outline of the whole tree that `run` belongs to."""
    root = run.root_id
    entries = _FINISHED.where(journal.c.root == root).order_by(journal.c.entry)
    tree = sa.select(*RUN_COLUMNS).where(in_tree(root)).order_by(runs.c.id)
    with ledger.connect() as connection:
        # Open steps are read first. A step that is committed between the two reads then shows up in both, and is
        # filtered out below. In the other order it would show up in neither.
        found = [Step.of(row) for row in connection.execute(sa.select(steps).filter_by(root=root))]
        finished = [FinishedStep._make(row) for row in connection.execute(entries)]
        by_id = {row.run_id: read_run(row) for row in connection.execute(tree)}
        went_well = all(entry.status == StepStatus.completed for entry in finished)
        cut_off = {} if went_well else interruptions.read(connection, root)
        now = connection.execute(sa.select(NOW)).scalar_one()
    committed = {(entry.run, entry.effect) for entry in finished if entry.effect is not None}
    still_open = [step for step in found if (step.run, step.effect) not in committed]
    return Outline(now, by_id or {run.run_id: run}, finished, still_open, cut_off)


def records(ledger: Ledger, root: Run, entries: Collection[int]) -> dict[int, list[Record]]:
    """The records of these journal entries, by entry. Files are left out, since reading them would load their bytes."""
    codec, cuts = Codec(ledger, root), sa.case((journal.c.kind == COMPACT, journal.c.later_records))
    return {entry: codec.records(*texts) for entry, *texts in _contents(ledger, root, entries, journal.c.records, cuts)}


def mail(ledger: Ledger, run: Run) -> list[Message]:
    """The messages that were sent into the run since its last commit."""
    return Codec(ledger, run).mail(run.mail)


def backoffs(ledger: Ledger, root: Run, entries: Collection[int]) -> dict[int, float]:
    """The seconds of backoff that these entries' `RunRetrying` events announced, by entry."""
    return {
        entry: event.delay
        for entry, text in _contents(ledger, root, entries, journal.c.events)
        for event in load_events(text, {}).values()
        if event.delay is not None
    }


def _contents(ledger: Ledger, root: Run, entries: Collection[int], *columns: sa.ColumnElement[str]) -> list[Any]:
    if not entries:
        return []
    wanted = (journal.c.root == root.id, journal.c.entry.in_(entries), sa.func.coalesce(*columns, None).is_not(None))
    with ledger.connect() as connection:
        return list(connection.execute(sa.select(journal.c.entry, *columns).where(*wanted).order_by(journal.c.entry)))
