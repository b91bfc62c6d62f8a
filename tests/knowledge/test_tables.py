"""Every passage of a table has its header, in every format."""

import random
import re

import docx
import pptx
import pytest
from openpyxl.styles import Font

from tests.knowledge.office import fill, passages, slide_of, workbook

HEADER = "| sku | name | price |\n|-|-|-|\n"
ROWS = [["sku", "name", "price"], *([f"{number:03}", f"part {number}", "1.50"] for number in range(30))]


def write(path, rows):
    size = len(rows), len(rows[0])
    html = "<table>" + "".join("<tr><td>" + "<td>".join(row) for row in rows) + "</table>"
    match path.name:
        case "t.docx":
            fill((document := docx.Document()).add_table(*size), rows)
            document.save(path)
        case "t.pptx":
            fill(slide_of(deck := pptx.Presentation(), "Parts").shapes.add_table(*size, 0, 0, 99, 99).table, rows)
            deck.save(path)
        case "t.xlsx":
            workbook(*rows).save(path)
        case "t.html" | "html.md":
            path.write_text(html)
        case "t.md":
            path.write_text("\n".join("|".join(row) for row in [rows[0], ["-"] * size[1], *rows[1:]]))
        case name:
            delimiter = {"t.csv": ",", "de.csv": ";", "t.tsv": "\t"}[name]
            path.write_text("\n".join(map(delimiter.join, rows)))
    return path


@pytest.mark.parametrize(
    "name", ["t.docx", "t.pptx", "t.xlsx", "t.html", "t.md", "html.md", "t.csv", "de.csv", "t.tsv"]
)
def test_each_passage_has_the_header_and_just_the_rows_that_it_names(folder, name):
    found, seen = passages(write(folder / name, ROWS), chunk_size=200), []
    for text, place in found:
        first, _, last = place["rows"].partition("-")
        rows = ROWS[int(first) - 1 : int(last or first)]
        assert text.endswith(HEADER + "\n".join(f"| {' | '.join(row)} |" for row in rows)) and len(text) <= 200
        seen += rows
    assert len(found) > 3 and seen == ROWS[1:]


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv", "de.csv"])
def test_titles_above_the_header_are_not_taken_for_it(folder, name):
    rows = [["Spare parts"], ["Printed", "4 May"], [], *ROWS]
    found = passages(write(folder / name, rows), chunk_size=300)
    assert len(found) > 1 and all(f"Spare parts\nPrinted 4 May\n\n{HEADER}" in text for text, _ in found)
    assert found[0][1]["rows"].startswith("5-")


@pytest.mark.parametrize("header", [["", "b", "c", "d"], ["a", "b", "c", ""]])
def test_a_header_may_leave_a_column_unnamed(folder, header):
    [(text, place)] = passages(write(folder / "t.csv", [header, list("1234"), list("5678")]))
    assert text.startswith(f"| {' | '.join(header)} |\n|-") and place == {"rows": "2-3"}


def test_each_piece_of_a_long_row_has_the_header_and_the_first_cell(folder):
    words = [f"w{number}" for number in range(300)]
    found = passages(write(folder / "t.csv", [ROWS[0], ["007", " ".join(words), "9"]]), chunk_size=200)
    assert all(text.startswith(f"{HEADER}| 007 | ") and place == {"rows": "2"} for text, place in found)
    assert [word for text, _ in found for word in re.findall(r"w\d+", text)] == words
    assert found[-1][0].endswith("| 9 |")


@pytest.mark.parametrize("seed", range(30))
def test_any_table_keeps_each_word_below_its_columns_name_within_the_size(folder, seed):
    chance = random.Random(seed)
    columns, size = chance.choice([2, 5, 20, 150]), chance.choice([200, 400, 1000])

    def cell(row, column):
        return " ".join(f"r{row}c{column}w{word}" for word in range(chance.choice([0, 1, 1, 1, 4, 60])))

    rows = [[f"k{row}", *(cell(row, column) for column in range(1, columns))] for row in range(5)]
    path = write(folder / "t.csv", [[f"c{column}" for column in range(columns)], *rows])
    words = []
    for text, _ in passages(path, chunk_size=size):
        names, _, *lines = ([each.strip() for each in line.split("|")[1:-1]] for line in text.split("\n"))
        for key, *cells in lines:
            for name, each in zip(names[1:], cells, strict=True):
                assert all(word.startswith(f"r{key[1:]}{name}w") for word in each.split())
                words += each.split()
        assert len(text) <= size
    assert words == [word for row in rows for each in row[1:] for word in each.split()]


def test_a_title_or_name_that_is_too_long_to_repeat_is_stored_whole_once(folder):
    title, name = "note " * 80 + "end", "question " * 40 + "mark"
    texts = [text for text, _ in passages(write(folder / "t.csv", [[title], ["id", name], ["1", "yes"]]))]
    assert title in texts[0] and name in texts[0]
    assert texts[1].count("…") == 2 and texts[1].endswith("| 1 | yes |")


def test_a_header_alone_and_cells_beyond_the_header_are_kept(folder):
    assert passages(write(folder / "t.csv", ROWS[:1])) == [("| sku | name | price |", {"rows": "1"})]
    (folder / "t.md").write_text("> |a|b|\n> |-|-|\n> |1 \\| 2||3|")
    assert passages(folder / "t.md")[0][0] == "| a | b |  |\n|-|-|-|\n| 1 \\| 2 |  | 3 |"


@pytest.mark.parametrize("name", ["t.xlsx", "t.docx", "t.pptx", "t.html"])
def test_a_merged_cell_counts_for_each_row_and_column_that_it_covers(folder, name):
    rows = [["Sales", "", ""], ["region", "2024", ""], ["", "Q1", "Q2"], ["north", "1", "2"], ["", "3", "4"]]
    corners = [((0, 0), (0, 2)), ((1, 0), (2, 0)), ((1, 1), (1, 2)), ((3, 0), (4, 0))]
    path = folder / name
    if name == "t.xlsx":
        workbook(*rows, merge=["A1:C1", "A2:A3", "B2:C2", "A4:A5"]).save(path)
    elif name == "t.html":
        path.write_text(
            "<table><tr><th colspan=3>Sales<tr><th rowspan=2>region<th colspan=2>2024<tr><th>Q1<th>Q2"
            "<tr><th rowspan=2>north<td>1<td>2<tr><td>3<td>4"
        )
    else:
        file = docx.Document(write(path, rows)) if name == "t.docx" else pptx.Presentation(write(path, rows))
        table = file.tables[0] if name == "t.docx" else file.slides[0].shapes[1].table
        for first, last in corners:
            table.cell(*first).merge(table.cell(*last))
        file.save(path)

    [(text, place)] = passages(path)
    assert text.endswith("Sales\n\n| region | 2024 / Q1 | 2024 / Q2 |\n|-|-|-|\n| north | 1 | 2 |\n| north | 3 | 4 |")
    assert place["rows"] == "4-5"


def test_tables_below_each_other_in_a_sheet_have_their_own_headers(folder):
    book = workbook(
        *[["sku", "kg"], ["a", 1], [], ["b", 2], []],
        *[["Staff"], ["name", "age"], ["Al", 30], []],
        *[["town", "land"], ["Graz", "Austria"], [], ["Bern", "Switzerland"], ["Lyon", "France"]],
    )
    for cell in book.active[10]:
        cell.font = Font(bold=True)
    book.active["B4"].number_format = '0 "kg"'
    book.save(folder / "t.xlsx")
    assert [(text.partition("\n|-")[0], place["rows"]) for text, place in passages(folder / "t.xlsx")] == [
        ("Stock\n\n| sku | kg |", "2-4"),
        ("Stock\nStaff\n\n| name | age |", "8"),
        ("Stock\n\n| town | land |", "11-14"),
    ]


@pytest.mark.parametrize("tags", [("td", "td", "th"), ("th", "th", "th")])
def test_rows_of_data_that_are_marked_as_a_header_stay_rows(folder, tags):
    rows = (
        f"<tr><{tag}>{name}<{tag}>{kg}" for tag, name, kg in zip(tags, ["a", "b", "sum"], ["kg", 1, 1], strict=True)
    )
    (folder / "t.html").write_text("<table>" + "".join(rows))
    assert passages(folder / "t.html")[0][0] == "| a | kg |\n|-|-|\n| b | 1 |\n| sum | 1 |"
