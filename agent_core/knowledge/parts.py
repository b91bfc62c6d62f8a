"""What a reader finds in a file, before it is cut into passages."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Place = dict[str, str | int]
"""Where something is in its file."""
PLACE_KEYS = frozenset({"file", "page", "slide", "sheet", "section", "table", "rows", "json_path"})
LONGEST_PLACE = 200
"""The most characters of a heading or a path in the metadata."""

Passage = tuple[str, Place]

Cells = dict[int, str]
"""The cells of a row that hold text, by column. A sheet may have two cells that are a million rows apart."""


class Merge(NamedTuple):
    """Cells that show as one. The first of them has the text."""

    rows: range
    columns: range


@dataclass(kw_only=True)
class Placed:
    title: str = ""
    """Goes at the top of each passage."""
    place: Place = field(default_factory=dict)


@dataclass
class Prose(Placed):
    text: str
    markdown: bool = False


@dataclass
class Table(Placed):
    rows: dict[int, Cells] = field(default_factory=dict)
    """The rows that hold text, in order, by their number from 1."""
    header_rows: set[int] = field(default_factory=set)
    """The rows that the file marks as a header."""
    merges: list[Merge] = field(default_factory=list)

    def add_row(self, number: int, cells: Iterable[tuple[int, str]]) -> None:
        if filled := {column: line for column, text in cells if (line := one_line(text))}:
            self.rows[number] = filled


class Record(NamedTuple):
    path: str
    value: Any
    row: int | None = None
    """Its line, in JSON Lines."""


@dataclass
class Records(Placed):
    """Values of JSON. Each is labelled with its path, which says what it is as a header would."""

    records: list[Record]


Part = Prose | Table | Records


def within(numbers: list[int], span: range) -> list[int]:
    """Those of the sorted numbers that lie in the span."""
    return numbers[bisect_left(numbers, span.start) : bisect_left(numbers, span.stop)]


def one_line(text: str) -> str:
    return " ".join(text.split())


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
