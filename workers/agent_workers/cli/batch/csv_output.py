"""A batch's results as a spreadsheet: the input's columns, `status`, the answer's columns, then the rest of `_OURS`.

The file is read back to resume, perhaps after a spreadsheet has sorted it and saved `007` as `7`. So a row is known by
its key alone, and the input's columns are always written afresh from the input.
"""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_core import RunStatus
from agent_core.support.amounts import counted
from agent_core.support.delimited import CutShort, Row, open_table, trimmed
from agent_core.values.response import CUT_SHORT
from agent_workers.cli.batch.lines import SKIPPED, WHY_SKIPPED, Line, Result
from agent_workers.cli.batch.template import comparable
from agent_workers.cli.shared.csv_rows import cell_text, csv_row

MAX_ANSWER_COLUMNS = 200

_OURS = ("status", "tokens", "cost", "error", "run_id", "batch_key")
_OUR_NAME = re.compile(f"(?:run_)*({'|'.join(_OURS)})")
"""One of our columns, which gets `run_` before its name while the input has a column of that name."""
_KEY = re.compile(r"\[(.+)\]")
"""The brackets keep a spreadsheet from reading a key as a number, and show that a crash didn't cut the row short."""
_EXCEL_CELL_CHARACTERS = 32_767
_REASONS = {RunStatus.cancelled: "The run was cancelled.", SKIPPED: WHY_SKIPPED}


class CsvOutput:
    cut_short_mark = "the note in the error column"

    def __init__(self, columns: list[str], delimiter: str) -> None:
        self._columns, self._delimiter = columns, delimiter
        self._taken = {comparable(name) for name in columns}
        self._answer = self._our_name("answer")
        """The column of an answer that has no fields."""
        self._answer_columns: dict[str, None] = {}
        """An ordered set. A client doesn't know an agent's fields, so columns are added as answers bring them."""
        self._too_long: set[int] = set()

    def read(self, path: Path) -> Iterator[tuple[str, Result]]:
        with open_table(path) as table:
            places = self._find_ours(table.header)
            with suppress(CutShort):  # a crash cut the last row short, but its run is still in the ledger
                for row in table.rows:
                    key = _KEY.fullmatch(row.cells[places["batch_key"]])
                    if len(row.cells) > len(table.header):
                        raise ValueError(f"its row {row.number} has more cells than its header")
                    if key and row.cells[places["status"]] == RunStatus.completed:
                        yield key[1], _result_in(row, table.header, places)

    def make_room(self, result: Result) -> bool:
        before = len(self._answer_columns)
        self._answer_columns |= dict.fromkeys(self._answer_cells(result))
        return len(self._answer_columns) > before

    def header(self) -> bytes:
        """It starts with a byte order mark, without which Excel garbles all but ASCII."""
        status, *rest = map(self._our_name, _OURS)
        return codecs.BOM_UTF8 + self._row([*self._columns, status, *self._shown_answer_columns(), *rest])

    def encode(self, line: Line, result: Result) -> bytes:
        answer = self._answer_cells(result)
        values = [
            *line.cells[: len(self._columns)],
            result["status"],
            *map(answer.get, self._shown_answer_columns()),
            *(result["tokens"], result["cost"], _reason(result), result["run_id"], f"[{line.key}]"),
        ]
        row = self._row(values)
        if len(row) > _EXCEL_CELL_CHARACTERS and any(len(cell_text(each)) > _EXCEL_CELL_CHARACTERS for each in values):
            self._too_long.add(line.number)
        return row

    def warnings(self) -> list[str]:
        limit = f"Excel can't hold a cell of over {_EXCEL_CELL_CHARACTERS:,} characters"
        return [f"{limit}, and the output has one in {counted(len(self._too_long), 'row')}."] if self._too_long else []

    def _row(self, values: list[Any]) -> bytes:
        cells = (trimmed(each) if isinstance(each, str) else each for each in values)  # as they will be read back
        return f"{csv_row(cells, self._delimiter)}\r\n".encode()

    def _shown_answer_columns(self) -> list[str]:
        return list(self._answer_columns) or [self._answer]

    def _our_name(self, name: str) -> str:
        return self._our_name(f"run_{name}") if name in self._taken else name

    def _answer_cells(self, result: Result) -> dict[str, Any]:
        """The answer by column. An answer whose fields would make too many columns stays whole, in one."""
        if result["status"] != RunStatus.completed:
            return {}
        content, cells = result["content"], dict[str, Any]()
        for field, value in content.items() if isinstance(content, dict) else ():
            name = self._answer if field == "answer" else cell_text(field).strip()
            while not name or name in cells or comparable(name) in self._taken or _OUR_NAME.fullmatch(comparable(name)):
                name = f"answer_{name}"
            cells[name] = value
        fits = len((self._answer_columns | cells).keys() - {self._answer}) <= MAX_ANSWER_COLUMNS
        return cells if cells and fits else {self._answer: content}

    def _find_ours(self, header: list[str]) -> dict[str, int]:
        """The place of each of our columns. Raises ValueError if writing the file again would lose a column."""
        # Ours follow the input's, so the last column of each name is ours.
        places = {found[1]: place for place, name in enumerate(header) if (found := _OUR_NAME.fullmatch(name))}
        if missing := [name for name in _OURS if name not in places]:
            raise ValueError(f"it has no column {missing[-1]!r}, as a batch's results do")
        if places["tokens"] <= places["status"] + 1:
            raise ValueError("it has no answers between its columns 'status' and 'tokens'")
        written = {*places.values(), *range(places["status"], places["tokens"])}
        others = Counter(_bare(name) for place, name in enumerate(header) if place not in written and name)
        if unknown := others - Counter(_bare(cell_text(name)) for name in self._columns):
            raise ValueError(f"its column {next(iter(unknown))!r} isn't in the input, and would be lost")
        return places


def _bare(name: str) -> str:
    """A name without the apostrophe that guards it, which a spreadsheet may or may not save."""
    return comparable(name).removeprefix("'")


def _reason(result: Result) -> str:
    if "error" in result:
        return str(result["error"]["message"])
    if "paused_for" in result:
        return f"Paused: {'; '.join(result['paused_for'])}."
    return CUT_SHORT if result["finish_reason"] == "length" else _REASONS.get(result["status"], "")


def _result_in(row: Row, header: list[str], places: dict[str, int]) -> Result:
    ours = {name: row.cells[place] for name, place in places.items()}
    try:
        tokens, cost = int(ours["tokens"] or 0), float(ours["cost"].replace(",", ".")) if ours["cost"] else None
    except ValueError:
        raise ValueError(f"the tokens or the cost in its row {row.number} isn't a plain number") from None
    return {
        "status": ours["status"],
        "content": {header[place]: row.cells[place] for place in range(places["status"] + 1, places["tokens"])},
        "finish_reason": "length" if ours["error"] == CUT_SHORT else None,
        "tokens": tokens,
        "cost": cost,
        "run_id": ours["run_id"],
    }
