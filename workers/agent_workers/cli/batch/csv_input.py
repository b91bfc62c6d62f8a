"""Reading a batch's input from a spreadsheet: each row becomes a message by a template."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_core.support.amounts import counted
from agent_core.support.delimited import open_table
from agent_workers.cli.batch.template import Template
from agent_workers.cli.shared.output import remark

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)


class CsvInput:
    noun = "row"

    def __init__(self, path: Path, message: str) -> None:
        self._path, self._message = path, message
        self._header: list[str] = []
        self._width = 0

    @property
    def columns(self) -> list[str]:
        """The header, without the columns at its end in which `read` found neither a name nor a value."""
        return self._header[: self._width]

    def read(self) -> Iterator[tuple[int, dict[str, Any], list[Any]]]:
        """The number, fields and cells of each row. Raises ValueError to say what is wrong with the file."""
        with open_table(self._path) as table:
            template = Template(self._message, table.header)
            self._header, self._width = table.header, _filled_width(table.header)
            total_row = None
            for number, cells in table.rows:
                if len(cells) > len(table.header):
                    raise ValueError(
                        f"row {number} has {len(cells)} cells, and the header {counted(len(table.header), 'column')}. "
                        f"Put quotes around a cell that contains {table.delimiter!r}, or name the other columns"
                    )
                self._width = max(self._width, _filled_width(cells))
                message = template.fill(cells)
                yield number, {"message": message} if message else {}, cells
                total_row = number if message and _TOTAL.fullmatch(next(filter(None, cells))) else None
        if total_row:
            remark(f"The last row, {total_row}, looks like a row of totals. It is run like any other.", "yellow")


def _filled_width(cells: list[str]) -> int:
    return max(number for number, cell in enumerate(cells, 1) if cell)
