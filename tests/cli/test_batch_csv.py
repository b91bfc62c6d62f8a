import codecs
import csv
import io
import json
import os
from pathlib import Path

import pytest

from agent_workers.cli.batch.csv_output import MAX_ANSWER_COLUMNS
from agent_workers.cli.batch.template import Template
from agent_workers.cli.shared.csv_rows import csv_row
from tests.cli import agents
from tests.cli.terminal import COMMAND
from tests.support.fleet import Program
from tests.support.waiting import wait_until

INPUT, OUTPUT = Path("in.csv"), Path("out.csv")
OURS = ["tokens", "cost", "error", "run_id", "batch_key"]


def write(*rows, path=INPUT, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def table(path=OUTPUT, delimiter=","):
    return list(csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""), delimiter=delimiter))


def column(name):
    header, *rows = table()
    return [row[header.index(name)] for row in rows]


@pytest.fixture
def batch(cli, client):
    def run(*options, agent="echo", message="{text}"):
        return cli("batch", agent, INPUT, "--message", message, "-o", OUTPUT, *options)

    return run


def test_the_output_has_the_inputs_columns_then_each_rows_result(batch, client):
    INPUT.write_bytes("SKU;Text;\r\n007;Café, {big};\r\n;;\r\nfail;x\r\n007;Café, {big};\r\n".encode("utf-8-sig"))

    ran = batch(message="{sku}: {text}")

    header, first, failed, last = table()
    assert header == ["SKU", "Text", "status", "answer", *OURS]
    assert first[:7] == last[:7] == ["007", "Café, {big}", "COMPLETED", "You said 007: Café, {big}", "8", "", ""]
    assert failed[:7] == ["fail", "x", "ERROR", "", "0", "", "The provider said no."]
    assert first[7] != last[7]
    assert client.get(first[7]).result().content == first[3]
    assert OUTPUT.read_bytes().startswith(codecs.BOM_UTF8)
    assert ran[:2] == (1, "2 answers, 1 failure, 16 tokens. Results are in out.csv.\n")
    assert "Row 4 failed" in ran.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{unit  PRICE} { a.b }", "1 2"),
        ("{0}{x:y!r}{a[0]}", "345"),
        ('{{"n": {0}}} {{0}}', '{"n": 3} {0}'),
        ("{GRÖSSE}", "{0}"),
    ],
)
def test_a_template_takes_all_between_braces_as_a_name(text, message):
    header = ["Unit price", "a.b", "0", "x:y!r", "a[0]", "Gro\u0308ße"]

    assert Template(text, header).fill(["1", "2", "3", "4", "5", "{0}"]) == message


@pytest.mark.parametrize(
    ("data", "message", "cause"),
    [
        (b"sku,text\n1,a", "{txet}", "unknown column {txet}. The first row must name the columns, and it has {sku}, {"),
        (b"sku,text\n1,a", "{text.__class__}", "unknown column"),
        (b",text\n1,a", "{}", "unknown column {}"),
        (b"sku,text\n1,a", "{text", "write {{ or }}"),
        (b"sku,text\n1,a", "Hello", "names no column"),
        (b"text,Text\n1,a", "{text}", "both column 1 and 2"),
        (b"sku,text\n1,a\n\n2,b, c", "{text}", "row 4 has 3 cells, and the header 2 columns"),
        (b'sku,text\n1,a\n2,"b\n3,c', "{text}", "row 3 has a cell that starts with a quote"),
        (b"sku,text\n1,a\n2,caf\xe9\n", "{text}", "line 3 isn't UTF-8"),
        (b"PK\x03\x04", "{text}", "it is a workbook"),
        (b"text\na\n" + b"x" * 1_000_001, "{text}", "MAX_MESSAGE_BYTES"),
        (b"sku,text\n", "{text}", "has no rows"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_before_anything_starts(batch, client, data, message, cause):
    INPUT.write_bytes(data)
    newest = [run.run_id for run in client.list(limit=1)]

    assert cause in batch(message=message).mistake
    assert [run.run_id for run in client.list(limit=1)] == newest
    assert not OUTPUT.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.CSV -o out.csv", "needs a --message"),
        ("in.jsonl --message {a} -o out.csv", "--message is for CSV"),
        ("in.xlsx --message {a} -o out.csv", "is a workbook"),
        ("in.csv --message {a} -o out.xlsx", "would be a workbook"),
        ("in.csv --message {a} -o out.tsv --semicolons", "--semicolons is for"),
        ("in.csv --message {a} -o in.csv", "other than the input"),
        ("in.csv --message {a} -o -", "must be an ordinary file"),
    ],
)
def test_options_that_do_not_fit_the_files_are_refused(cli, arguments, cause):
    Path(arguments.split()[0]).write_text('"a"\nOne\n')

    assert cause in cli("batch", "echo", *arguments.split()).mistake


@pytest.mark.parametrize("text", ['"Hi"\n', '\ufeff"Hi"\r\n\r\n{"message": "Ho"}'])
def test_json_lines_that_is_named_like_a_spreadsheet_runs_without_a_template(cli, client, text):
    INPUT.write_text(text)

    ran = cli("batch", "echo", INPUT, "-o", "out.jsonl")

    assert (ran.code, agents.asked["Hi"]) == (0, 1)
    assert "in.csv is read as JSON Lines" in ran.err


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_it_resumes_an_output_of_the_first_release_whatever_its_name(cli, client, name):
    Path("in.jsonl").write_text('"one"\n"two"\n')
    old = {
        "line": 1,
        "status": "COMPLETED",
        "content": "Kept",
        "tokens": 4,
        "run_id": "r",
        "key": "759638f670267aaf3970b778-1",
    }
    Path(name).write_text(json.dumps(old) + '\n{"line": 2, "sta')

    assert cli("batch", "echo", "in.jsonl", "-o", name).code == 0

    first, second = map(json.loads, Path(name).read_text().splitlines())
    assert (first, second["content"], agents.asked) == (old, "You said two", {"two": 1})


def test_a_text_of_several_lines_keeps_its_indentation_and_a_value_loses_its_padding(batch):
    code = "  a = 1\n  b = 2\n"
    write(["sku", "text"], [" 007 ", code])

    for _ in range(2):
        batch(message="{sku}:{text}")
        assert table()[1][:4] == ["007", code, "COMPLETED", f"You said 007:{code}"]


def test_each_field_gets_a_column_and_no_name_is_used_twice(batch):
    first = {"city": "Oslo", "status": "open", "answer": -1.5, "=tags": ["é", {"a": None}], "ok": True, "none": None}
    write(
        ["Status", "City", "", "answer", "text"],
        ["new", "Rome", "unnamed", "mine", json.dumps(first)],
        ["", "", "", "", '"Plain"'],
        ["", "", "", "", '{"late": 1}'],
    )

    batch("--concurrency", "1", agent="parse")

    header, *rows = table()
    assert header[:6] == ["Status", "City", "", "answer", "text", "run_status"]
    assert header[6:] == ["answer_city", "answer_status", "run_answer", "'=tags", "ok", "none", "late", *OURS]
    assert rows[0][:4] == ["new", "Rome", "unnamed", "mine"]
    assert [row[6:13] for row in rows] == [
        ["Oslo", "open", "-1.5", '["é", {"a": null}]', "true", "", ""],
        ["", "", "Plain", "", "", "", ""],
        ["", "", "", "", "", "", "1"],
    ]
    before = OUTPUT.read_bytes()
    assert "3 of 3 answers already" in batch(agent="parse").err
    assert OUTPUT.read_bytes() == before


def test_a_response_model_has_its_fields_in_place_of_the_answer(batch):
    write(["text"], ["Where?"])

    batch(agent="structured")

    assert (table()[0], column("name")) == (["text", "status", "name", *OURS], ["Oslo"])


def test_an_answer_with_too_many_fields_stays_whole(batch):
    answer = json.dumps(dict.fromkeys(range(MAX_ANSWER_COLUMNS + 1), 0))
    write(["text"], [answer])

    batch(agent="parse")

    assert column("answer") == [answer]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@A1", " \t=1", "\n=1", "\u200b=1", "\uff1d1", "-1e", "- item"])
def test_a_cell_that_could_be_a_formula_gets_an_apostrophe(text):
    assert next(csv.reader([csv_row([text])])) == [f"'{text}"]


def test_other_cells_stay_as_they_are_and_cannot_be_split():
    assert csv_row(["-4", "-1.5e3", -2, 1e-7, "a=b", None]) == "-4,-1.5e3,-2,0.0000001,a=b,"
    assert csv_row(["a;=1", "a\t=1", "a\r=1\x1b"]) == '"a;=1","a\t=1",a\\r=1\\x1b'


def test_formulas_are_guarded_in_the_header_the_input_and_the_answer_once(batch):
    write(["=name", "text"], ["@SUM(A1)", '"=1+1"'])

    for _ in range(2):
        assert batch(agent="parse").code == 0
        assert column("'=name") + column("answer") == ["'@SUM(A1)", "'=1+1"]


def test_a_row_without_a_whole_answer_says_why(batch, cli):
    write(["sku", "text"], ["1", "Refund it"], ["2", "And this"], ["3", ""])
    assert batch(agent="refunder").code == 3
    assert column("error")[0] == "Paused: refund(order_id=7) awaits approval."
    cli("runs", "approve", column("run_id")[0])
    cli("runs", "cancel", column("run_id")[1])
    wait_until(lambda: "1 answer, 0 failures, 1 cancelled, 1 skipped" in batch(agent="refunder").out)

    assert column("status") == ["COMPLETED", "CANCELLED", "SKIPPED"]
    assert column("error") == ["", "The run was cancelled.", "The cells that --message names are empty."]


def test_rows_that_may_not_be_data_are_pointed_out(batch):
    write(["text", "price"], ["", "$"], ["Total", "1"], ["Total:", "1"])

    ran = batch()

    assert (ran.code, column("status")) == (0, ["SKIPPED", "COMPLETED", "COMPLETED"])
    assert ran.err.splitlines() == [
        "The last row, 4, looks like a row of totals. It is run like any other.",
        "Row 2 was skipped. The cells that --message names are empty.",
    ]


def test_cut_answers_and_cells_too_long_for_excel_are_reported_each_time(batch):
    write(["text", "more"], ["Tell me all", "x" * 40_000])

    for ran in (batch(), batch()):
        assert "cut 1 answer short" in ran.err
        assert "32,767 characters, and the output has one in 1 row" in ran.err
    assert "token limit" in column("error")[0]


def test_it_resumes_from_an_output_that_a_spreadsheet_has_saved_again(batch, cli):
    write(["sku", "text"], ["007", "one"], ["008", "fail"], ["009", "two"], ["010", "gone"])
    batch()
    header, *rows = table()
    rows[0][3], rows[0][5] = "Corrected", "1,5E-05"
    write(header, *([int(row[0]), *row[1:]] for row in reversed(rows)), path=OUTPUT, delimiter=";")
    cli("runs", "prune", "--older-than", "0s")
    agents.mended.set()
    write(["cost", "TEXT", "SKU"], ["1", "two", "009"], ["2", "new", "011"], ["3", "fail", "008"], ["4", "one", "007"])

    assert batch().code == 0

    assert column("SKU") == ["009", "011", "008", "007"]
    assert column("answer") == ["You said two", "You said new", "You said fail", "Corrected"]
    assert column("run_cost") == ["", "", "", "0.000015"]
    assert agents.asked == {"one": 1, "two": 1, "gone": 1, "new": 1, "fail": 2}


def test_an_output_that_a_crash_cut_short_is_mended(batch, cli):
    write(["text"], ["first"], ['é,\n"'])
    batch()
    cli("runs", "prune", "--older-than", "0s")
    whole = OUTPUT.read_bytes()
    start = whole.index('"é'.encode())

    for end in (start + 2, start + 5, start + 15, len(whole) - 3):  # in a letter, in quotes, in a cell and in the key
        OUTPUT.write_bytes(whole[:end])
        assert "has 1 of 2 answers already" in batch().err
        assert column("answer") == ["You said first", 'You said é,\n"']
    assert agents.asked["first"] == 1


def test_killed_in_the_middle_it_pays_for_no_row_twice(batch):
    texts = [json.dumps({"n": number}) for number in range(30)]
    write(["text"], *([text] for text in texts))
    arguments = ["batch", "parse", INPUT, "--message", "{text}", "-o", OUTPUT, "--concurrency", "4"]
    program = Program([*COMMAND, *arguments], Path(), "batch", os.environ)
    try:
        wait_until(lambda: len(agents.asked) >= 10, 90, "the batch to be under way")
    finally:
        program.kill()

    assert "answers already" in batch(agent="parse").err

    assert column("n") == [str(number) for number in range(30)]
    assert agents.asked == dict.fromkeys(texts, 1)


def test_an_output_that_would_lose_something_is_left_as_it_is(batch):
    write(["text"], ["café"])
    batch()
    whole = OUTPUT.read_bytes()

    assert "all its answers are to other messages" in batch(message="Say {text}").mistake
    for saved, cause in [
        (whole.replace(b"batch_key", b"batch_key,Checked"), "column 'checked' isn't in the input"),
        (whole.replace(b"]\r\n", b"],a note\r\n"), "row 2 has more cells"),
        (whole.replace(b",answer,", b","), "it has no answers"),
        (whole.replace(b",4,,", b",4,$0.00,"), "isn't a plain number"),
        (whole.decode("utf-8-sig").encode("cp1252"), "isn't UTF-8"),
        (b"text\nMy list\n", "no column 'batch_key'"),
        (b'"My thesis', "starts with a quote"),
    ]:
        OUTPUT.write_bytes(saved)
        assert cause in batch().mistake
        assert OUTPUT.read_bytes() == saved


def test_the_outputs_name_and_semicolons_pick_its_format(batch, cli):
    write(["n", "n", "text"], ["007", "=1", "1.5"])
    Path("in.jsonl").write_text('{"id": 7, "message": "Hi", "metadata": {"a": 1}}')

    batch("--semicolons", agent="parse")
    batch("-o", "out.tsv", agent="parse")
    batch("-o", "out.jsonl", agent="parse")
    cli("batch", "echo", "in.jsonl", "-o", "other.csv")

    assert table(delimiter=";")[1][:5] == ["007", "'=1", "1.5", "COMPLETED", "1,5"]
    assert table(Path("out.tsv"), "\t")[1][:5] == ["007", "'=1", "1.5", "COMPLETED", "1.5"]
    result = json.loads(Path("out.jsonl").read_text())
    assert (result["line"], result["content"]) == (2, 1.5)
    assert result["columns"] == {"n": "007", "n#2": "=1", "text": "1.5"}
    assert [row[:5] for row in table(Path("other.csv"))] == [
        ["id", "message", "metadata", "status", "answer"],
        ["7", "Hi", '{"a": 1}', "COMPLETED", "You said Hi"],
    ]
