"""Tells a table's header from the titles above it and the rows below it."""

from __future__ import annotations

from itertools import islice, takewhile
from statistics import median_high
from typing import NamedTuple

from agent_core.knowledge.parts import Cells, Merge, Table, within

SAMPLE = 30
"""How many rows are looked at to find the header."""
MOST_LEVELS = 4
"""The most rows of a header."""


class Layout(NamedTuple):
    titles: list[int]
    header: list[int]
    body: list[int]


def layout_of(table: Table) -> Layout:
    numbers = list(table.rows)
    top = dict(islice(table.rows.items(), SAMPLE))
    # Authors also mark a row of totals, or every row, as a header.
    marked = set() if table.header_rows >= top.keys() else table.header_rows & set(numbers[:-1][:MOST_LEVELS])
    start = numbers.index(min((number for number in marked if len(top[number]) > 1), default=_first_full_row(top)))
    merges = [merge for merge in table.merges if merge.rows.start in top]
    lower = takewhile(
        lambda at: numbers[at] in marked or _subdivides(top, numbers[at - 1], numbers[at], merges),
        range(start + 1, min(start + MOST_LEVELS, len(top))),
    )
    end = start + 1 + len(list(lower))
    return Layout(numbers[:start], numbers[start:end], numbers[end:])


def _first_full_row(rows: dict[int, Cells]) -> int:
    """The first row that is about as wide as most. Titles and notes such as "Printed: | 4 May" are narrower.

    If this passes over the real header, that counts as a title, which each passage also has.
    """
    wide = {number: cells for number, cells in rows.items() if len(cells) > 1}
    if not wide:
        return next(iter(rows))
    count, reach = median_high(map(len, wide.values())), median_high(map(max, wide.values()))

    def is_full(cells: Cells) -> bool:
        # A header may leave some columns unnamed, even the last.
        return len(cells) >= count * 3 / 4 or (len(cells) > count / 2 and max(cells) >= reach)

    return next(number for number, cells in wide.items() if is_full(cells))


def _subdivides(rows: dict[int, Cells], upper: int, lower: int, merges: list[Merge]) -> bool:
    """Whether the lower row has several cells below one merged cell, as "Q1" and "Q2" below "2024"."""
    spans = (merge.columns for merge in merges if merge.rows[-1] == upper)
    columns = sorted(rows[lower])
    return any(len({rows[lower][column] for column in within(columns, span)}) > 1 for span in spans)


def column_names(table: Table, header: list[int]) -> Cells:
    columns = sorted({column for cells in table.rows.values() for column in cells})
    levels = [table.rows[number] for number in header]
    return {column: " / ".join(dict.fromkeys(row[column] for row in levels if column in row)) for column in columns}
