"""What each reader gets out of its format."""

import datetime as dt
import json

import docx
import pptx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from agent_core.knowledge.splitting import WINDOW
from tests.knowledge.office import edit, fill, load, passages, slide_of, workbook

SHEET = "xl/worksheets/sheet1.xml"


def written(path, text, encoding="utf-8"):
    path.write_text(text, encoding)
    return path


def test_html_gives_what_the_page_shows(folder):
    page = """<!doctype html><title>Shop</title><style>p { color: red }</style><script>if (a<b) x("</p>")</script>
        <h1>Re<b>funds</b></h1><!-- draft --><p onclick="x()">Five&nbsp;<i>work</i>ing
        days &amp; more.<script>track()</script> Ask.<br><img alt="A parcel"><noscript>Enable it</noscript>
        <ul><li>one<li>two</ul><pre>if a:\n  b</pre><template>later</template>"""
    [(text, place)] = passages(written(folder / "a.html", page))
    assert text == "Shop\nRefunds\n\nFive working days & more. Ask.\nA parcel\n\none\n\ntwo\n\nif a:\n\xa0\xa0b"
    assert place == {"section": "Refunds"}


def test_html_is_read_in_the_encoding_that_it_declares_and_up_to_its_deepest(folder):
    page = "<meta http-equiv=Content-Type content='text/html; charset=ISO-8859-1'>" + "<font>" * 2000 + "5 €"
    assert passages(written(folder / "a.htm", page, "cp1252")) == [("5 €", {})]


def test_text_that_careless_html_puts_out_of_place_is_kept(folder):
    table = "<table><caption>Fees</caption><tr><th>kg<th>fee</tr><div>Net prices</div><tr><td>1<td>5</table>"
    page = f"<html><body>{table}</body></html><p>Returns<script>track()</script></html>are free"
    assert [text for text, _ in passages(written(folder / "a.html", page))] == [
        "Fees\n\n| kg | fee |\n|-|-|\n| 1 | 5 |",
        "Net prices\n\nReturns\nare free",
    ]


def test_a_table_that_arranges_a_page_is_not_taken_for_data(folder):
    inner = "<table><caption>Fees</caption><tr><th>kg<th>fee<tr><td>1<td>5</table>"
    page = f"<table><tr><td>Menu<td>Help<tr><td>{inner}</table>"
    assert passages(written(folder / "a.html", page)) == [
        ("Menu\n\nHelp", {}),
        ("Fees\n\n| kg | fee |\n|-|-|\n| 1 | 5 |", {"table": 1, "rows": "2"}),
    ]


def test_each_passage_of_a_section_has_its_heading_and_code_is_no_heading_or_table(folder):
    code = "```\n# comment\na|b\n-|-\n```"
    text = f"---\nby: Al\n---\n# Refunds\n\n{'Five days. ' * 40}\n\nCode\n====\n{code}\n# To do"
    front, *refunds, example, last = passages(written(folder / "a.md", text), chunk_size=200, chunk_overlap=0)
    assert len(refunds) == 3 and all(text.startswith("Refunds\n\nFive") and len(text) <= 200 for text, _ in refunds)
    assert (front, example) == (("by: Al", {}), (f"Code\n\n{code}", {"section": "Code"}))
    assert last == ("To do", {"section": "To do"})


def test_word_gives_the_text_as_it_stands_after_tracked_changes(folder):
    def run(text, tag="t"):
        return f"<w:r><w:{tag} xml:space='preserve'>{text}</w:{tag}></w:r>"

    box = f"<w:txbxContent><w:p>{run('Boxed')}</w:p></w:txbxContent>"
    xml = f"""<w:sdt {nsdecls("w")} xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">
        <w:sdtContent><w:p>{run("In ")}<w:del>{run("nine", "delText")}</w:del><w:ins>{run("five")}</w:ins>
        {run("PAGE", "instrText")}<w:hyperlink>{run(" days")}</w:hyperlink><w:moveFrom>{run("moved")}</w:moveFrom>
        <mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>
        </w:p></w:sdtContent></w:sdt>"""
    document = docx.Document()
    heading = document.add_heading("Refunds")
    document.element.body.insert(1, parse_xml(xml))
    fill(document.add_table(1, 1).cell(0, 0).add_table(2, 2), [["kg", "fee"], ["1", "5"]])
    document.add_comment(heading.runs, "Check this")
    document.sections[0].footer.paragraphs[0].text = "Internal"
    document.save(folder / "a.docx")

    assert passages(folder / "a.docx") == [
        ("Refunds\n\nIn five days\nBoxed", {"section": "Refunds"}),
        ("Refunds\n\n| kg | fee |\n|-|-|\n| 1 | 5 |", {"section": "Refunds", "table": 1, "rows": "2"}),
        ("Comments\n\nCheck this", {"section": "Comments"}),
        ("Page footer\n\nInternal", {"section": "Page footer"}),
    ]


def test_slides_give_their_groups_and_notes_and_name_what_is_left(folder):
    deck = pptx.Presentation()
    slide_of(deck, "Draft").element.set("show", "0")
    slide = slide_of(deck, "Plan")
    slide.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grow\vfast"
    slide.notes_slide.notes_text_frame.text = "Smile."
    (data := CategoryChartData()).categories = ["Q1"]
    data.add_series("Sales", [1])
    slide_of(deck, "").shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    deck.save(path := folder / "a.pptx")

    assert passages(path) == [("Plan\n\nGrow\nfast\n\nSpeaker notes: Smile.", {"slide": 2})]
    assert load(path)[0].incomplete[path] == [
        "these parts aren't read: charts",
        "these hidden slides aren't read: 1",
        "it has no text on these slides: 3",
    ]


def test_a_cell_keeps_the_meaning_that_its_format_gives_it(folder):
    cells = [
        ("007", "@", "007"),
        (7, "000", "007"),
        (12345678, r"00000\-0000", "01234-5678"),
        (0, "General", "0"),
        (0.1 + 0.2, "General", "0.3"),
        (4006381333931, "0", "4006381333931"),
        (0.075, "0.0%", "7.5%"),
        (5, '0"%"', "5%"),
        (42, '"P-"00000', "P-00042"),
        (42, "000000;@", "000042"),
        (1234.56, '#,##0.0 "kg"', "1234.56 kg"),
        (3, r'General\ "CHF"', "3 CHF"),
        (-9.5, r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_)', "$-9.5"),
        (-9.5, "+0.0;[Red]0.0", "-9.5"),
        (1_200_000, '0.0,,"M"', "1200000"),
        (5, '[>999]0" large";0" small"', "5 small"),
        (0.075, "[Green][>=0]0.0%;[Red]-0.0%", "7.5%"),
        (-0.075, "[Green][>=0]0.0%;[Red]-0.0%", "-7.5%"),
        (5551234567, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(555) 123-4567"),
        (1234, '"A"00"-B"00', "A12-B34"),
        (123456, '"A"00"-B"00', "A1234-B56"),
        (12.5, '"A"00"-B"00', "12.5"),
        (0.375, "# ?/8", "0.375"),
        (9.5, "#,##0.00 [$€-407]", "9.5 €"),
        (9.5, '"$"#,##0.00', "$9.5"),
        (9.5, "[$-409]0.00", "9.5"),
        (False, "General", "FALSE"),
        (dt.date(2024, 2, 1), "dd/mm/yy", "2024-02-01"),
        (dt.datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm", "2024-02-01 09:30:00"),
        (dt.time(9, 30), "h:mm", "09:30:00"),
        (dt.timedelta(hours=26), "[h]:mm", "26:00:00"),
        ("two_x000D_\nlines", "General", "two lines"),
    ]
    book = workbook(["value"], *([value] for value, _, _ in cells))
    for row, (_, pattern, _) in enumerate(cells, 2):
        book.active.cell(row, 1).number_format = pattern
    book.save(folder / "a.xlsx")
    [(text, _)] = passages(folder / "a.xlsx")
    assert text.split("\n")[4:] == [f"| {shown} |" for _, _, shown in cells]


def test_a_formula_gives_its_saved_result_and_hidden_sheets_are_named(folder):
    book = workbook(["saved", "unsaved"], ["=1+1", "=2+2"])
    book.create_sheet("Pay").append(["private"])
    book["Pay"].sheet_state = "hidden"
    book.save(path := folder / "a.xlsx")
    edit(path, SHEET, "<f>1+1</f>", "<f>1+1</f><v>2</v>")

    report, [document] = load(path)
    assert document.content.endswith("| 2 | =2+2 |")
    assert report.incomplete[path] == [
        "these hidden sheets aren't read: Pay",
        "these cells show their formula, since no result was saved: Stock!B2",
    ]


def test_only_the_cells_that_a_sheet_has_count_and_not_what_it_declares(folder):
    book = workbook(["a", "b"], [1, 2])
    book.active["XFD1048576"] = "far"
    book.save(path := folder / "a.xlsx")
    edit(path, SHEET, "</sheetData>", '</sheetData><mergeCells><mergeCell ref="C3:XFC1048575"/></mergeCells>')
    expected = [
        ("Stock\n\n| a | b |  |\n|-|-|-|\n| 1 | 2 |  |\n|  |  | far |", {"sheet": "Stock", "rows": "2-1048576"})
    ]
    assert passages(path) == expected
    edit(path, SHEET, 'ref="A1:XFD1048576"', 'ref="A1"')
    assert passages(path) == expected


def test_json_is_cut_between_its_values_and_each_has_its_path(folder):
    parts = [{"sku": f"{number:03}", "name": "é" * 50} for number in range(3)]
    path = written(folder / "a.json", json.dumps({"parts": parts, "the notes": "word " * 60}))
    first, second, *notes = passages(path, chunk_size=200, chunk_overlap=0)
    lines = [f"$.parts[{index}]: {json.dumps(part, ensure_ascii=False)}" for index, part in enumerate(parts)]
    assert [first, second] == [
        ("\n".join(lines[:2]), {"json_path": "$.parts[0]"}),
        (lines[2], {"json_path": "$.parts[2]"}),
    ]
    assert [text[:20] for text, _ in notes] == ['$["the notes"]: word'] * 2


def test_json_is_read_down_to_its_deepest(folder):
    text = "".join(f'{{"level{depth}":' for depth in range(100)) + f'"{"tea " * 300}"' + "}" * 100
    found = "\n".join(text for text, _ in passages(written(folder / "a.json", text), chunk_overlap=0))
    assert found.count("tea") == 300 and all(f"level{depth}" in found for depth in range(100))


def test_a_bad_line_of_json_lines_is_named_and_the_others_load(folder):
    report, [document] = load(path := written(folder / "a.jsonl", '{"a": "x\u2028y"}\n{"a":\n\n[2]\n'))
    assert (document.content, document.meta_data["rows"]) == ('$: {"a": "x\u2028y"}\n$: [2]', "1-4")
    assert report.incomplete[path] == ["these lines aren't JSON, or are nested more than 100 deep: 2"]


def test_a_text_that_is_split_in_several_windows_loses_and_cuts_no_word(folder):
    words = [f"word{number}" for number in range(WINDOW // 4)]
    found = passages(written(folder / "a.txt", " ".join(words)), chunk_overlap=0)
    assert [word for text, _ in found for word in text.split()] == words
