"""Finds the headings and tables of Markdown. The rest stays as it was written."""

from __future__ import annotations

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from agent_core.knowledge.parts import Part, Table
from agent_core.knowledge.readers.html import html_blocks
from agent_core.knowledge.readers.reading import Reading
from agent_core.knowledge.readers.sections import Block, Heading, in_sections
from agent_core.knowledge.readers.text import text_of

_FRONT_MATTER = re.compile(r"---\n\w.*?\n---\n", re.DOTALL)


def read(file: Reading) -> Iterator[Part]:
    return in_sections(_blocks(text_of(file), file), markdown=True)


def _blocks(text: str, file: Reading) -> Iterator[Block]:
    if front := _FRONT_MATTER.match(text):  # its closing line would make it a heading
        yield front[0].strip("-\n")
        text = text[front.end() :]
    lines, done = text.split("\n"), 0
    tokens = MarkdownIt().disable("inline").parse(text)
    for index, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        blocks: list[Block]
        if token.type == "heading_open":
            blocks = [Heading(tokens[index + 1].content)]
        elif token.type == "paragraph_open" and (rule := _header_rule(lines, start, end)):
            start = rule - 1
            blocks = [_table([lines[start], *lines[start + 2 : end]])]
        elif token.type == "html_block" and "</table>" in token.content.lower():
            blocks = list(html_blocks(token.content, file))
        else:
            continue
        yield "\n".join(lines[done:start]).strip("\n")
        yield from blocks
        done = end
    yield "\n".join(lines[done:]).strip("\n")


def _header_rule(lines: list[str], start: int, end: int) -> int | None:
    """The line such as `|---|---|` that makes a paragraph a table.

    The parser's own rule for tables drops any cells beyond the header's, and takes a kilobyte for each cell.
    """
    return next((at for at in range(start + 1, end) if set("|-") <= set(lines[at]) <= set("|-:> \t")), None)


def _table(lines: list[str]) -> Table:
    table = Table(header_rows={1})
    for number, line in enumerate(lines, 1):
        cells = re.split(r"(?<!\\)\|", line.lstrip("> \t").removeprefix("|"))
        table.add_row(number, enumerate(cell.replace(r"\|", "|") for cell in cells))
    return table
