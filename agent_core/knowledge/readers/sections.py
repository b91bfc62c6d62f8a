"""Puts a document's paragraphs and tables below their headings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, groupby

from agent_core.knowledge.parts import LONGEST_PLACE, Part, Place, Prose, Table, one_line, shortened


@dataclass
class Heading:
    text: str


Block = Heading | Table | str


def in_sections(blocks: Iterable[Block], markdown: bool = False) -> Iterator[Part]:
    title, is_bare = "", False
    place: Place = {}
    table_numbers = count(1)
    for kind, group in groupby(filter(_has_text, blocks), type):
        run = list(group)
        is_bare = kind is Heading
        if headings := [one_line(block.text) for block in run if isinstance(block, Heading)]:
            title, place = "\n".join(headings), {"section": shortened(headings[-1], LONGEST_PLACE)}
        elif paragraphs := [block for block in run if isinstance(block, str)]:
            yield Prose("\n\n".join(paragraphs), markdown, title=title, place=place)
        for table in (block for block in run if isinstance(block, Table)):
            titles = "\n".join(filter(None, [title, table.title]))
            yield replace(table, title=titles, place=place | {"table": next(table_numbers)})
    if is_bare:
        yield Prose(title, place=place)


def _has_text(block: Block) -> bool:
    match block:
        case Heading():
            return bool(block.text.strip())
        case Table():
            return bool(block.rows)
        case str():
            return bool(block.strip())
