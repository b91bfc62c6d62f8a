"""Who answered each paused call, and how.

An answer reaches the transcript only once a worker has applied it, and a member's only in the member's. This note is
written with the answer itself, so that whoever else is looking at the pause can be told at once. Clients of 0.1.0
write none.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import sqlalchemy as sa

from agent_core.run.pauses import EXPIRED, OVERTAKEN
from agent_core.support.ids import short_hash
from agent_core.values.executions import ToolExecution
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import LONGEST_ERROR
from agent_workers.ledger.tables import answers
from agent_workers.ledger.tree import Tree

How = Literal["approved", "edited", "rejected", "input", "result", "failure", "expired", "overtaken"]

_CONFIRMED = {"approved": True, "edited": True, "rejected": False, "expired": False, "overtaken": False}


class Answered(NamedTuple):
    how: How
    given_by: str | None
    note: str | None
    given_at: float


def note(tree: Tree, waiting: Sequence[ToolExecution], given: Sequence[ToolExecution]) -> None:
    """A call that pauses again keeps only its latest answer."""
    asked = {tool.tool_call_id: tool for tool in waiting}
    rows = []
    for tool in given:
        words = tool.confirmation_note and tool.confirmation_note[:LONGEST_ERROR]
        answered = Answered(_how(asked[tool.tool_call_id], tool), tool.confirmed_by, words, tree.now)
        rows.append({"run": tree.root.id, "call": short_hash(tool.tool_call_id), **answered._asdict()})
    if rows:
        again = answers.c.call.in_([row["call"] for row in rows])
        tree.connection.execute(answers.delete().filter_by(run=tree.root.id).where(again))
        tree.connection.execute(answers.insert(), rows)


def was_confirmed(tree: Tree, call_id: str) -> bool | None:
    """None unless the call has been approved or declined."""
    how = tree.connection.scalar(sa.select(answers.c.how).filter_by(run=tree.root.id, call=short_hash(call_id)))
    return _CONFIRMED.get(how or "")


def find(ledger: Ledger, runs: Collection[int], calls: Collection[str]) -> dict[tuple[int, str], Answered]:
    """The answers by their run's key and their call's `short_hash`."""
    query = sa.select(answers.c.run, answers.c.call, *(answers.c[name] for name in Answered._fields))
    with ledger.connect() as connection:
        found = connection.execute(query.where(answers.c.run.in_(runs), answers.c.call.in_(calls)))
        return {(run, call): Answered(*rest) for run, call, *rest in found}


def _how(asked: ToolExecution, given: ToolExecution) -> How:
    if given.tool_call_error and given.result in (EXPIRED, OVERTAKEN):
        return "expired" if given.result == EXPIRED else "overtaken"
    if asked.external_execution_required:
        return "failure" if given.tool_call_error else "result"
    if asked.requires_user_input:
        return "input"
    if given.confirmed is not True:
        return "rejected"
    return "approved" if given.tool_args in (None, asked.tool_args) else "edited"
