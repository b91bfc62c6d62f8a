"""Reads the sheets of a workbook as tables."""

from __future__ import annotations

import datetime as dt
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from agent_core.knowledge.parts import Cells, Merge, Part, Table
from agent_core.knowledge.readers.merges import CELL, fill_merges
from agent_core.knowledge.readers.number_formats import formatted
from agent_core.knowledge.readers.office import unzipped
from agent_core.knowledge.readers.reading import Reading

_NUMBER = re.compile(r"\W*\d[\d\W]*")


def read(file: Reading) -> Iterator[Part]:
    book = openpyxl.load_workbook(unzipped(file), read_only=True, data_only=True, keep_links=False)
    hidden = [sheet.title for sheet in book.worksheets if sheet.sheet_state != "visible"]
    uncomputed: list[str] = []
    for sheet in book.worksheets:
        if sheet.title not in hidden:
            yield from _stacked(*_grid(sheet, file, uncomputed))
    file.lacks("these hidden sheets aren't read", hidden)
    file.lacks("these cells show their formula, since no result was saved", uncomputed)


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """Gives only the cells that the file has, and its merges.

    Of openpyxl's public ways to read, one makes a cell for every place in a merge, and the other has no merges and
    pads each row to the sheet's width. Either can take gigabytes for a tiny file.
    """

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        # A formula of the type "str" that has no value was computed, and gave the empty text.
        if cell["value"] is None and element.get("t") != "str" and element.find(FORMULA_TAG) is not None:
            formula = self.parse_formula(element)
            cell |= {"value": getattr(formula, "text", formula), "data_type": "f"}
        return cell

    def parse_extensions(self, element: Any) -> None:
        """openpyxl would warn that it can't save them."""


def _grid(sheet: Any, file: Reading, uncomputed: list[str]) -> tuple[Table, set[int], set[int]]:
    """The whole sheet as one table, its bold rows, and its rows that have a number."""
    book, whole = sheet.parent, Table(title=sheet.title, place={"sheet": sheet.title})
    bold, numeric = set(), set()
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        for number, row in parser.parse():
            cells = [ReadOnlyCell(sheet, **cell) for cell in row if cell["value"] is not None]
            texts = [(cell.column, _shown(cell)) for cell in cells]
            file.text.add(CELL * len(row) + sum(len(text) for _, text in texts))
            whole.add_row(number, texts)
            uncomputed += [f"{sheet.title}!{cell.coordinate}" for cell in cells if cell.data_type == "f"]
            if all(cell.has_style and cell.font.b for cell in cells):
                bold.add(number)
            if any(_NUMBER.fullmatch(str(cell.value)) for cell in cells):
                numeric.add(number)
    whole.rows = dict(sorted(whole.rows.items()))
    for each in parser.merged_cells.mergeCell if parser.merged_cells else ():
        whole.merges.append(Merge(range(each.min_row, each.max_row + 1), range(each.min_col, each.max_col + 1)))
    return fill_merges(whole, file.text), bold, numeric


def _stacked(whole: Table, bold: set[int], numeric: set[int]) -> list[Table]:
    """The tables that stand one below the other in a sheet."""
    starts = list(_table_starts(whole.rows, bold, numeric))
    tables = [replace(whole, rows={}, merges=[]) for _ in range(len(starts) + 1)]
    for number, cells in whole.rows.items():
        tables[bisect(starts, number)].rows[number] = cells
    for merge in whole.merges:
        tables[bisect(starts, merge.rows.start)].merges.append(merge)
    return tables


def _table_starts(rows: dict[int, Cells], bold: set[int], numeric: set[int]) -> Iterator[int]:
    """The rows at which another table begins: after a blank row come any titles, and then a new header.

    A header has no numbers. It is bold, or else the rows before and after it have numbers.
    """
    wide = [number for number, cells in rows.items() if len(cells) > 1]
    for (before, number), after in zip(pairwise(wide), wide[2:], strict=False):
        if number not in numeric and (number in bold or {before, after} <= numeric) and before != wide[0]:
            start = number
            while start - 1 in rows and start - 1 != before:
                start -= 1
            if start - 1 != before:
                yield start


def _shown(cell: Any) -> str:
    match value := cell.value:
        case bool():
            return str(value).upper()
        case int() | float():
            return formatted(value, cell.number_format if cell.has_style else "")
        case dt.datetime():
            return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
        case dt.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case _:
            return str(unescape(str(value)))
