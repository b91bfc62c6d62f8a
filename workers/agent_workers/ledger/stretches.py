"""Reading a run's records from a stretch of the journal."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.values.records import Record
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import AnySelect, Ledger
from agent_workers.ledger.json_rows import as_json, given_rows
from agent_workers.ledger.rows import BEFORE_FIRST_ENTRY, EntryId, Run
from agent_workers.ledger.tables import HAS_RECORDS, journal

_Value = sa.ColumnElement[Any]
Found = tuple[list[Record], EntryId]
"""Records, and the id of the stretch's last entry."""


class Stretch(NamedTuple):
    run: Run
    after: EntryId
    until: int

    @property
    def bounds(self) -> dict[str, Any]:
        first = self.after.entry or self.run.first_entry or 0
        return {"root": self.run.root_id, "run": self.run.id, "first": first, "last": self.until}


def read(ledger: Ledger, stretch: Stretch) -> Found | None:
    """None if the journal no longer has one of the stretch's two ends, as after a failover."""
    return _found(ledger, stretch, ledger.fetch(_of_one(), stretch.bounds))


def read_many(ledger: Ledger, stretches: list[Stretch]) -> list[Found | None]:
    """Like `read`, in one statement. It needs PostgreSQL."""
    rows: list[list[Any]] = [[] for _ in stretches]
    given = as_json(*(stretch.bounds | {"number": number} for number, stretch in enumerate(stretches)))
    for number, *row in ledger.fetch(_of_many(), {"given": given}):
        rows[number].append(row)
    return [_found(ledger, stretch, sorted(own)) for stretch, own in zip(stretches, rows, strict=True)]


def records_until(ledger: Ledger, run: Run, until: int) -> list[Record]:
    return _records_in(ledger, run, ledger.fetch(_of_one(), Stretch(run, BEFORE_FIRST_ENTRY, until).bounds))


def _found(ledger: Ledger, stretch: Stretch, rows: list[Any]) -> Found | None:
    entry_ids = [BEFORE_FIRST_ENTRY, *(EntryId(entry, time) for entry, time, *_ in rows)]
    if stretch.after not in entry_ids[:2] or entry_ids[-1].entry != stretch.until:
        return None
    return _records_in(ledger, stretch.run, rows), entry_ids[-1]


def _records_in(ledger: Ledger, run: Run, rows: list[Any]) -> list[Record]:
    codec = Codec(ledger, run)
    return [record for *_, oldest, later in rows for record in codec.records(oldest, later)]


@cache
def _of_one() -> AnySelect:
    first, last = sa.bindparam("first", type_=sa.Integer), sa.bindparam("last", type_=sa.Integer)
    return _select(sa.bindparam("root"), sa.bindparam("run"), first, last)


@cache
def _of_many() -> AnySelect:
    given = given_rows(number=sa.Integer, root=sa.BigInteger, run=sa.BigInteger, first=sa.Integer, last=sa.Integer)
    rows = _select(given.c.root, given.c.run, given.c.first, given.c.last).correlate(given).lateral()
    return sa.select(given.c.number, rows).select_from(given.join(rows, sa.true()))


def _select(root: _Value, run: _Value, first: _Value, last: _Value) -> AnySelect:
    """The entries that have records of the run, and the two ends."""
    wanted = (journal.c.run == run) & (journal.c.entry > first) & HAS_RECORDS
    texts = (sa.case((wanted, text)) for text in (journal.c.records, journal.c.later_records))
    return (
        sa.select(journal.c.entry, journal.c.finished_at, *texts)
        .where(journal.c.root == root, journal.c.entry.between(first, last))
        .where(wanted | (journal.c.entry == first) | (journal.c.entry == last))
        .order_by(journal.c.entry)
    )
