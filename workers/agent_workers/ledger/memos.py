"""The stored results of tools' steps and waits. They belong to their run, and go when it is deleted."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import sqlalchemy as sa

from agent_core.support.engine import upsert
from agent_core.support.ids import derived_id
from agent_core.values.waits import Memo
from agent_workers.ledger import formats, shortcuts
from agent_workers.ledger.claims import Claim, keep_from_first_release
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import new_step
from agent_workers.ledger.rows import LONGEST_ERROR, Outbox, Run, Step, StepStatus
from agent_workers.ledger.statements import journal_row
from agent_workers.ledger.tables import memos, runs, steps
from agent_workers.ledger.tree import Tree, entry_of

STEP = "step"
"""The kind of the journal entry that shows a tool's step."""

_call_key = lru_cache(1024)(derived_id)

_OF_CALL = sa.select(memos.c.content).filter_by(run=sa.bindparam("run"), call=sa.bindparam("call"))
_NAMED = _OF_CALL.filter_by(name=sa.bindparam("name"))


def of_call(ledger: Ledger, run: Run, call_id: str) -> dict[str, Memo]:
    if run.format != formats.extended(run.format):  # storing a memo extends the format, so most calls need no query
        return {}
    rows = ledger.fetch(_OF_CALL, {"run": run.id, "call": _call_key(call_id)})
    return {memo.name: memo for memo in (Memo.model_validate_json(content) for (content,) in rows)}


def read(connection: sa.Connection, run: Run, call_id: str, name: str) -> Memo | None:
    content = connection.scalar(_NAMED, {"run": run.id, "call": _call_key(call_id), "name": name})
    return None if content is None else Memo.model_validate_json(content)


def find(connection: sa.Connection, tenant: str, session_id: str, call_id: str, name: str) -> tuple[str, Memo] | None:
    """A memo of any of the session's runs, with that run's id."""
    query = sa.select(runs.c.run_id, memos.c.content).filter_by(tenant=tenant, session_id=session_id).join(memos)
    row = connection.execute(query.where(memos.c.call == _call_key(call_id), memos.c.name == name)).first()
    return (row.run_id, Memo.model_validate_json(row.content)) if row else None


def write(connection: sa.Connection, run: Run, new: Iterable[Memo], forgotten: Iterable[Memo] = ()) -> None:
    for memo in forgotten:
        connection.execute(memos.delete().filter_by(**_key(run, memo)))
    rows = [row_of(run, memo) for memo in new]
    if rows:  # with RETURNING, SQLAlchemy sends many rows in each statement
        connection.execute(_upsert(connection.dialect.name), rows)


class ToolStep(NamedTuple):
    """A step that a tool has just finished, under the claim of its call."""

    claim: Claim
    memo: Memo
    title: str
    seconds: float

    def for_journal(self, now: float) -> tuple[Step, StepStatus, str | None]:
        call, error = self.claim.step, self.memo.error
        about = {"name": self.title, "worker": call.worker, "attempt": 1, "started_at": now - self.seconds}
        step = new_step(self.claim.run, call.root_run_id, STEP, now, **about)
        return (step, StepStatus.failed, error[:LONGEST_ERROR]) if error else (step, StepStatus.completed, None)


def keep_step(ledger: Ledger, done: ToolStep) -> Outbox | None:
    """Stores the result of a tool's step. None if the call's claim no longer holds.

    A crash before this repeats the step. Calling it again after a lost reply changes nothing.
    """
    call, memo, outbox = done.claim.step, done.memo, Outbox()
    held = sa.select(steps.c.id).filter_by(id=call.id, token=call.token).with_for_update()
    with ledger.commit_lock(call.root), ledger.transaction() as connection:
        if (tree := Tree.lock(connection, call.root, outbox)) is None or connection.scalar(held) is None:
            return None
        if read(connection, run := tree.run(call.run), memo.call_id, memo.name) is None:
            keep_from_first_release(tree, run)
            write(connection, run, [memo])
            step, status, error = done.for_journal(tree.now)
            tree.write_entry(run, step, status, error=error)
            tree.update(tree.root, entries=tree.root.entries)
    if outbox.entries and run is tree.root:
        _catch_up(done.claim, run.entries, tree.now, run.format)
    return outbox


def keep_by_shortcut(ledger: Ledger, done: list[ToolStep]) -> list[Outbox | None]:
    """Stores the steps of top-level runs in one statement, and leaves the others to `keep_step`."""
    planned: dict[int, tuple[ToolStep, shortcuts.Keep]] = {}
    for each in done if ledger.is_postgresql else ():
        run = each.claim.run
        if run.root is None and run.format == formats.extended(run.format) and run.id not in planned:
            step, status, error = each.for_journal(now=0)
            entry = journal_row(step, 0, status, 0, error=error)
            planned[run.id] = each, shortcuts.Keep(each.claim.step, row_of(run, each.memo), entry)

    outboxes = {}
    for key, number, now in shortcuts.keep(ledger, [rows for _, rows in planned.values()]) if planned else ():
        each, rows = planned[key]
        run = each.claim.run
        _catch_up(each.claim, number, now, run.format)
        outboxes[id(each)] = Outbox(entries=[(run, entry_of(run, rows.entry | {"entry": number}))])
    return [outboxes.get(id(each)) for each in done]


def _catch_up(claim: Claim, entry: int, now: float, format: int) -> None:
    """If nothing but the call's own steps has changed the run, its later writes can still take the shortcuts."""
    if entry == claim.entries + 1:
        claim.entries, claim.updated_at, claim.run.entries, claim.run.format = entry, now, entry, format


@cache
def _upsert(dialect: str) -> sa.Insert:
    insert = upsert(dialect, memos)
    replace = insert.on_conflict_do_update(index_elements=memos.primary_key, set_={"content": insert.excluded.content})
    return replace.returning(memos.c.run)


def row_of(run: Run, memo: Memo) -> dict[str, object]:
    return _key(run, memo) | {"content": memo.model_dump_json()}


def _key(run: Run, memo: Memo) -> dict[str, object]:
    return {"run": run.id, "call": _call_key(memo.call_id), "name": memo.name}
