"""What submit, claim and commit write, and on what conditions.

Each of the three has a portable form, which runs these statements one by one, and a PostgreSQL shortcut, which joins
them into one (`shortcuts.py`). A column or condition that is added here reaches both.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from agent_workers.ledger.rows import RUN_COLUMNS, SIGNAL, SLEEP, Run, Step, StepStatus, columns
from agent_workers.ledger.tables import NOW, constant, equals, runs, steps

_Value = sa.ColumnElement[Any]

_HAS_WAITED = steps.c.child_run_id.is_not(None) | equals(steps.c.kind, SLEEP) | equals(steps.c.kind, SIGNAL)


def claim_step(step_id: _Value, token: _Value) -> sa.Update:
    """Claims a ready step.

    It also matches one that has our token already, so a claim can be repeated if its reply is lost.
    """
    is_ours = steps.c.token == token
    return (
        steps.update()
        .where(steps.c.id == step_id, equals(steps.c.status, StepStatus.ready) | is_ours)
        .where((steps.c.lost < sa.bindparam("lost_under")) | steps.c.payload.is_not(None))
        .values(
            status=constant(StepStatus.running),
            attempt=steps.c.attempt + sa.case((is_ours, constant(0)), else_=constant(1)),
            token=token,
            worker=sa.bindparam("lease_owner"),
            started_at=sa.case((_HAS_WAITED, steps.c.started_at), else_=NOW),
            due=NOW + sa.bindparam("lease", type_=sa.Double),
            resends=constant(0),
        )
    )


_root = runs.alias("root_run")
CLAIMED_RUN_COLUMNS = (*RUN_COLUMNS, _root.c.entries, _root.c.updated_at)
"""What a claim reads besides the step: its run, and two columns of the top-level run."""
RUNS_OF_STEP = (runs.c.id == steps.c.run, _root.c.id == steps.c.root)

FINISH_STEP = steps.delete().where(steps.c.id == sa.bindparam("step_id"), steps.c.token == sa.bindparam("our_token"))
"""The guard of every commit. Any other transition clears the token or removes the step, so this then matches no row."""

UPDATE_RUN = runs.update().where(runs.c.id == sa.bindparam("run_key"))

_NO_CONTENT = dict.fromkeys(("error", "records", "later_records", "events", "all_events", "implied_at", "undo"))


def run_row(run: Run, now: float, **more: Any) -> dict[str, Any]:
    """The row of a new run, without its key."""
    row = columns(run) | {"created_at": now, "updated_at": now} | more
    del row["id"]
    return row


def journal_row(step: Step, entry: int, status: StepStatus, now: float, **content: Any) -> dict[str, Any]:
    kept = ("root", "run", "effect", "kind", "name", "worker", "started_at", "child_run_id")
    row = {"entry": entry, "attempt": step.number, "status": status.value, "finished_at": now}
    return {name: getattr(step, name) for name in kept} | row | _NO_CONTENT | content
