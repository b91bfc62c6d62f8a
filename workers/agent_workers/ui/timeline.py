"""A run's steps as the rows of a chart, with each member's steps under its handoff."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from math import inf
from typing import Any

from agent_core.values.records import Spent
from agent_workers.client.direct import DirectBackend
from agent_workers.ledger.rows import Run, Step, StepStatus
from agent_workers.ui import queries
from agent_workers.ui.queries import Snapshot
from agent_workers.ui.window import Window

_ROWS = 200
_NOTABLE_SECONDS = 1
_ROOM_TO_WAIT = 1.15
_TITLES = {
    "prepare": "Read the session",
    "persist": "Save the session",
    "resume": "Resumed",
    "retry": "Retried",
    "halt": "Stopped",
}


@dataclass(kw_only=True)
class Row:
    key: str
    kind: str
    name: str
    status: str
    attempt: int
    worker: str | None
    child_run_id: str | None
    effect: int
    start: float
    end: float
    began: bool
    entry: int | None = None
    """In the journal, once it has finished."""
    step: Step | None = None
    """While it is open."""
    error: str | None = None
    depth: int = 0
    tokens: int | None = None
    backoff: float = 0

    @property
    def title(self) -> str:
        return _TITLES.get(self.kind, self.name)

    @property
    def is_routine(self) -> bool:
        """Every run reads and saves its session. That is news only if it was slow or went wrong."""
        went_well = self.status == StepStatus.completed and self.attempt <= 1
        return self.kind in ("prepare", "persist") and went_well and self.end - self.start < _NOTABLE_SECONDS


class Scale:
    """Places times along the chart. The hours for which a run awaited a person, or is stuck now, take no room."""

    def __init__(self, rows: list[Row]) -> None:
        self._origin = min((row.start for row in rows), default=0)
        own = [row for row in rows if row.depth == 0]
        self._gaps = [(a.end, b.start) for a, b in pairwise(own) if b.kind in ("resume", "retry") and a.end < b.start]
        worked = max((self._elapsed(row.end) for row in rows if row.began and not row.child_run_id), default=0)
        self.seconds = worked * (_ROOM_TO_WAIT if any(row.step and not row.began for row in rows) else 1)

    def place(self, moment: float) -> float:
        """In percent."""
        return round(min(100 * self._elapsed(moment) / (self.seconds or 1), 100), 2)

    def _elapsed(self, moment: float) -> float:
        return moment - self._origin - sum(min(moment, end) - start for start, end in self._gaps if moment > start)


class Timeline:
    def __init__(self, backend: DirectBackend, tree: Snapshot, run: Run, first: int | None) -> None:
        self._tree = tree
        own = _rows_of_each_run(tree)
        self._below = _rows_of_each_handoff(tree, own)
        everything = list(self._nested(own[run.id], 0))
        self.open = [row for row in everything if row.step]
        self.workers = sorted({row.worker for row in everything if row.worker})
        notable = [row for row in everything if not row.is_routine]
        self.window = Window.at(first, _ROWS, len(notable))
        self.rows = notable[self.window.part]
        self.scale = Scale(self.rows)
        self._add_details(backend)

    def _nested(self, rows: list[Row], depth: int) -> Iterator[Row]:
        for row in sorted(rows, key=lambda row: (row.start, row.effect)):
            row.depth = depth
            yield row
            yield from self._nested(self._below[row.key], depth + 1)

    def _add_details(self, backend: DirectBackend) -> None:
        """Only for the rows in view, since these have to be read out of the records and events."""
        finished = {row.entry: row for row in self.rows if row.entry}
        replies = [entry for entry, row in finished.items() if row.kind == "model"]
        for entry, records in queries.records(backend, self._tree.root, replies).items():
            finished[entry].tokens = sum(each.usage.total_tokens for each in records if isinstance(each, Spent))
        retried = [entry for entry, row in finished.items() if row.status == StepStatus.retried]
        for entry, seconds in queries.backoffs(backend, self._tree.root, retried).items():
            finished[entry].backoff = seconds


def _rows_of_each_run(tree: Snapshot) -> dict[int, list[Row]]:
    own: dict[int, list[Row]] = defaultdict(list)
    for entry in tree.finished:
        row = _row(entry, entry.finished_at, attempt=entry.attempt, entry=entry.entry, error=entry.error)
        own[entry.run].append(row)
    last_finished = {entry.run: entry.finished_at for entry in tree.finished}
    for step in tree.open:
        row = _row(step, tree.now, attempt=step.number, step=step)
        if step.status not in (StepStatus.running, StepStatus.waiting):
            row.began, row.worker, row.start = False, None, last_finished.get(step.run, tree.now)
        own[step.run].append(row)
    return own


def _rows_of_each_handoff(tree: Snapshot, own: dict[int, list[Row]]) -> dict[str, list[Row]]:
    """A member that paused or failed has several handoffs. Each gets the steps that led up to its own end."""
    handoffs: dict[str | None, list[Row]] = defaultdict(list)
    for row in chain.from_iterable(own.values()):
        handoffs[row.child_run_id].append(row)
    below: dict[str, list[Row]] = defaultdict(list)
    for member in tree.runs.values():
        its = handoffs[member.run_id]
        for row in own[member.id] if its else ():
            handoff = next((each for each in its if (each.entry or inf) > (row.entry or inf)), its[-1])
            below[handoff.key].append(row)
            handoff.start = min(handoff.start, row.start)  # the ledger has only when its result was taken in
    return below


def _row(source: Any, end: float, **fields: Any) -> Row:
    """From a journal entry or an open step. A step keeps its key when it finishes, so the page keeps its element."""
    return Row(
        key=f"{source.run}-{source.effect}" if source.effect else f"x{fields.get('entry') or source.id}",
        effect=source.effect or 0,
        began=source.started_at is not None,
        start=source.started_at or end,
        end=end,
        **{name: getattr(source, name) for name in ("kind", "name", "status", "worker", "child_run_id")},
        **fields,
    )
