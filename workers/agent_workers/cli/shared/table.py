"""Printing a plain table."""

from __future__ import annotations

from collections.abc import Container, Sequence

from rich.text import Text

from agent_workers.cli.shared.output import one_line, out

Cell = str | tuple[str, str]
"""Text, or text and its style."""


def say_table(
    heads: Sequence[str], rows: Sequence[Sequence[Cell]], right: Container[int] = (), *, cut_last: bool = False
) -> None:
    """The columns whose numbers are in `right` are aligned right.

    `cut_last` makes the last column fit the terminal. No other cell is cut, so that names and ids can be copied.
    """
    lines = [[_text(cell) for cell in line] for line in (heads, *rows)]
    widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
    if cut_last:
        room = max(out.width - sum(width + 2 for width in widths[:-1]), 8) if out.is_terminal else 80
        widths[-1] = min(widths[-1], room)
    for line in lines:
        for at, (cell, width) in enumerate(zip(line, widths, strict=True)):
            cell.truncate(width, overflow="ellipsis")
            cell.align("right" if at in right else "left", width)
        whole = Text("  ", "bold" if line is lines[0] else "").join(line)
        whole.rstrip()
        out.print(whole, soft_wrap=True)


def _text(cell: Cell) -> Text:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return Text(one_line(text), style)
