"""Cuts the parts of a file into passages that can each be understood alone."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TypeVar

from agent_core.knowledge.headers import column_names, layout_of
from agent_core.knowledge.parts import (
    LONGEST_PLACE,
    Cells,
    Part,
    Passage,
    Place,
    Prose,
    Record,
    Records,
    Table,
    shortened,
)
from agent_core.knowledge.splitting import split

T = TypeVar("T")

SHORT = 60
"""A title or a name of this length is repeated whole, however small the passages are."""


def passages_of(part: Part, size: int, overlap: int) -> Iterator[Passage]:
    match part:
        case Prose():
            return _prose(part, size, overlap)
        case Table():
            return _table(part, size, overlap)
        case Records():
            return _records(part, size, overlap)


def _prose(prose: Prose, size: int, overlap: int) -> Iterator[Passage]:
    top = _top(prose.title, size)
    text = prose.text if top.strip() == prose.title else f"{prose.title}\n\n{prose.text}"
    for chunk in _split_below(top, text, size, overlap, prose.markdown):
        yield top + chunk, prose.place


def _records(part: Records, size: int, overlap: int) -> Iterator[Passage]:
    lines = (line for record in part.records for line in _json_lines(record, size, overlap))
    for group in _packed(lines, lambda line: len(line[0]) + 1, size):
        (_, first), (_, last) = group[0], group[-1]
        place: Place = (
            _rows(first.row, last.row)
            if first.row and last.row
            else {"json_path": shortened(first.path, LONGEST_PLACE)}
        )
        yield "\n".join(text for text, _ in group), place


def _json_lines(record: Record, size: int, overlap: int) -> Iterator[tuple[str, Record]]:
    """The value on one line if that fits a passage, and otherwise each of its members in the same way."""
    path, value, row = record
    text = json.dumps(value, ensure_ascii=False)
    if len(line := f"{path}: {text}") <= size:
        yield line, record
        return
    if _repeatable(path, size) != path:  # it is given once in full, and then by its end
        yield from ((chunk, record) for chunk in split(path, size))
        path = "…" + path[-SHORT // 2 :]
    if value and isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            step = f".{key}" if str(key).isidentifier() else f"[{json.dumps(key, ensure_ascii=False)}]"
            yield from _json_lines(Record(path + step, member, row), size, overlap)
    else:
        chunks = _split_below(f"{path}: ", value if isinstance(value, str) else text, size, overlap)
        yield from ((f"{path}: {chunk}", record) for chunk in chunks)


def _table(table: Table, size: int, overlap: int) -> Iterator[Passage]:
    if not table.rows:
        return
    titles, header, body = layout_of(table)
    title = "\n".join(filter(None, [table.title, *(" ".join(table.rows[number].values()) for number in titles)]))
    names = column_names(table, header)
    grid = _Grid(_top(title, size), {column: _repeatable(name, size) for column, name in names.items()}, size)

    if not body or grid.top.strip() != title or grid.names != names:
        # No other passage has all of the title and the header.
        whole = f"{title}\n\n{_line(filter(None, names.values()))}"
        place = table.place | _rows(next(iter(table.rows)), header[-1])
        yield from ((chunk, place) for chunk in split(whole, size, overlap))

    for fits, numbers in groupby(body, lambda number: grid.length(table.rows[number]) <= grid.room):
        if fits:
            for group in _packed(numbers, lambda number: grid.length(table.rows[number]), grid.room):
                yield grid.draw([table.rows[number] for number in group]), table.place | _rows(group[0], group[-1])
        else:
            for number in numbers:
                yield from ((text, table.place | _rows(number, number)) for text in grid.cut(table.rows[number]))


class _Grid:
    """Draws rows below their title and header, as a Markdown table."""

    def __init__(self, top: str, names: Cells, size: int) -> None:
        self.top, self.names, self.size = top, names, size
        self.room = size - len(self.draw([]))
        """What the title and the whole header leave for rows."""

    def draw(self, rows: list[Cells], columns: Iterable[int] = ()) -> str:
        shown = sorted(columns or self.names)
        header, *lines = (_line(row.get(column, "") for column in shown) for row in [self.names, *rows])
        return self.top + "\n".join([header, "|-" * len(shown) + "|", *lines])

    def length(self, row: Cells) -> int:
        return sum(map(_width, row.values())) + len(" | ") * len(self.names) + len("|\n")

    def cut(self, row: Cells) -> Iterator[str]:
        """Spreads a row over several passages. Each has the row's first cell, which usually says what the row is.

        A header that would fill half of each passage is narrowed to the columns that the passage has.
        """
        first = min(row)
        key = {first: shortened(row[first], SHORT)}
        narrow = self.room - self.length({}) < self.size // 2
        room = self.size - len(self.draw([key], key if narrow else ()))

        def overhead(column: int) -> int:
            return _width(self.names[column]) + len(" | |- | ") if narrow else 0

        def chunks(column: int, text: str) -> list[str]:
            most = max(room - overhead(column), self.size // 4, 1)
            return [text] if _width(text) <= most else split(text, max(most * len(text) // _width(text), 1))

        rest = ((column, text) for column, text in sorted(row.items()) if text != key.get(column))
        cells = ((column, chunk) for column, text in rest for chunk in chunks(column, text))
        for group in list(_packed(cells, lambda cell: _width(cell[1]) + overhead(cell[0]) + 1, room)) or [[]]:
            joined = groupby(group, lambda cell: cell[0])
            piece = key | {column: " ".join(text for _, text in same) for column, same in joined}
            yield self.draw([piece], piece if narrow else ())


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(text.replace("|", r"\|") for text in cells) + " |"


def _width(text: str) -> int:
    return len(text) + text.count("|")


def _rows(first: int, last: int) -> Place:
    return {"rows": str(first) if first == last else f"{first}-{last}"}


def _repeatable(text: str, size: int) -> str:
    return shortened(text, max(size // 4, SHORT))


def _top(title: str, size: int) -> str:
    return f"{_repeatable(title, size)}\n\n" if title else ""


def _split_below(top: str, text: str, size: int, overlap: int, markdown: bool = False) -> list[str]:
    room = max(size - len(top), size // 2, 1)
    return split(text, room, overlap * room // size, markdown)


def _packed(items: Iterable[T], length: Callable[[T], int], room: int) -> Iterator[list[T]]:
    """Neighbours in groups that fit the room. An item that is too long for it is a group alone."""
    group: list[T] = []
    used = 0
    for item in items:
        needed = length(item)
        if group and used + needed > room:
            yield group
            group, used = [], 0
        group.append(item)
        used += needed
    if group:
        yield group
