"""What the pages read from the ledger and Redis beyond what a client can ask."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import redis
import sqlalchemy as sa

from agent_core.values.events import RunEvent
from agent_core.values.records import Record
from agent_core.values.response import RunStatus
from agent_workers.client.direct import DirectBackend
from agent_workers.ledger import reads
from agent_workers.ledger.codec import Codec, load_events
from agent_workers.ledger.rows import RUN_COLUMNS, Run, Step, StepStatus, read_run
from agent_workers.ledger.tables import NOW, journal, runs, steps
from agent_workers.transport.streams import wire

_RECENT_MESSAGES = 1000
_OUTLINE = [column for column in journal.c if column.name not in ("records", "events", "all_events")]


@dataclass
class Snapshot:
    """A run's whole tree, without what was said in it."""

    now: float
    runs: dict[str, Run]
    """By run id, the top-level one first."""
    finished: list[sa.Row[*tuple[Any, ...]]]
    """The journal's outline, in order. `has_records` says whether an entry added to its run's transcript."""
    open: list[Step]

    @property
    def root(self) -> Run:
        return next(iter(self.runs.values()))


@dataclass
class Streamed:
    """What running steps have sent so far, which only Redis has."""

    texts: dict[tuple[str | None, int | None, int], str] = field(default_factory=dict)
    began: dict[tuple[str | None, int | None, int], float] = field(default_factory=dict)
    reachable: bool = True

    def of(self, step: Step) -> str | None:
        """A model's words, or a tool's latest progress."""
        key = step.run_id, step.effect, step.number
        of_a_lost_claim = 0 < self.began.get(key, 0) < (step.started_at or 0)
        return self.texts.get(key) if step.status == StepStatus.running and not of_a_lost_claim else None


def snapshot(backend: DirectBackend, run: Run) -> Snapshot:
    root = run.root_id
    outline = sa.select(*_OUTLINE, journal.c.records.is_not(None).label("has_records")).where(journal.c.root == root)
    with backend.ledger.connect() as connection:
        # Open steps first: one that is committed in between is then seen twice, which can be mended, and not missed.
        found = [Step.of(row) for row in connection.execute(sa.select(steps).filter_by(root=root))]
        finished = list(connection.execute(outline.order_by(journal.c.entry)))
        tree = sa.select(*RUN_COLUMNS).where((runs.c.id == root) | (runs.c.root == root)).order_by(runs.c.id)
        members = {row.run_id: read_run(row) for row in connection.execute(tree)}
        now = connection.execute(sa.select(NOW)).scalar_one()
    seen = {(entry.run, entry.effect) for entry in finished if entry.effect is not None}
    still_open = [step for step in found if (step.run, step.effect) not in seen]
    return Snapshot(now, members or {run.run_id: run}, finished, still_open)


def records(backend: DirectBackend, root: Run, entries: Collection[int]) -> dict[int, list[Record]]:
    codec = Codec(backend.ledger, root)
    return {entry: codec.records(text) for entry, text in _stored(backend, root, entries, journal.c.records)}


def backoffs(backend: DirectBackend, root: Run, entries: Collection[int]) -> dict[int, float]:
    """The seconds for which the retry of each of these steps was put off."""
    stored = _stored(backend, root, entries, journal.c.events)
    return {entry: event.delay for entry, text in stored for event in load_events(text, {}).values() if event.delay}


def streamed(backend: DirectBackend, root: Run) -> Streamed:
    try:
        recent = backend.broker.redis.xrevrange(wire.stream_key(root), count=_RECENT_MESSAGES)
    except redis.RedisError:
        return Streamed(reachable=False)
    found = Streamed()
    for _, fields in reversed(recent):
        if isinstance(live := wire.unpack(fields), wire.Live):
            key, before = (live.event.run_id, live.effect, live.attempt), ""
            if live.event.event is RunEvent.run_response_content and live.offset:
                before = found.texts.get(key, "…")
            if live.began >= found.began.get(key, 0):
                found.texts[key], found.began[key] = before + str(live.event.content or ""), live.began
    return found


def whose_turn(backend: DirectBackend, run: Run) -> str | None:
    """The id of the run that has its session's turn."""
    line = sa.select(runs.c.run_id).filter_by(tenant=run.tenant, session_id=run.session_id)
    with backend.ledger.connect() as connection:
        first: str | None = connection.scalar(line.where(runs.c.place.is_not(None)).order_by(runs.c.place).limit(1))
    return first


def last_changes(backend: DirectBackend, run_ids: Collection[str]) -> dict[str, sa.Row[*tuple[Any, ...]]]:
    """For each run: `created_at`, `updated_at` and the database's `now`."""
    times = sa.select(runs.c.run_id, runs.c.created_at, runs.c.updated_at, NOW.label("now"))
    with backend.ledger.connect() as connection:
        found = connection.execute(times.where(runs.c.tenant == backend.tenant, runs.c.run_id.in_(run_ids)))
        return {row.run_id: row for row in found}


def paused(backend: DirectBackend, limit: int, after: str | None) -> list[Run]:
    """Oldest first, so that a new one never pushes another's buttons from under the pointer."""
    query = _paused(backend).with_only_columns(*RUN_COLUMNS).order_by(runs.c.id).limit(limit)
    if after:
        query = query.where(runs.c.id > find(backend, after).id)
    with backend.ledger.connect() as connection:
        return [read_run(row) for row in connection.execute(query)]


def count_paused(backend: DirectBackend, at_most: int) -> int:
    count = sa.select(sa.func.count()).select_from(_paused(backend).limit(at_most).subquery())
    with backend.ledger.connect() as connection:
        return connection.execute(count).scalar_one()


def find(backend: DirectBackend, run_id: str) -> Run:
    return reads.run(backend.ledger, backend.tenant, backend.info(run_id).run_id)  # `info` knows an impossible id


def _paused(backend: DirectBackend) -> sa.Select[Any]:
    return sa.select(runs.c.id).filter_by(tenant=backend.tenant, status=RunStatus.paused.value, root=None)


def _stored(backend: DirectBackend, root: Run, entries: Collection[int], column: sa.Column[str]) -> list[Any]:
    wanted = (journal.c.root == root.id, journal.c.entry.in_(entries), column.is_not(None))
    with backend.ledger.connect() as connection:
        return list(connection.execute(sa.select(journal.c.entry, column).where(*wanted).order_by(journal.c.entry)))
