import json
import os
import sys
from pathlib import Path

import pytest

from tests.cli import agents
from tests.cli.terminal import COMMAND
from tests.support import forkserver
from tests.support.fleet import Program
from tests.support.waiting import wait_until

INPUT, OUTPUT = Path("in.jsonl"), Path("out.jsonl")


def write(*lines):
    INPUT.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def results():
    return [json.loads(line) for line in OUTPUT.read_text().splitlines()]


@pytest.fixture
def batch(cli, client):
    return lambda *options, agent="echo": cli("batch", agent, INPUT, "-o", OUTPUT, *options)


def test_each_line_gets_a_result_in_its_order_and_the_end_counts_them(batch, client):
    write("same", {"id": 7, "message": "fail", "metadata": {"row": 2}, "user_id": "u1"}, "same")

    ran = batch()

    first, failed, last = results()
    assert (first["line"], first["status"], first["content"]) == (1, "COMPLETED", "You said same")
    assert (failed["id"], failed["metadata"], failed["error"]["message"]) == (7, {"row": 2}, "The provider said no.")
    assert client.get(failed["run_id"]).user_id == "u1"
    assert first["run_id"] != last["run_id"]
    assert ran[:2] == (1, "2 answers, 1 failure, 8 tokens. Results are in out.jsonl.\n")
    assert "Line 2 failed: HTTP 400: The provider said no." in ran.err


def test_answers_that_the_token_limit_cut_are_marked_and_counted_each_time(batch):
    write("Hi", "Tell me all")

    for ran in (batch(), batch()):
        assert "cut 1 answer short" in ran.err
    assert [result["finish_reason"] for result in results()] == ["stop", "length"]


def test_again_it_retries_only_failures_though_lines_moved_and_runs_were_pruned(batch, cli):
    write("one", "fail", "two")
    batch()
    failed = results()[1]["run_id"]
    agents.mended.set()
    write("new", "two", "fail", "one")

    assert batch().out.startswith("4 answers, 0 failures, 16 tokens")
    assert [(each["line"], each["content"][9:]) for each in results()] == [
        (1, "new"),
        (2, "two"),
        (3, "fail"),
        (4, "one"),
    ]
    assert results()[2]["run_id"] == failed
    cli("runs", "prune", "--older-than", "0s")
    assert batch().code == 0
    assert agents.asked == {"one": 1, "two": 1, "new": 1, "fail": 2}


def test_killed_in_the_middle_it_pays_for_no_line_twice(batch):
    messages = [f"line {number}" for number in range(40)]
    write(*messages)
    program = Program(
        [*COMMAND, "batch", "echo", INPUT, "-o", OUTPUT, "--concurrency", "4"], Path(), "batch", os.environ
    )
    try:
        wait_until(lambda: len(agents.asked) >= 10, 90, "the batch to be under way")
    finally:
        program.kill()
    with OUTPUT.open("a") as output:
        output.write('{"line": 39, "status": "COMP')

    assert batch().code == 0

    assert [each["content"] for each in results()] == [f"You said {message}" for message in messages]
    assert agents.asked == dict.fromkeys(messages, 1)


def test_a_second_batch_on_the_same_output_is_refused_while_the_first_runs(batch):
    write("Hi")
    first = Program([*COMMAND, "batch", "holder", INPUT, "-o", OUTPUT], Path(), "batch", os.environ)
    try:
        wait_until(OUTPUT.exists, 90, "the batch to be under way")
        assert "Another batch is writing" in batch(agent="holder").mistake
        agents.released.set()
        assert first.process.wait(90) == 0
    finally:
        first.kill()
    assert [each["status"] for each in results()] == ["COMPLETED"]
    assert not list(Path().glob(".*.lock"))


def test_another_output_file_is_another_batch(batch):
    write("hello")

    batch()
    batch("-o", "other.jsonl")

    assert agents.asked == {"hello": 2}


def test_a_paused_line_is_collected_after_its_approval(batch, cli):
    write("Refund it")
    assert batch(agent="refunder")[0] == 3

    cli("runs", "approve", results()[0]["run_id"])

    assert batch(agent="refunder").code == 0
    assert [each["content"] for each in results()] == ["Result: refunded 7"]


def test_a_line_that_the_ledger_refuses_fails_alone(batch):
    write(*({"message": "Hi", "session_id": "owned", "user_id": user} for user in ("a", "b")), "Bye")

    assert batch().out.startswith("2 answers, 1 failure")
    assert "belongs to another user" in results()[1]["error"]["message"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"Hello", "isn't JSON"),
        (b"[1]", "neither a string nor an object"),
        (b'{"prompt": "Hi"}', "unknown field 'prompt'"),
        (b'{"id": 1}', "no message"),
        (b'{"message": "Hi", "priority": "urgent"}', "priority"),
        (b'{"message": "Hi", "images": [{"filepath": "missing.png"}]}', "missing.png"),
        (b'"caf\xe9"', "isn't UTF-8"),
        (b'"' + b"x" * 1_000_001 + b'"', "MAX_MESSAGE_BYTES"),
        (b"[" * 100_000, "MAX_JSON_DEPTH"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_before_anything_starts(batch, client, line, cause):
    INPUT.write_bytes(b'{"message": "Good", "tags": ["unstarted"]}\n\n' + line)

    mistake = batch().mistake

    assert mistake.startswith("Error: in.jsonl, line 3: ")
    assert cause in mistake
    assert client.list(tag="unstarted") == []
    assert not OUTPUT.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_any_other(batch, encoding):
    INPUT.write_bytes('"café"\r\n \r\n{"Message": "a\u2028b"}'.encode(encoding))

    batch()

    found = [json.loads(line) for line in OUTPUT.read_bytes().splitlines()]
    assert [(each["line"], each["content"]) for each in found] == [(1, "You said café"), (3, "You said a\u2028b")]


def test_a_file_that_is_not_a_batchs_own_is_never_overwritten(batch):
    write("Hello")
    OUTPUT.write_text("My thesis")

    assert "out.jsonl is left as it is" in batch().mistake
    assert "other than the input" in batch("-o", INPUT).mistake
    assert "folder is missing" in batch("-o", "nowhere/out.jsonl").mistake
    assert (OUTPUT.read_text(), INPUT.read_text()) == ("My thesis", '"Hello"\n')


def test_the_answers_of_another_batch_are_never_overwritten(batch):
    write("Monday")
    batch()

    assert "out.jsonl is left as it is" in batch(agent="structured").mistake
    write("Tuesday")
    assert "out.jsonl is left as it is" in batch().mistake
    assert [each["content"] for each in results()] == ["You said Monday"]


TEN_THOUSAND_LINES = """
import tracemalloc
from contextlib import closing
from pathlib import Path

from agent_workers.cli.batch.json_output import JsonOutput
from agent_workers.cli.batch.lines import Lines
from agent_workers.cli.batch.results import ResultFile

text = "x" * 500
tracemalloc.start()
with closing(Lines("echo")) as lines:
    result_file = ResultFile(Path("out.jsonl"), JsonOutput([]), lines)
    for number in range(1, 10_001):
        lines.add(number, {"message": text}, [text])
    for line in lines.unanswered():
        result_file.record(line, {"status": "COMPLETED", "content": text})
    result_file.rewrite()
print(tracemalloc.get_traced_memory()[1])
"""


def test_ten_thousand_lines_and_their_results_stay_out_of_memory():
    """In a process of its own, since tracemalloc would count the worker's threads too."""
    peak = int(forkserver.output_of([sys.executable, "-c", TEN_THOUSAND_LINES]))

    assert len(results()) == 10_000
    assert peak < 500_000
