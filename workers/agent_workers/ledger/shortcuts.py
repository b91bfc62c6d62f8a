"""The common case of submit, claim and commit, each as one PostgreSQL statement instead of several.

A worker's statement serves many steps. It passes over a row that is locked, so that no step waits for another's run,
and two such statements can't deadlock. Whatever a shortcut has passed over is left to the portable transition.

The caller counts new times from zero, and the statement adds the database's clock.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_workers.ledger import usage_charges
from agent_workers.ledger.database import Ledger, Query
from agent_workers.ledger.json_rows import as_json, given_rows, insert_rows, locked, new_rows
from agent_workers.ledger.rows import EXPIRY, Run, Step, columns
from agent_workers.ledger.statements import CLAIMED_RUN_COLUMNS, RUNS_OF_STEP, claim_step
from agent_workers.ledger.tables import NOW, charges, constant, equals, is_time, journal, memos, runs, steps

_Value = sa.ColumnElement[Any]

RUN_CHANGES = (
    *("status", "state", "entries", "closing_entry", "place", "queue", "owner", "version"),
    *("user_id", "agent_id", "agent_name", "answer_text"),
)
"""The columns of a run that a commit may change by the shortcut."""

_STEP_TIMES = [column.name for column in steps.c if is_time(column)]


class Commit(NamedTuple):
    step: Step
    changes: dict[str, Any]
    entry: dict[str, Any]
    charge: dict[str, Any] | None
    memos: list[dict[str, Any]]
    successors: list[Step]
    closes: bool


class Keep(NamedTuple):
    call: Step
    memo: dict[str, Any]
    entry: dict[str, Any]


def submit(ledger: Ledger, run: Run, row: dict[str, Any], step: Step) -> None:
    """Inserts a run and its first step. The run must be alone in a new session, so that there is nothing to lock."""
    [(run.id, now)] = ledger.fetch(_submit(tuple(row)), {runs.name: as_json(row), steps.name: as_json(columns(step))})
    step.run = step.root = run.id
    _add_clock([step], now)


def claim(ledger: Ledger, wanted: dict[str, str], terms: dict[str, Any]) -> list[Any]:
    """Takes a step's id for each token, and the parameters of `claim_step`.

    Each row has a step's columns, followed by `CLAIMED_RUN_COLUMNS`.
    """
    given = as_json(*({"step_id": step_id, "token": token} for token, step_id in wanted.items()))
    return ledger.fetch(_claim(), {"given": given, **terms})


def commit(ledger: Ledger, commits: list[Commit]) -> list[tuple[int, float]]:
    """Commits steps of different top-level runs. Returns the key of each run that it has written, with the time.

    It assumes that a run has had no other commit since it was read and has no mail, and, if the run ends or pauses,
    that it has no timer, and that no other run waits behind it in the session queue.
    """
    given = (
        _held_as(each.step) | {"entries": each.entry["entry"] - 1, "closes": each.closes, "changes": each.changes}
        for each in commits
    )
    values = {
        "given": as_json(*given),
        journal.name: as_json(*(each.entry for each in commits)),
        steps.name: as_json(*(columns(step) for each in commits for step in each.successors)),
        memos.name: as_json(*(memo for each in commits for memo in each.memos)),
        charges.name: as_json(*(each.charge for each in commits if each.charge)),
    }
    written = ledger.fetch(_commit(tuple(commits[0].entry)), values)
    successors = {each.step.run: each.successors for each in commits}
    for key, now in written:
        _add_clock(successors[key], now)
    return written


def keep(ledger: Ledger, keeps: list[Keep]) -> list[tuple[int, int, float]]:
    """Stores a new memo and its journal entry for each of several top-level runs.

    Returns the key of each run that it has written, with the entry's number and time.
    """
    values = {
        "given": as_json(*(_held_as(each.call) for each in keeps)),
        memos.name: as_json(*(each.memo for each in keeps)),
        journal.name: as_json(*(each.entry for each in keeps)),
    }
    return ledger.fetch(_keep(tuple(keeps[0].entry)), values)


def _held_as(step: Step) -> dict[str, Any]:
    return {"run": step.run, "step_id": step.id, "token": step.token}


@cache
def _submit(run_columns: tuple[str, ...]) -> Query:
    run = insert_rows(runs, new_rows(runs, run_columns)).returning(runs.c.id).cte("run")
    step = insert_rows(steps, new_rows(steps, Step.__slots__) | {"run": run.c.id, "root": run.c.id}).cte("step")
    return sa.select(run.c.id, NOW).add_cte(step)


@cache
def _claim() -> Query:
    given = given_rows(step_id=sa.Text, token=sa.Text)
    step = locked(steps, given.c.step_id)
    free = sa.select(given.c.step_id, given.c.token).join(step, step.c.id == given.c.step_id).cte("free")
    return claim_step(free.c.step_id, free.c.token).where(*RUNS_OF_STEP).returning(steps, *CLAIMED_RUN_COLUMNS)


@cache
def _commit(entry_columns: tuple[str, ...]) -> Query:
    """Every write is joined to `held`, so nothing is written for a run unless all of its guards pass."""
    given = given_rows(
        run=sa.BigInteger, step_id=sa.Text, token=sa.Text, entries=sa.Integer, closes=sa.Boolean, changes=sa.JSON
    )
    # For an EXISTS, PostgreSQL would read all steps.
    timers = sa.select(sa.func.count()).where(steps.c.root == runs.c.id, equals(steps.c.kind, EXPIRY)).scalar_subquery()
    may_close = runs.c.followed.is_not(True) & (timers == constant(0))
    held = _held(given, runs.c.entries == given.c.entries, runs.c.mail.is_(None), ~given.c.closes | may_close)

    # `started_at` is the time of the claim, so it is absolute already.
    entry, successor = new_rows(journal, entry_columns, absolute="started_at"), new_rows(steps, Step.__slots__)
    charge, memo = new_rows(charges, usage_charges.GIVEN_COLUMNS), new_rows(memos, memos.c.keys())
    new_memos = insert_rows(memos, memo, memo["run"] == held.c.run)
    replaced = {"content": new_memos.excluded.content}
    writes = (
        steps.delete().where(steps.c.id == held.c.step_id).cte("finished"),
        insert_rows(journal, entry, entry["root"] == held.c.run).cte("entry"),
        insert_rows(steps, successor, successor["root"] == held.c.run).cte("successors"),
        usage_charges.insert_from(charge, "postgresql", charge["root"] == held.c.run).cte("charge"),
        new_memos.on_conflict_do_update(index_elements=memos.primary_key, set_=replaced).cte("memos"),
    )
    # A column that `changes` lacks keeps the value of the row.
    changed = sa.func.json_populate_record(held.c.old, held.c.changes).table_valued(*RUN_CHANGES, name="n")
    update = runs.update().where(runs.c.id == held.c.run).values({"updated_at": NOW, **changed.c})
    return update.returning(runs.c.id, NOW).add_cte(*writes)


@cache
def _keep(entry_columns: tuple[str, ...]) -> Query:
    held = _held(given_rows(run=sa.BigInteger, step_id=sa.Text, token=sa.Text))
    memo, entry = new_rows(memos, memos.c.keys()), new_rows(journal, entry_columns)
    new = insert_rows(memos, memo, memo["run"] == held.c.run).on_conflict_do_nothing()
    kept = new.returning(memos.c.run).cte("kept")
    update = runs.update().where(runs.c.id == kept.c.run).values(entries=runs.c.entries + constant(1), updated_at=NOW)
    counted = update.returning(runs.c.id, runs.c.entries).cte("counted")
    insert = insert_rows(journal, entry | {"entry": counted.c.entries}, entry["root"] == counted.c.id)
    return sa.select(counted.c.id, counted.c.entries, NOW).add_cte(insert.cte("entry"))


def _held(given: sa.TableValuedAlias, *of_run: _Value) -> sa.CTE:
    """Locks each given run and then its step. It has those whose claims hold, with the run's row as `old`."""
    run = locked(runs, given.c.run, *of_run)
    step = locked(steps, given.c.step_id, steps.c.token == given.c.token, steps.c.run == run.c.id)
    both = given.join(run, run.c.id == given.c.run).join(step, step.c.id == given.c.step_id)
    return sa.select(given, run.c.old).select_from(both).cte("held")


def _add_clock(new: list[Step], now: float) -> None:
    """Gives the steps in memory the times that the statement has stored."""
    for step in new:
        for name in _STEP_TIMES:
            if (time := getattr(step, name)) is not None:
                setattr(step, name, time + now)
