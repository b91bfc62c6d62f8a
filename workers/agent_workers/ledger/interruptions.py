"""What is known of the attempts that were cut off: the text that they had streamed, and how their tools went on.

These rows are only shown. The machine never reads them, so a late result still advances nothing.
"""

from __future__ import annotations

from functools import cache
from typing import Literal, NamedTuple

import sqlalchemy as sa

from agent_core.support.engine import upsert
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox, Step, in_tree
from agent_workers.ledger.tables import NOW, interruptions, runs, workers
from agent_workers.ledger.tree import Tree

LateEnding = Literal["returned", "raised", "stopped"]
"""How a tool ended. A stopped one was cancelled, or unwound at a step or a wait."""

_STREAMED = ("text", "reasoning")
_OF_TOOL = ("process", "ending", "result", "ended_at")


class Interruption(NamedTuple):
    """A row of `interruptions`, without its key."""

    text: str | None = None
    reasoning: str | None = None
    process: str | None = None
    ending: LateEnding | None = None
    result: str | None = None
    ended_at: float | None = None
    process_is_alive: bool = False


def note(ledger: Ledger, step: Step, known: Interruption) -> None:
    """Adds to what is known of the step's attempt. Notes may come in any order, and none outlasts an erased run."""
    row = {name: getattr(known, name) for name in (*_STREAMED, *_OF_TOOL)}
    row |= {"run": step.run, "effect": step.effect, "attempt": step.number}
    with ledger.commit_lock(step.root), ledger.transaction() as connection:
        if tree := Tree.lock(connection, step.root, Outbox()):
            connection.execute(_merge(connection.dialect.name), row | {"ended_at": tree.now if known.ending else None})


def read(connection: sa.Connection, root: int) -> dict[tuple[int, int | None], Interruption]:
    """Of each step in a tree, the latest attempt that was cut off, by the run's key and the effect's id."""
    is_alive = sa.exists().where(workers.c.id == interruptions.c.process, workers.c.lease_ends > NOW)
    query = sa.select(*interruptions.c["run", "effect", *_STREAMED, *_OF_TOOL], is_alive).join(runs)
    rows = connection.execute(query.where(in_tree(root)).order_by("attempt"))
    return {(run, effect): Interruption(*known) for run, effect, *known in rows}


@cache
def _merge(dialect: str) -> sa.Insert:
    insert = upsert(dialect, interruptions)
    new, old = insert.excluded, interruptions.c
    merged: dict[str, sa.ColumnElement[str]] = {name: sa.func.coalesce(new[name], old[name]) for name in _OF_TOOL}
    for name in _STREAMED:  # the worker has the whole text, and Redis may have had less of it
        is_shorter = sa.func.length(new[name]) < sa.func.length(old[name])
        merged[name] = sa.case((is_shorter, old[name]), else_=sa.func.coalesce(new[name], old[name]))
    return insert.on_conflict_do_update(index_elements=interruptions.primary_key, set_=merged)
