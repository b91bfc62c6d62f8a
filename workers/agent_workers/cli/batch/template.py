"""The `--message` of a batch: text in which `{name}` stands for a row's cell."""

from __future__ import annotations

import re
import unicodedata

from agent_workers.cli.shared.output import one_line

_BRACES = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|[{}])")
_ESCAPES = "For a brace itself, write {{ or }}"


class Template:
    """All that is between two braces is a column's name. `str.format` would read `.`, `:` and `[` as syntax."""

    def __init__(self, text: str, header: list[str]) -> None:
        """Raises ValueError unless the text names columns, and only those of the header."""
        self._parts = [_part(piece, header) for piece in _BRACES.split(text)]
        """Text to copy, or the index of a column."""
        if all(isinstance(part, str) for part in self._parts):
            raise ValueError(f"--message names no column, so every row would get the same one. {_choices(header)}")

    def fill(self, cells: list[str]) -> str | None:
        """A row's message, or None if all the cells that it would show are empty."""
        if not any(cells[part] for part in self._parts if isinstance(part, int)):
            return None
        return "".join(cells[part] if isinstance(part, int) else part for part in self._parts)


def comparable(name: str) -> str:
    """A column's name, without the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _part(piece: str, header: list[str]) -> str | int:
    if piece in ("{{", "}}"):
        return piece[0]
    if piece in ("{", "}"):
        raise ValueError(f"--message has a {piece} that is no part of a column's name in braces. {_ESCAPES}")
    if not piece.startswith("{"):
        return piece
    name = comparable(piece[1:-1])
    found = [index for index, column in enumerate(header) if name and comparable(column) == name]
    if not found:
        raise ValueError(f"--message names the unknown column {piece}. {_choices(header)}. {_ESCAPES}")
    if len(found) > 1:
        raise ValueError(f"--message names {piece}, which is both column {found[0] + 1} and {found[1] + 1}. Rename one")
    return found[0]


def _choices(header: list[str]) -> str:
    names = ", ".join(f"{{{name}}}" for name in header if name)
    return f"The first row must name the columns, and it has {one_line(names, 500)}"
