"""The values that the ledger's functions take and return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

import sqlalchemy as sa

from agent_core.values.response import RunStatus
from agent_workers.ledger.formats import WHOLE
from agent_workers.ledger.tables import runs

Priority = Literal["high", "normal", "low"]

ACTIVE = (RunStatus.pending.value, RunStatus.running.value)
UNFINISHED = (*ACTIVE, RunStatus.paused.value)


SLEEP, SIGNAL, CHILD, RESTING_MEMBER, EXPIRY, ASKED_MORE = "sleep", "signal", "child", "rest", "expiry", "ask"
WAIT_KINDS = (SLEEP, SIGNAL, CHILD, RESTING_MEMBER, EXPIRY, ASKED_MORE)
"""The kinds of step that last through a pause. The first four are `Await` effects, and the others the ledger's own."""

LONGEST_ERROR = 1000
"""The characters of an error that its journal entry keeps."""


class StepStatus(StrEnum):
    """An open step has one of the first six statuses. Its journal entry has one of the last four."""

    queued = "queued"
    """Waits for the runs ahead of it in the session queue."""
    delayed = "delayed"
    gated = "gated"
    """Waits for room under a rate limit or `max_concurrency`."""
    ready = "ready"
    running = "running"
    waiting = "waiting"
    """No worker holds it until a time, or until something is written: a signal, or a child run's report."""
    completed = "completed"
    retried = "retried"
    failed = "failed"
    cancelled = "cancelled"


@dataclass(kw_only=True, slots=True)
class Run:
    """The columns of a run that transitions read. `tables.py` says what they mean."""

    id: int = 0
    tenant: str
    run_id: str
    session_id: str
    user_id: str | None = None
    agent: str
    path: str = ""
    agent_id: str | None = None
    agent_name: str | None = None
    queue: str
    priority: str = "normal"
    status: str = RunStatus.pending.value
    state: str = ""
    format: int = WHOLE
    deadline: float | None = None
    root: int | None = None
    parent_run_id: str | None = None
    parent_step: str | None = None
    first_entry: int | None = None
    entries: int = 0
    closing_entry: int | None = None
    errands: str | None = None
    mail: str | None = None
    version: str | None = None

    @property
    def root_id(self) -> int:
        return self.id if self.root is None else self.root

    @property
    def members(self) -> list[str]:
        return self.path.split("/") if self.path else []

    def apply(self, changes: Mapping[str, Any]) -> None:
        """Copies an update of the run's row into this object."""
        for name in changes.keys() & self.__slots__:
            setattr(self, name, changes[name])


RUN_FIELDS = [each.name for each in fields(Run)]
RUN_COLUMNS = [runs.c[name] for name in RUN_FIELDS]


def in_tree(root_id: int) -> sa.ColumnElement[bool]:
    """Selects a top-level run and all the runs below it."""
    return (runs.c.id == root_id) | (runs.c.root == root_id)


def read_run(row: Any) -> Run:
    """Builds a `Run` from a row that starts with `RUN_COLUMNS`."""
    return Run(**dict(zip(RUN_FIELDS, row, strict=False)))


@dataclass(kw_only=True, slots=True)
class Step:
    """A row of `steps`."""

    id: str
    run: int
    root: int
    run_id: str
    root_run_id: str
    effect: int | None = None
    kind: str
    name: str = ""
    label: str
    queue: str
    rank: int
    status: str = StepStatus.ready.value
    due: float
    resends: int = 0
    failures: int = 0
    attempt: int = 0
    lost: int = 0
    token: str | None = None
    worker: str | None = None
    started_at: float | None = None
    at_most_once: bool = False
    gate_key: str | None = None
    gate: str | None = None
    cost: int = 0
    child_run_id: str | None = None
    payload: str | None = None
    needs: str = ""
    reason: str | None = None
    until: float | None = None
    tenant: str = ""
    offered_at: float | None = None

    @classmethod
    def of(cls, row: Any) -> Self:
        """Builds a `Step` from a row that starts with all of the table's columns."""
        return cls(**dict(zip(cls.__slots__, row, strict=False)))

    @property
    def number(self) -> int:
        """The attempt number that users see, which includes the attempts of the steps that this one retries."""
        return self.failures + self.attempt


_GET_VALUES = {Run: attrgetter(*Run.__slots__), Step: attrgetter(*Step.__slots__)}


def columns(row: Run | Step) -> dict[str, Any]:
    return dict(zip(row.__slots__, _GET_VALUES[type(row)](row), strict=True))


class EntryId(NamedTuple):
    """Identifies a journal entry by its number and its time.

    The number alone isn't enough: if a failover loses the entry, another entry gets the same number.
    """

    entry: int
    time: float


BEFORE_FIRST_ENTRY = EntryId(0, 0)
"""The position before the first journal entry."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A journal entry, as readers of events need it."""

    number: int
    effect: int | None = None
    attempt: int = 0
    events: str | None = None
    run_ids: Mapping[str, str | None] = field(default_factory=dict)
    closes: bool = False
    started_at: float | None = None
    time: float = 0
    """When the entry was committed. This and `started_at` are set only on entries that were read from the ledger."""


@dataclass
class Outbox:
    """What to publish through Redis after a transition.

    If publishing fails, the sweeper resends the steps, and event readers find the entries in the journal.
    """

    steps: list[Step] = field(default_factory=list)
    entries: list[tuple[Run, Entry]] = field(default_factory=list)
    """New journal entries, each with its top-level run."""
    gates: set[str] = field(default_factory=set)
    """The keys of the gates at which a step has arrived or left."""
    cut_off: list[Step] = field(default_factory=list)
    """The model steps that were cancelled under way. What they have streamed is to be copied from Redis."""
