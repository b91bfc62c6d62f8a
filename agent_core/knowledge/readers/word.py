"""Reads a Word document as it would be with its tracked changes accepted.

It walks the XML, since python-docx's own text leaves out insertions, content controls, fields and text boxes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import nsmap, qn
from docx.oxml.parser import parse_xml
from lxml import etree

from agent_core.knowledge.parts import Merge, Part, Table
from agent_core.knowledge.readers.merges import fill_merges
from agent_core.knowledge.readers.office import drop_fallbacks, unzipped
from agent_core.knowledge.readers.reading import Reading
from agent_core.knowledge.readers.sections import Block, Heading, in_sections

_PARAGRAPH, _TABLE, _ROW, _CELL = map(qn, ["w:p", "w:tbl", "w:tr", "w:tc"])
_TEXTS = (qn("w:t"), qn("m:t"))
_SIGNS = {_PARAGRAPH: "\n", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:tab"): "\t", qn("w:noBreakHyphen"): "-"}
_HEADING_STYLE = re.compile(r"title|heading \d", re.IGNORECASE)
_ASIDES = {
    "Footnotes": RELATIONSHIP_TYPE.FOOTNOTES,
    "Endnotes": RELATIONSHIP_TYPE.ENDNOTES,
    "Comments": RELATIONSHIP_TYPE.COMMENTS,
    "Page header": RELATIONSHIP_TYPE.HEADER,
    "Page footer": RELATIONSHIP_TYPE.FOOTER,
}


def read(file: Reading) -> Iterator[Part]:
    document = docx.Document(unzipped(file))
    # A style's id is in the author's language, but the name of a built-in style is always English.
    headings = {style.style_id for style in document.styles if _HEADING_STYLE.fullmatch(style.name or "")}
    blocks = list(_blocks(_accepted(document.element), headings, file))
    for title, kind in _ASIDES.items():
        parts = dict.fromkeys(link.target_part for link in document.part.rels.values() if link.reltype == kind)
        if texts := [text for part in parts if (text := _text(_accepted(parse_xml(part.blob))))]:
            blocks += [Heading(title), *dict.fromkeys(texts)]
    return in_sections(blocks)


def _accepted(root: etree._Element) -> etree._Element:
    drop_fallbacks(root)
    # w:tabs sets a paragraph's tab stops, with the same tag that a tab in the text has.
    etree.strip_elements(root, qn("w:del"), qn("w:moveFrom"), qn("w:tabs"), with_tail=False)
    return root


def _blocks(parent: etree._Element, headings: set[str], file: Reading) -> Iterator[Block]:
    for element in _outermost(parent, _PARAGRAPH, _TABLE):
        if element.tag == _PARAGRAPH:
            text = _text(element)
            if _setting(element, "w:pPr/w:pStyle") in headings:
                yield Heading(text)
            else:
                yield f"- {text}" if text and _setting(element, "w:pPr/w:numPr") is not None else text
        elif _is_frame(element):
            yield from _blocks(element, headings, file)
        else:
            yield fill_merges(_table(element), file.text)


def _is_frame(table: etree._Element) -> bool:
    """Whether the table only arranges the page: it has one row, or one column with tables in it."""
    widths = [len(list(_outermost(row, _CELL))) for row in _outermost(table, _ROW)]
    return len(widths) < 2 or (max(widths) == 1 and table.find(f".//{_TABLE}") is not None)


def _table(element: etree._Element) -> Table:
    table = Table()
    latest: dict[int, Merge] = {}  # by column
    merges: dict[tuple[int, int], Merge] = {}  # by first cell
    for number, row in enumerate(_outermost(element, _ROW), 1):
        if _setting(row, "w:trPr/w:tblHeader") not in (None, "0", "false", "off"):
            table.header_rows.add(number)
        column, cells = int(_setting(row, "w:trPr/w:gridBefore") or 0), []
        for cell in _outermost(row, _CELL):
            columns = range(column, column + int(_setting(cell, "w:tcPr/w:gridSpan") or 1))
            continues = column in latest and _setting(cell, "w:tcPr/w:vMerge") in ("", "continue")
            top = latest[column].rows.start if continues else number
            latest[column] = Merge(range(top, number + 1), columns)
            if continues or len(columns) > 1:
                merges[top, column] = latest[column]
            cells.append((column, _text(cell)))
            column = columns.stop
        table.add_row(number, cells)
    table.merges = list(merges.values())
    return table


def _outermost(parent: etree._Element, *tags: str) -> Iterator[etree._Element]:
    """The children with these tags, also those that are wrapped in something such as a content control."""
    for child in parent:
        if child.tag in tags:
            yield child
        else:
            yield from _outermost(child, *tags)


def _setting(element: etree._Element, path: str) -> str | None:
    found = element.find(path, nsmap)
    return None if found is None else str(found.get(qn("w:val"), ""))


def _text(element: etree._Element) -> str:
    return "".join(_SIGNS.get(each.tag) or each.text or "" for each in element.iter(*_TEXTS, *_SIGNS)).strip()
