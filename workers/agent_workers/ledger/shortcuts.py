"""The common case of three transitions, each as one PostgreSQL statement instead of a transaction of several.

They decide nothing: callers work out the same rows as for the portable way, with times counted from zero, and the
statement adds the database's clock. One that finds its assumption broken changes nothing, and gives None.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import RUN_FIELDS, Run, Step, columns
from agent_workers.ledger.tables import journal, runs, steps

_NOW = "date_part('epoch', statement_timestamp())"
_TIMES = ("due", "started_at", "created_at", "updated_at", "finished_at")


def _insert(table: sa.Table, rows: str, given: str, now: str = _NOW, **overrides: str) -> str:
    """Inserts the rows of the JSON parameter `rows`, if the query `given` has a row."""
    names = [name for name in table.c.keys() if (table, name) != (runs, "id")]  # noqa: SIM118
    values = [overrides.get(name) or f"new.{name}" + (f" + {now}" if name in _TIMES else "") for name in names]
    source = f"json_populate_recordset(NULL::{table.name}, %({rows})s::json) AS new"
    return f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {', '.join(values)} FROM {source}, {given}"


_SUBMIT = f"""
    WITH run AS ({_insert(runs, "runs", "(SELECT) AS always")} RETURNING id),
    step AS ({_insert(steps, "steps", "run", run="run.id", root="run.id")})
    SELECT id, {_NOW} FROM run
"""

_CLAIM = f"""
    UPDATE aw_steps AS step
    SET status = 'running', token = %(token)s, worker = %(worker)s, resends = 0,
        attempt = step.attempt + (step.token IS DISTINCT FROM %(token)s)::int,
        started_at = CASE WHEN step.child_run_id IS NULL THEN {_NOW} ELSE step.started_at END,
        due = {_NOW} + %(lease)s
    FROM aw_runs AS run, aw_runs AS top
    WHERE step.id = %(step)s AND (step.status = 'ready' OR step.token = %(token)s)
        AND (step.lost < %(lost_under)s::int OR step.payload IS NOT NULL)
        AND run.id = step.run AND top.id = step.root
    RETURNING step.{", step.".join(Step.__slots__)}, run.{", run.".join(RUN_FIELDS)}, top.entries, top.updated_at
"""

_COMMIT = f"""
    WITH unchanged AS (
        SELECT FROM aw_runs WHERE id = %(run)s AND entries = %(entries)s - 1 AND NOT (followed IS TRUE AND %(closes)s)
        FOR UPDATE
    ), held AS (
        DELETE FROM aw_steps USING unchanged WHERE id = %(step)s AND token = %(token)s
        RETURNING date_part('epoch', clock_timestamp()) AS now  -- after any wait for the lock
    ), entry AS (
        {_insert(journal, "journal", "held", "held.now", started_at="new.started_at")}
    ), successors AS (
        {_insert(steps, "steps", "held", "held.now")}
    )
    UPDATE aw_runs AS run
    SET entries = %(entries)s, state = %(state)s, status = %(status)s, queue = %(queue)s, user_id = %(user_id)s,
        agent_id = %(agent_id)s, agent_name = %(agent_name)s, updated_at = held.now,
        closing_entry = CASE WHEN %(closes)s THEN %(entries)s END, place = CASE WHEN NOT %(closes)s THEN place END
    FROM held WHERE run.id = %(run)s
    RETURNING updated_at
"""


def submit(ledger: Ledger, run: Run, more: dict[str, Any], step: Step) -> None:
    """For a run that is alone in a new session, so that there is nothing to lock."""
    row = columns(run) | more | {"created_at": 0, "updated_at": 0}
    [(run.id, now)] = ledger.fetch(_SUBMIT, {"runs": _json(row), "steps": _json(columns(step))})
    step.run = step.root = run.id
    _date([step], now)


def claim(
    ledger: Ledger, step_id: str, token: str, worker: str, lease: float, lost_under: int
) -> tuple[Any, ...] | None:
    """The step's columns, the run's, and the top-level run's `entries` and `updated_at`."""
    values = {"step": step_id, "token": token, "worker": worker, "lease": float(lease), "lost_under": lost_under}
    rows = ledger.fetch(_CLAIM, values)
    return rows[0] if rows else None


def commit(
    ledger: Ledger, step: Step, changes: dict[str, Any], entry: dict[str, Any], successors: list[Step], closes: bool
) -> float | None:
    """For a top-level run that has had no other commit since it was read, and for whose turn no run waits."""
    values = {"run": step.run, "step": step.id, "token": step.token, "closes": closes, **changes}
    rows = ledger.fetch(_COMMIT, values | {"journal": _json(entry), "steps": _json(*map(columns, successors))})
    return _date(successors, rows[0][0]) if rows else None


def _json(*rows: dict[str, Any]) -> str:
    return to_json(rows).decode()


def _date(new: list[Step], now: float) -> float:
    for step in new:
        step.due += now
        step.started_at = None if step.started_at is None else step.started_at + now
    return now
