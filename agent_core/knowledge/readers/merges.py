"""Gives the text of a merged cell to each row and column that it covers."""

from __future__ import annotations

from agent_core.knowledge.parts import Table, within
from agent_core.knowledge.readers.reading import Allowance

CELL = 20
"""What a cell counts for besides its text, so that a flood of tiny cells also meets the limit."""


def fill_merges(table: Table, allowance: Allowance) -> Table:
    """Only rows and columns that have text of their own are filled, since a merge may cover a whole sheet."""
    numbers = list(table.rows)
    columns = sorted({column for cells in table.rows.values() for column in cells})
    banners = {number for number, cells in table.rows.items() if len(cells) == 1}
    for merge in table.merges:
        if text := table.rows.get(merge.rows.start, {}).get(merge.columns.start):
            covered = [merge.columns.start] if merge.rows.start in banners else within(columns, merge.columns)
            for number in within(numbers, merge.rows):
                allowance.add(len(covered) * (len(text) + CELL))
                table.rows[number] |= dict.fromkeys(covered, text)
    return table
