"""Reading all that the ledger has of a run and of the runs below it, in a fixed number of queries."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.errors import UnknownRun
from agent_core.values.records import Record
from agent_core.values.state import RunState
from agent_core.values.waits import Memo
from agent_workers.ledger import formats
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import RUN_COLUMNS, Run, in_tree, read_run
from agent_workers.ledger.states import StoredState
from agent_workers.ledger.tables import journal, memos, runs


class WholeEntry(NamedTuple):
    kind: str
    name: str
    status: str
    error: str | None
    undo: str | None
    records: list[Record]


@dataclass
class WholeRun:
    run: Run
    created_at: float
    state: RunState
    entries: list[WholeEntry] = field(default_factory=list)
    memos: dict[str, list[Memo]] = field(default_factory=lambda: defaultdict(list))
    """By call id."""


def read(ledger: Ledger, run: Run) -> dict[str, WholeRun]:
    """The run and those below it, by run id. Each has the journal entries that led to its state, and no later ones."""
    tree = in_tree(run.root_id)
    with ledger.connect() as connection:
        rows = connection.execute(sa.select(*RUN_COLUMNS, runs.c.created_at).where(tree).order_by(runs.c.id)).all()
    if not rows:
        raise UnknownRun(f"Run {run.run_id} has been deleted.")
    root, found = read_run(rows[0]), dict[str, WholeRun]()
    last_entries: dict[int, int] = {}
    for row in rows:  # a parent's key is lower than its children's
        if row.id == run.id or row.parent_run_id in found:
            formats.require_known(row.format)
            stored = StoredState.read(ledger, each := read_run(row))
            found[each.run_id] = WholeRun(each, row.created_at, stored.state)
            last_entries[each.id] = stored.entries or root.entries

    by_key, codec = {each.run.id: each for each in found.values()}, Codec(ledger, root)
    about = (journal.c[name] for name in WholeEntry._fields[:-1])
    entries = sa.select(journal.c.run, journal.c.entry, journal.c.records, journal.c.later_records, *about)
    with ledger.connect() as connection:
        finished: Any = connection.execute(entries.filter_by(root=root.id).order_by(journal.c.entry)).all()
        kept = connection.execute(sa.select(memos.c.run, memos.c.content).join(runs).where(tree)).all()
    for key, entry, oldest, later, *columns in finished:
        if entry <= last_entries.get(key, 0):
            by_key[key].entries.append(WholeEntry._make([*columns, codec.records(oldest, later)]))
    for key, content in kept:
        if key in by_key:
            memo = Memo.model_validate_json(content)
            by_key[key].memos[memo.call_id].append(memo)
    return found
