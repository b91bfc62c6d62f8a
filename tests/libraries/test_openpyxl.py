"""The reader of Excel files subclasses openpyxl's private parser of sheets."""

import datetime as dt
import io

import openpyxl
from openpyxl.worksheet._reader import WorkSheetParser

ADVICE = "openpyxl parses in another way. Adapt agent_core/knowledge/readers/excel.py before raising the version cap."

SHEET = b"""<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">
    <sheetData><row r="9"><c r="Z9" t="s"><v>0</v></c></row></sheetData>
    <mergeCells><mergeCell ref="A1:B2"/></mergeCells></worksheet>"""


def test_the_parser_gives_only_the_cells_of_the_file_and_then_its_merges():
    parser = WorkSheetParser(io.BytesIO(SHEET), ["tea"], True)
    cell = {"row": 9, "column": 26, "value": "tea", "data_type": "s", "style_id": 0}
    assert list(parser.parse()) == [(9, [cell])], ADVICE
    assert [merge.bounds for merge in parser.merged_cells.mergeCell] == [(1, 1, 2, 2)], ADVICE


def test_a_read_only_workbook_has_what_the_parser_needs_for_text_dates_and_durations():
    values = ["tea", dt.datetime(2024, 2, 1), dt.timedelta(hours=26)]
    (book := openpyxl.Workbook()).active.append(values)
    book.save(file := io.BytesIO())
    book = openpyxl.load_workbook(file, read_only=True)
    formats = book._date_formats, book._timedelta_formats
    with book.active._get_source() as source:
        [(_, cells)] = WorkSheetParser(source, book.active._shared_strings, True, book.epoch, *formats).parse()
    assert [cell["value"] for cell in cells] == values, ADVICE
