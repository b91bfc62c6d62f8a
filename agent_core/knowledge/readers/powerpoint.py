"""Reads the text, tables and speaker notes of each slide."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import pptx
from lxml import etree
from pptx.oxml.ns import qn
from pptx.slide import Slide

from agent_core.knowledge.parts import Merge, Part, Place, Prose, Table, one_line
from agent_core.knowledge.readers.merges import fill_merges
from agent_core.knowledge.readers.office import drop_fallbacks, unzipped
from agent_core.knowledge.readers.reading import Reading


def read(file: Reading) -> Iterator[Part]:
    hidden, blank = [], []
    for number, slide in enumerate(pptx.Presentation(unzipped(file)).slides, 1):
        if slide.element.get("show") in ("0", "false"):
            hidden.append(str(number))
        elif parts := list(_parts(slide, {"slide": number}, file)):
            yield from parts
        else:
            blank.append(str(number))
    file.lacks("these hidden slides aren't read", hidden)
    file.lacks("it has no text on these slides", blank)


def _parts(slide: Slide, place: Place, file: Reading) -> Iterator[Part]:
    drop_fallbacks(slide.element)
    heading = slide.shapes.title
    title = "" if heading is None else one_line(_text(heading.element))
    # Searching the XML finds the shapes in groups too, at any depth.
    texts = [
        _text(shape) for shape in slide.element.iter(qn("p:sp")) if heading is None or shape is not heading.element
    ]
    notes = slide.notes_slide.notes_placeholder if slide.has_notes_slide else None
    if notes is not None and (spoken := _text(notes.element)):
        texts.append(f"Speaker notes: {spoken}")
    tables = [table for element in slide.element.iter(qn("a:tbl")) if (table := _table(element, file)).rows]

    text = "\n\n".join(filter(None, texts))
    file.text.add(len(title) + len(text))
    if text:
        yield Prose(text, title=title, place=place)
    elif title and not tables:
        yield Prose(title, place=place)
    for number, table in enumerate(tables, 1):
        yield replace(table, title=title, place=place | {"table": number})


def _table(element: etree._Element, file: Reading) -> Table:
    table = Table()
    for number, row in enumerate(element.iterfind(qn("a:tr")), 1):
        cells = [(column, cell) for column, cell in enumerate(row.iterfind(qn("a:tc"))) if not cell.is_spanned]
        table.add_row(number, ((column, _text(cell)) for column, cell in cells))
        file.text.add(sum(map(len, table.rows.get(number, {}).values())))
        table.merges += [
            Merge(range(number, number + cell.rowSpan), range(column, column + cell.gridSpan))
            for column, cell in cells
            if cell.is_merge_origin
        ]
    return fill_merges(table, file.text)


def _text(element: etree._Element) -> str:
    pieces = element.iter(qn("a:p"), qn("a:br"), qn("a:t"))
    return "".join((piece.text or "") if piece.tag == qn("a:t") else "\n" for piece in pieces).strip()
