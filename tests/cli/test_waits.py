"""Workflows, waits, signals and messages on the command line."""

import json
import re
from datetime import timedelta
from pathlib import Path

from tests.cli import agents
from tests.cli.terminal import at_terminal
from tests.support.waiting import wait_until

TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC \(in [\w ]+\)"


def test_a_waiting_run_is_listed_shown_signalled_and_answered(cli, client):
    run = client.submit("purchase", {"item": "tea"})
    [wait] = wait_until(run.waiting_for)
    client.submit("invert", 4).result(60)

    assert [each["run_id"] for each in json.loads(cli("runs", "list", "--waiting", "--json").out)] == [run.run_id]
    assert re.search(r"invert +completed .* 4\n", cli("runs", "list").out)
    shown = cli("runs", "show", run.run_id).out
    assert re.search(
        rf"✓ step email.*○ signal reply:tea.*Waiting  for the signal “reply:tea”, until {TIME}", shown, re.S
    )
    assert json.loads(cli("runs", "show", run.run_id, "--json").out)["waiting_for"] == [wait.to_dict()]
    assert "no model" in cli("runs", "send", run.run_id, "Hurry").mistake

    assert cli("signal", "reply:tea", "for another", "--tenant", "other").code == 0
    assert cli("signal", "reply:tea", "40").code == 0
    assert "another value" in cli("signal", "reply:tea", '"40"').mistake
    assert "key" in cli("signal", "").mistake
    assert re.search(rf"Paused: “Buy for 40\?” awaits an answer until {TIME}", cli("runs", "watch", run.run_id).err)
    assert "○ expiry" in cli("runs", "show", run.run_id).out
    assert cli("runs", "reject", run.run_id).out == "Rejected “Buy for 40?”.\n"
    assert json.loads(cli("runs", "watch", run.run_id).out) == {"price": 40, "bought": False}


def test_a_terminal_is_told_of_a_wait_and_asked_the_question(cli, client):
    with at_terminal("run", "purchase", '{"item": "jam"}') as terminal:
        terminal.wait_for("○ waiting for the signal “reply:jam”, until")
        cli("signal", "reply:jam", "a song")
        terminal.answer("Buy for a song? [y/N]", "y")

        assert terminal.finish() == 0
    assert "Answer by" in terminal.output
    assert '"bought": true' in terminal.output
    assert "purchase(" not in terminal.output


def test_a_message_is_sent_into_a_run_until_it_ends(cli, client):
    run = client.submit("holder", "Wait")
    wait_until(lambda: any(step.name == "hold" for step in run.steps()))
    assert cli("runs", "send", run.run_id, "Hurry").code == 0
    agents.released.set()

    assert run.result(60).content == "Result: Hurry"
    assert run.run_id in cli("runs", "send", run.run_id, "Again").mistake
    assert "empty" in cli("runs", "send", run.run_id, " ").mistake


def test_a_run_that_starts_later_says_when(cli, client):
    run = client.submit("echo", "Later", start_at=timedelta(days=1))
    assert re.search(rf"Waiting  to start at {TIME}", cli("runs", "show", run.run_id).out)
    run.cancel()


def test_a_batch_gives_a_workflow_any_json(cli, client):
    Path("in.jsonl").write_text('2\n{"message": 0}\n{"message": 4, "start_at": "PT0S"}\n')
    assert cli("batch", "invert", "in.jsonl", "-o", "out.jsonl").out.startswith("2 answers, 1 failure")
    assert [json.loads(line)["content"] for line in Path("out.jsonl").read_text().splitlines()] == [0.5, "", 0.25]


def test_show_draws_the_children_that_need_a_look_and_counts_the_rest(cli, client, monkeypatch):
    monkeypatch.setattr("agent_workers.cli.runs.tree._MOST_CHILDREN", 2)
    run = client.submit("invert_all", [1, 2, 4, 0])
    run.result(60)

    shown = cli("runs", "show", run.run_id).out
    assert sorted(re.findall(r"(.) child invert", shown)) == ["✓", "✗"]
    assert "… and 2 more child runs: 2 completed" in shown
    assert "Message  [1,2,4,0]" in shown
    steps = json.loads(cli("runs", "show", run.run_id, "--json").out)["steps"]
    assert [step["child"]["agent"] for step in steps if "child" in step] == ["invert"] * 4
