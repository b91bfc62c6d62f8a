"""Reads what a web page shows, without its scripts and styles."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from lxml import etree

from agent_core.knowledge.parts import Merge, Part, Table, one_line
from agent_core.knowledge.readers.merges import CELL, fill_merges
from agent_core.knowledge.readers.reading import Reading, UnreadableFile
from agent_core.knowledge.readers.sections import Block, Heading, in_sections
from agent_core.knowledge.readers.text import text_of

_UNSEEN = ("script", "style", "template", "noscript", "iframe", "noembed", "noframes", "svg")
_HEADINGS = {"title", "h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div", "dl", "dt", "fieldset"),
    *("figcaption", "figure", "footer", "form", "header", "hr", "li", "main", "nav", "ol", "option", "p", "pre"),
    *("section", "summary", "table", "td", "th", "tr", "ul", *_HEADINGS),
}
_CHARSET = re.compile(rb"""<meta[^<>]+charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_ROWS = "tr | */tr"


def read(file: Reading) -> Iterator[Part]:
    return in_sections(html_blocks(text_of(file, _declared_encoding(file)), file))


def html_blocks(html: str, file: Reading) -> Iterator[Block]:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True, no_network=True)
    root = etree.fromstring(html.encode(), parser)
    if parser.error_log.filter_from_fatals():  # the parser stopped there, without raising
        raise UnreadableFile("its HTML is nested more than 2,048 deep")
    if root is None:
        return
    root.extend(list(root.itersiblings()))  # browsers show what follows </html>, and the parser puts it beside the root
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    for is_text, pieces in groupby(_pieces(root, file), lambda piece: isinstance(piece, str)):
        if is_text:
            lines = (line.strip(" ") for line in "".join(map(str, pieces)).split("\n"))
            yield re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
        else:
            yield from pieces


def _declared_encoding(file: Reading) -> str | None:
    with file.path.open("rb") as start, suppress(LookupError):
        if declared := _CHARSET.search(start.read(4096)):
            name = codecs.lookup(declared[1].decode()).name
            # As in browsers: Latin-1 means Windows' superset of it, and a tag that reads as ASCII isn't UTF-16.
            return {"iso8859-1": "cp1252", "ascii": "cp1252", "utf-16": "utf-8"}.get(name, name)
    return None


def _pieces(root: etree._Element, file: Reading | None = None) -> Iterator[Block]:
    """The text in order. Given a file, it gives headings and tables as such, and otherwise as more text."""
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        if element.tag in _BLOCKS or (element.tag, event) == ("br", "start"):
            yield "\n"
        if event == "end":
            yield "" if element is root else _collapsed(element.tail)
        elif file and element.tag in _HEADINGS:
            yield Heading(_text(element))
            walk.skip_subtree()
        elif file and element.tag == "table" and _holds_data(element):
            yield fill_merges(_table(element, file), file.text)
            yield _text_outside_cells(element)
            walk.skip_subtree()
        elif element.tag == "pre":
            # No-break spaces keep the indentation from being taken for spare space.
            yield re.sub(r"(?m)^ +", lambda indent: "\xa0" * len(indent[0]), "".join(element.itertext()))
            walk.skip_subtree()
        else:
            yield f" {alt} " if (alt := element.get("alt")) else _collapsed(element.text)


def _holds_data(table: etree._Element) -> bool:
    """False for a table that only arranges the page."""
    rows = table.xpath(_ROWS)
    if len(rows) < 2 or table.get("role") == "presentation":
        return False
    has_header = any(row.find("th") is not None for row in rows)
    return has_header or next(table.iterdescendants("table", *_HEADINGS), None) is None


def _table(element: etree._Element, file: Reading) -> Table:
    table = Table(title=" ".join(map(_text, element.iterfind("caption"))))
    taken_until: dict[int, int] = {}  # by column, the last row that a cell from above covers
    rows = sorted(element.xpath(_ROWS), key=lambda row: row.getparent().tag == "tfoot")
    for number, row in enumerate(rows, 1):
        cells = list(row.iterchildren("td", "th"))
        if row.getparent().tag == "thead" or all(cell.tag == "th" or not _text(cell) for cell in cells):
            table.header_rows.add(number)
        column, texts = 0, []
        for cell in cells:
            while taken_until.get(column, 0) >= number:
                column += 1
            merge = Merge(_span(number, cell.get("rowspan")), _span(column, cell.get("colspan")))
            if len(merge.rows) > 1 or len(merge.columns) > 1:
                table.merges.append(merge)
            if len(merge.rows) > 1:
                file.text.add(CELL * len(merge.columns) + min(len(merge.rows), len(rows)) * len(merge.columns))
                taken_until |= dict.fromkeys(merge.columns, merge.rows[-1])
            texts.append((column, _text(cell)))
            column = merge.columns.stop
        table.add_row(number, texts)
    return table


def _text_outside_cells(table: etree._Element) -> str:
    """What `_table` left, such as a note between two rows. This empties the table."""
    cells = (cell for row in table.xpath(_ROWS) for cell in row.iterchildren("td", "th"))
    for element in [*table.iterfind("caption"), *cells]:
        element.clear(keep_tail=True)
    return _text(table)


def _span(start: int, attribute: str | None) -> range:
    digits = re.match(r"\s*(\d{1,5})", attribute or "")
    return range(start, start + max(int(digits[1]) if digits else 1, 1))


def _text(element: etree._Element) -> str:
    return one_line("".join(map(str, _pieces(element))))


def _collapsed(text: str | None) -> str:
    return re.sub(r"\s+", " ", text or "")
