"""Reads CSV, with commas, semicolons or tabs, as one table."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from agent_core.knowledge.headers import SAMPLE
from agent_core.knowledge.parts import Part, Table
from agent_core.knowledge.readers.reading import Reading, UnreadableFile
from agent_core.knowledge.readers.text import text_of
from agent_core.support.delimited import BadTable, open_table


def read(file: Reading) -> Iterator[Part]:
    text, table = text_of(file), Table()
    if not text.strip(',;" \t\n'):
        return
    try:
        with open_table(text.encode(), most_titles=SAMPLE) as found:
            for number, cells in chain([(found.header_number, found.header)], found.rows):
                file.text.add(len(cells) + sum(map(len, cells)))
                table.add_row(number, enumerate(cells))
    except BadTable as error:
        raise UnreadableFile(str(error)) from error
    yield table
