import csv
import io
import random

import pytest

from agent_core.support.delimited import MAX_CELL_CHARACTERS, BadTable, open_table

CLEAN = 'sku,text\n007,"Café, large"\n1e3,"Say ""hi"""\n'


def read(source):
    with open_table(source.encode() if isinstance(source, str) else source) as table:
        return [table.header, *(row.cells for row in table.rows)]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"sep=,\r\n{CLEAN}",
        'sku;text\n007;Café, large\n1e3;Say "hi"',
        'sku\ttext\n007\tCafé, large\n1e3\tSay "hi"',
        'sep=|\nsku|text\n007|Café, large\n1e3|Say "hi"',
        '\n;\n"sku";"text"\n  \n007; "Café, large";;\n;\n 1e3 ;Say "hi"\n\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, tmp_path):
    path = tmp_path / "in.csv"
    path.write_bytes(saved.encode() if isinstance(saved, str) else saved)

    assert read(path) == read(saved) == [["sku", "text"], ["007", "Café, large"], ["1e3", 'Say "hi"']]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('text\nOne, two; three\n"Four, five"\n', [["text"], ["One, two; three"], ["Four, five"]]),
        ('"Name, full"\nLee, Al\n', [["Name, full"], ["Lee, Al"]]),
        ("sku;size (w, h, d)\n1;big\n", [["sku", "size (w, h, d)"], ["1", "big"]]),
        ("sku;price, EUR\n1;2,5\n", [["sku", "price, EUR"], ["1", "2,5"]]),
        ("a;b,c\n1,2\n", [["a;b", "c"], ["1", "2"]]),
        ("a,,a\n1\n1,2,3,4,\n", [["a", "", "a"], ["1", "", ""], ["1", "2", "3", "4"]]),
    ],
)
def test_only_the_tables_own_delimiter_splits_a_row(text, rows):
    assert read(text) == rows


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    with open_table(b'sep=;\na;b\n"one\ntwo";1\n\nthree;2\n') as table:
        assert (table.delimiter, list(table.rows)) == (";", [(2, ["one\ntwo", "1"]), (4, ["three", "2"])])


@pytest.mark.parametrize("delimiter", ",;\t")
def test_any_cells_come_back_as_they_were_written(delimiter):
    chance = random.Random(1)
    for _ in range(100):
        cells = [["".join(["x", *chance.choices(',;"\t\r\n é', k=5), "x"]) for _ in "ab"] for _ in range(3)]
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["a", "b"], *cells])
        assert read(text.getvalue()) == [["a", "b"], *cells]


def test_a_cell_may_be_large_up_to_the_limit():
    assert read("a\n" + "x" * 200_000)[1] == ["x" * 200_000]
    with pytest.raises(BadTable, match="row 2 has a cell of over 10,000,000 characters"):
        read("a\n" + "x" * (MAX_CELL_CHARACTERS + 1))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \r\n", "it is empty"),
        (CLEAN.encode("cp1252"), "line 2 isn't UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "neither UTF-8 nor UTF-16"),
        (b"PK\x03\x04\x14\x00", "it is a workbook"),
        (b'a,b\n1,2\n3,"open\n5,6\n', "row 3 has a cell that starts with a quote"),
        (b'a,b\n1,"open\n3,"four"\n', "row 2 has a cell that starts with a quote"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(data, cause):
    with pytest.raises(BadTable, match=cause):
        read(data)
