"""Cuts, files and costs on the command line."""

import json
import re
from pathlib import Path

from agent_core.support.amounts import money

FILES = {"a.txt": b"first", "a-2.txt": b"second"}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_run_and_show_save_the_files_and_replace_nothing(cli, client):
    ran = cli("run", "exporter", "Go", "--output-dir", "new/out")
    assert (ran.code, contents("new/out"), list(map(str, Path("new").iterdir()))) == (0, FILES, ["new/out"])
    assert "Saved new/out/a-2.txt" in ran.err

    [run] = client.list(agent="exporter", limit=1)
    Path("new/out/a.txt").write_bytes(b"mine")
    for _ in range(2):
        shown = cli("runs", "show", run.run_id, "--output-dir", "new/out", "--json")
        assert contents("new/out") == {"a.txt": b"mine", "a-2.txt": b"second", "a-3.txt": b"first"}
    assert {"filename": "a.txt", "mime_type": "text/plain", "size": 5} in json.loads(shown.out)["files"]


def test_a_folder_that_cannot_be_made_is_refused_before_the_run(cli, client):
    Path("taken").touch()
    for folder in ("taken", "taken/below"):
        assert "--output-dir" in cli("run", "exporter", "Go", "--user", "never", "--output-dir", folder).mistake
    assert "runs show" in cli("run", "exporter", "Go", "--user", "never", "--output-dir", "out", "--detach").mistake
    assert client.list(user_id="never") == []


def test_show_and_a_batch_give_the_cost_or_say_that_it_is_unknown(cli, client):
    priced, unpriced = client.submit("exporter", "Go"), client.submit("echo", "Go")
    cost, _ = priced.result().cost, unpriced.result()
    assert re.search(rf"Cost +{re.escape(money(cost))}\n", cli("runs", "show", priced.run_id).out)
    assert re.search(r"Cost +unknown\n", cli("runs", "show", unpriced.run_id).out)

    Path("in.jsonl").write_text('"Go"\n"On"\n')
    for _ in range(2):  # the second time, the costs come from the results' file
        assert f"tokens, {money(2 * cost)}." in cli("batch", "exporter", "in.jsonl", "-o", "out.jsonl").out


def test_a_cut_is_told_and_drawn(cli, client):
    assert "✂ Cleared 5 tool results: about" in cli("run", "reader", "Go").err
    [run] = client.list(agent="reader")
    shown = cli("runs", "show", run.run_id).out
    assert re.search(r"✓ compact windowed.*\n│ +Cleared 5 tool results", shown)
    assert "measure" not in shown
