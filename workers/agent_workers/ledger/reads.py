"""Reading runs for clients and workers. Nothing here needs an agent's code, or takes a lock."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from agent_core.errors import UnknownRun
from agent_core.run.transcript import Transcript
from agent_core.values.records import Record
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState
from agent_core.values.usage import ModelUsage, total_usage
from agent_core.values.waits import WaitInfo
from agent_workers.errors import Unreadable
from agent_workers.ledger import forks, implied_events, model_requests, stretches, texts
from agent_workers.ledger.codec import RUN_ID_FIELDS, Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import (
    ACTIVE,
    CHILD,
    RUN_COLUMNS,
    SIGNAL,
    SLEEP,
    UNFINISHED,
    Entry,
    Run,
    Step,
    StepStatus,
    read_run,
)
from agent_workers.ledger.states import StoredState
from agent_workers.ledger.tables import journal, runs, steps
from agent_workers.views import RequestSummary, RunInfo, RunResult, StepInfo

_NAMED = (runs.c.tenant == sa.bindparam("tenant"), runs.c.run_id == sa.bindparam("run_id"))
_RUN = sa.select(*RUN_COLUMNS).where(*_NAMED)
_INFO = ("id", "tenant", "root", "run_id", "agent", "agent_name", "session_id", "user_id", "parent_run_id", "status")
_INFOS = sa.select(*(runs.c[name] for name in _INFO), runs.c.created_at, runs.c.request, runs.c.version)
_INFOS = _INFOS.add_columns((runs.c.root.is_(None) & runs.c.message_text.is_distinct_from("")).label("may_have_words"))
_INFOS = _INFOS.add_columns(forks.IS_LINKED)
_IMPLYING = sa.case((journal.c.implied_at.is_not(None), journal.c.records))
_ENTRIES = (
    sa.select(journal.c.entry, journal.c.effect, journal.c.attempt)
    .add_columns(sa.func.coalesce(journal.c.all_events, journal.c.events), _IMPLYING, journal.c.implied_at)
    .add_columns(journal.c.started_at, journal.c.finished_at, *(runs.c[name] for name in RUN_ID_FIELDS))
    .join(runs, runs.c.id == journal.c.run)
    .where(journal.c.root == sa.bindparam("root"), journal.c.entry > sa.bindparam("after"))
    .order_by(journal.c.entry)
)
_STEP_INFO = ("kind", "name", "status", "attempt", "worker", "started_at", "child_run_id")
_ALL = 2**31 - 1
_SHOWN_WAITS = {SLEEP: "sleep", SIGNAL: "signal", CHILD: "child", "prepare": "start"}
_IS_WAIT = (steps.c.status == StepStatus.waiting.value) & (
    steps.c.kind.in_([SLEEP, SIGNAL, CHILD]) | ((steps.c.kind == "prepare") & steps.c.until.is_not(None))
)
_WAITS = (
    sa.select(steps.c.kind, steps.c.name, steps.c.until, steps.c.run_id)
    .where(_IS_WAIT)
    .order_by(steps.c.due, steps.c.effect)
)
IS_WAITING = (
    runs.c.status.in_(UNFINISHED) & runs.c.place.is_(None) & sa.exists().where(steps.c.root == runs.c.id, _IS_WAIT)
)
"""Of a top-level run: it has left its session's queue, and it or a run below it has a wait."""


def ping(ledger: Ledger) -> None:
    """Raises `Unavailable` unless the database answers a query."""
    with ledger.connect() as connection:
        connection.execute(sa.select(1))


def run(ledger: Ledger, tenant: str, run_id: str) -> Run:
    for row in ledger.fetch(_RUN, {"tenant": tenant, "run_id": run_id}):
        return read_run(row)
    raise _unknown(run_id)


def root_of(ledger: Ledger, run: Run) -> Run:
    if run.root is None:
        return run
    with ledger.connect() as connection:
        return read_run(connection.execute(sa.select(*RUN_COLUMNS).filter_by(id=run.root)).one())


def info(ledger: Ledger, tenant: str, run_id: str) -> RunInfo:
    with ledger.connect() as connection:
        row = connection.execute(_INFOS.filter_by(tenant=tenant, run_id=run_id)).first()
        if row is None:
            raise _unknown(run_id)
        return _infos(connection, [row])[0]


def infos(ledger: Ledger, keys: list[int]) -> list[RunInfo]:
    """In the order of the keys. A deleted run is left out."""
    with ledger.connect() as connection:
        rows = {row.id: row for row in connection.execute(_INFOS.where(runs.c.id.in_(keys)))}
        return _infos(connection, [rows[key] for key in keys if key in rows])


def settled_among(ledger: Ledger, tenant: str, run_ids: Collection[str]) -> list[str]:
    """The ids of the runs that have ended or paused, in the order in which they did. A deleted run counts as ended."""
    query = sa.select(runs.c.run_id, runs.c.status).where(runs.c.tenant == tenant, runs.c.run_id.in_(run_ids))
    with ledger.connect() as connection:
        found = {row.run_id: row.status for row in connection.execute(query.order_by(runs.c.updated_at))}
    return [run_id for run_id in (*found, *(set(run_ids) - found.keys())) if found.get(run_id) not in ACTIVE]


def records(ledger: Ledger, run: Run, until: int = _ALL) -> list[Record]:
    """The run's records, up to and including the journal entry `until`."""
    return stretches.records_until(ledger, run, until)


def records_with(ledger: Ledger, run: Run, text: str) -> list[Record]:
    """The records of the run's entries that hold this text, apart from cuts and files."""
    holds = journal.c.records.contains(to_json(text).decode()[1:-1], autoescape=True)
    query = sa.select(journal.c.records).filter_by(root=run.root_id, run=run.id).where(holds).order_by(journal.c.entry)
    with ledger.connect() as connection:
        codec = Codec(connection, run)
        return [record for found in connection.scalars(query).all() for record in codec.records(found)]


def state(ledger: Ledger, run: Run) -> RunState:
    """The state as callers see it. For a run stored in parts, it lacks the session state and the calls under way."""
    return Codec(ledger, run).shown_state(run.state)


def whole_state(ledger: Ledger, run: Run) -> RunState:
    """The state with all its parts. Falls back to `state` if this release can't read the parts."""
    try:
        return StoredState.read(ledger, run).state
    except Unreadable:
        return state(ledger, run)


def result(ledger: Ledger, run: Run) -> RunResult:
    shown = state(ledger, run)
    shown.status, shown.agent_name = RunStatus(run.status), run.agent_name
    response = Transcript(records(ledger, run, until=run.entries if run.root is None else _ALL)).response(shown)
    if shown.has_children:  # their cost reaches the run's state only when they report
        response.cost = total_usage(usage(ledger, run)).cost
    return RunResult(response=response, failure=shown.error if shown.status is RunStatus.error else None)


def entries(ledger: Ledger, root: Run, after: int) -> list[Entry]:
    """The journal entries of a top-level run and its members that follow the entry `after`."""
    return [_entry(row) for row in ledger.fetch(_ENTRIES, {"root": root.id, "after": after})]


def _entry(row: Any) -> Entry:
    number, effect, attempt, stored, records, implied_at, began, time, *ids = row
    events, run_ids = implied_events.written_out(stored, records, implied_at), zip(RUN_ID_FIELDS, ids, strict=True)
    return Entry(number, effect, attempt, events, dict(run_ids), started_at=began, time=time)


def step_infos(ledger: Ledger, run: Run) -> list[StepInfo]:
    """The run's own steps: the finished ones in the order in which they began, then the open ones."""
    done = sa.select(*(journal.c[name] for name in _STEP_INFO), journal.c.finished_at, journal.c.error)
    began = (sa.func.coalesce(journal.c.started_at, journal.c.finished_at), journal.c.entry)
    with ledger.connect() as connection:
        # Open steps are read first. A step that is committed between the two reads then shows up in both, and is
        # filtered out below. In the other order it would show up in neither.
        found = connection.execute(sa.select(steps).filter_by(root=run.root_id, run=run.id).order_by(steps.c.effect))
        still_open = [Step.of(row) for row in found.all()]
        rows = connection.execute(
            done.add_columns(journal.c.effect).filter_by(root=run.root_id, run=run.id).order_by(*began)
        )
        finished = rows.mappings().all()
    seen = {row["effect"] for row in finished} - {None}
    infos = [(row["effect"], StepInfo.model_validate(row)) for row in finished]
    infos += [(step.effect, open_step_info(step)) for step in still_open if step.effect not in seen]
    numbers = model_requests.numbers(ledger, run)
    return [info.model_copy(update={"request": numbers.get(effect)}) for effect, info in infos]


def open_step_info(step: Step) -> StepInfo:
    return StepInfo(
        **{name: getattr(step, name) for name in _STEP_INFO} | {"attempt": step.number, "queue": step.queue},
        not_before=step.due if step.status == StepStatus.delayed and not step.reason else step.until,
        reason=step.reason,
    )


def waiting_for(ledger: Ledger, run: Run) -> list[WaitInfo]:
    """The waits of the run and of those below it, oldest first. Empty while the top-level run has work of its own."""
    is_waiting = sa.select(runs.c.id).where(runs.c.id == run.root_id, IS_WAITING).exists().correlate(None)
    with ledger.connect() as connection:
        rows = connection.execute(_WAITS.where(steps.c.root == run.root_id, is_waiting)).all()
        below = _with_descendants(connection, run) if rows and run.root is not None else None
    return [_wait_info(*row) for row in dict.fromkeys(rows) if below is None or row.run_id in below]


def waits_by_run(ledger: Ledger, tenant: str, run_ids: Collection[str]) -> dict[str, list[WaitInfo]]:
    """Like `waiting_for` for each of these top-level runs that waits, in one query."""
    roots = sa.select(runs.c.id).where(runs.c.tenant == tenant, runs.c.run_id.in_(run_ids), IS_WAITING).correlate(None)
    found: dict[str, list[WaitInfo]] = {}
    with ledger.connect() as connection:
        for *row, root in connection.execute(_WAITS.add_columns(steps.c.root_run_id).where(steps.c.root.in_(roots))):
            found.setdefault(root, []).append(_wait_info(*row))
    return found


def _wait_info(kind: str, name: str, until: float | None, run_id: str) -> WaitInfo:
    return WaitInfo(kind=_SHOWN_WAITS[kind], key=name or None, until=until, run_id=run_id)


def usage(ledger: Ledger, run: Run) -> dict[str, ModelUsage]:
    """The usage of the run and of all the runs below it, by model."""
    with ledger.connect() as connection:
        tree = _with_descendants(connection, run)
    return usages(ledger, tree)[run.run_id]


def usages(ledger: Ledger, tree: Mapping[str, Run]) -> dict[str, dict[str, ModelUsage]]:
    """Like `usage` for each of these runs, by run id. It takes one pass over them."""
    totals: dict[str, dict[str, ModelUsage]] = {run_id: {} for run_id in tree}
    for each in tree.values():
        for model, used in state(ledger, each).usage.items():
            above: Run | None = each
            while above:
                totals[above.run_id][model] = totals[above.run_id].get(model, ModelUsage()) + used
                above = tree.get(above.parent_run_id or "")
    return totals


def _with_descendants(connection: sa.Connection, run: Run) -> dict[str, Run]:
    found, tree = {run.run_id: run}, sa.select(*RUN_COLUMNS).filter_by(root=run.root_id).order_by(runs.c.id)
    for below in map(read_run, connection.execute(tree).all()):  # a parent's key is lower than its children's
        if below.parent_run_id in found:
            found[below.run_id] = below
    return found


def _infos(connection: sa.Connection, rows: list[Any]) -> list[RunInfo]:
    """Earlier releases stored no message for a run that was given only `messages`, so it is looked up."""
    found = {row.id: _info(connection, row) for row in rows}
    if lacking := [row.id for row in rows if row.may_have_words and found[row.id].message is None]:
        for key, words in texts.stored_words(connection, lacking).items():
            found[key].message = words
    return list(found.values())


def _info(connection: sa.Connection, row: Any) -> RunInfo:
    asked = RequestSummary.model_validate_json(row.request or "{}", context=Codec(connection, row).blobs)
    return RunInfo(
        **dict(asked),
        **{name: getattr(row, name) for name in ("run_id", "session_id", "user_id", "parent_run_id", "status")},
        agent=row.agent if row.root is None else row.agent_name or row.agent,
        created_at=int(row.created_at),
        version=row.version,
        **forks.links(connection, row.id) if row.is_linked else {},
    )


def _unknown(run_id: str) -> UnknownRun:
    return UnknownRun(f"There is no run {run_id!r}.")
