"""Reads a table of delimited text, such as CSV, as spreadsheets save it. Every cell stays text."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

MAX_CELL_CHARACTERS = 10_000_000

_DELIMITERS = "\t;,"  # the first wins a tie, since it is the least likely to be part of a column's name
_ONE_COLUMN = "\ud800"  # no decoded text has a lone surrogate, so this delimiter never splits a row
_SAMPLE_LINES = 100
_EXCEL_HINT = re.compile(r'"?sep=([^\w\s"]|\t)"?[,;\s]*', re.IGNORECASE)
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNDECODED = re.compile("[\udc80-\udcff]")
_SAVE_AGAIN = 'Save it as "CSV UTF-8"'
_UNKNOWN_ENCODING = f"it is neither UTF-8 nor UTF-16. {_SAVE_AGAIN}"


class BadTable(ValueError):
    """The message is a clause about the file, such as "it has no rows"."""


class CutShort(BadTable):
    """The file ends inside a row's quotes or inside a character, as it may after a crash while it was written."""


class Row(NamedTuple):
    number: int
    """As a spreadsheet numbers it: the header and blank rows count, and a line break inside a cell doesn't."""
    cells: list[str]
    """At least one for each column. There are more only if the row has values beyond the header's last column."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    """The first row that isn't blank. Its names may be empty or repeated."""
    rows: Iterator[Row]
    """The other rows that aren't blank, read one at a time."""
    delimiter: str
    header_number: int


@contextmanager
def open_table(source: Path | bytes, most_titles: int = 0) -> Iterator[Table]:
    """Opens UTF-8 or UTF-16 text with commas, semicolons or tabs. Cells are `trimmed`.

    `most_titles` is for a caller that finds the real header itself: so many rows above it may have no delimiter.
    Raises BadTable, here or while the rows are read.
    """
    # The csv module has one limit for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with source.open("rb") if isinstance(source, Path) else io.BufferedReader(io.BytesIO(source)) as raw:
        start = raw.peek(4)[:4]
        if start in _WORKBOOK_STARTS:
            raise BadTable(f"it is a workbook or an archive, not text. {_SAVE_AGAIN}")
        text = io.TextIOWrapper(raw, json.detect_encoding(start), errors="surrogateescape", newline="")
        try:
            sample = list(islice(text, _SAMPLE_LINES))
        except UnicodeError:
            raise BadTable(_UNKNOWN_ENCODING) from None
        lines = _checked(chain(sample, text))
        if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
            delimiter, lines = hint[1], islice(lines, 1, None)
        else:
            delimiter = max([_ONE_COLUMN, *_DELIMITERS], key=lambda each: _fit(sample, each, most_titles))
        rows = _rows(lines, delimiter)
        if not (first := next(rows, None)):
            raise BadTable("it is empty")
        delimiter = "," if delimiter == _ONE_COLUMN else delimiter
        yield Table(first.cells, _padded(rows, len(first.cells)), delimiter, first.number)


def trimmed(cell: str) -> str:
    """Space around a value is a slip or padding. In a text of several lines it may be indentation, so it stays."""
    return cell if "\n" in (value := cell.strip()) else value


def _checked(lines: Iterable[str]) -> Iterator[str]:
    """Raises only when it reaches a line that wasn't decoded, so the rows before that line can be read."""
    try:
        for number, line in enumerate(lines, 1):
            if _UNDECODED.search(line):
                kind = BadTable if line.endswith(("\r", "\n")) else CutShort
                raise kind(f"line {number} isn't UTF-8. {_SAVE_AGAIN}")
            yield line
    except UnicodeError:
        raise BadTable(_UNKNOWN_ENCODING) from None


def _fit(sample: list[str], delimiter: str, most_titles: int) -> tuple[int, int]:
    """How many rows the delimiter makes as wide as the header, and that width. It must split the header to count."""
    widths: list[int] = []
    with suppress(BadTable):  # the delimiter may be the wrong one, or the sample may end inside quotes
        widths.extend(len(row.cells) for row in _rows(sample, delimiter))
    return max(((widths.count(width), width) for width in widths[: most_titles + 1] if width > 1), default=(0, 0))


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 1):
            if any(values := list(map(trimmed, cells))):
                yield Row(number, values)
    except csv.Error as error:
        if "field limit" in str(error):
            raise BadTable(f"row {number + 1} has a cell of over {csv.field_size_limit():,} characters") from None
        kind = CutShort if "end of data" in str(error) else BadTable
        raise kind(
            f"row {number + 1} has a cell that starts with a quote and doesn't end with one. "
            'Close the quote, and write a quote inside it as ""'
        ) from None


def _padded(rows: Iterator[Row], width: int) -> Iterator[Row]:
    for number, cells in rows:
        while len(cells) > width and not cells[-1]:
            cells.pop()
        yield Row(number, cells + [""] * (width - len(cells)))
