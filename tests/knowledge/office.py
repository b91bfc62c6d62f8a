"""Writes small Office files, and loads a folder into a list."""

import zipfile

import openpyxl

from agent_core import FileKnowledgeBase
from tests.knowledge.fakes import ListDb


def load(path, **options):
    """The report, and the passages in the order of their files."""
    report = FileKnowledgeBase(path, store := ListDb(), **options).load()
    return report, store.documents


def passages(path, **options):
    """The text and the place of each passage of one file."""
    _, documents = load(path, **options)
    return [(each.content, {key: at for key, at in each.meta_data.items() if key != "file"}) for each in documents]


def workbook(*rows, merge=()):
    book = openpyxl.Workbook()
    book.active.title = "Stock"
    for row in rows:
        book.active.append(row)
    for cells in merge:
        book.active.merge_cells(cells)
    return book


def slide_of(deck, title):
    slide = deck.slides.add_slide(deck.slide_layouts.get_by_name("Title Only"))
    slide.shapes.title.text = title
    return slide


def fill(table, rows):
    """Works for the tables of both Word and PowerPoint."""
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    return table


def edit(path, member, old, new):
    """Changes the XML, for what the libraries can't write."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members[member]
    members[member] = members[member].replace(old.encode(), new.encode())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
