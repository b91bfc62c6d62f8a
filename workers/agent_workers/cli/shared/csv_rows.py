"""Writing CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from decimal import Decimal

from agent_core.support.terminal import printable

# Spreadsheets may skip white space and invisible characters before a formula, and take full-width signs for ours.
_FORMULA = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)*([eE][+-]?[0-9]+)?")
# The csv module would quote only the file's own delimiter. A spreadsheet may also split a bare cell at the other two.
_NEEDS_QUOTES = re.compile('[,;\t\n"]')


def csv_row(values: Iterable[object], delimiter: str = ",") -> str:
    """One row without its line end. Numbers get a decimal comma if the delimiter is a semicolon, as in Excel."""
    cells = (cell_text(value, "," if delimiter == ";" else ".") for value in values)
    return delimiter.join('"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells)


def cell_text(value: object, decimal_mark: str = ".") -> str:
    """Any JSON value as a cell. A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    match value:
        case None:
            return ""
        case str():
            text = printable(value)
        case float():
            text = f"{Decimal(str(value)):f}".replace(".", decimal_mark)  # never with an exponent
        case _:
            text = printable(json.dumps(value, ensure_ascii=False))
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text
