import io
import json
import sys

from tests.cli import agents


def test_retry_all_shows_the_count_and_acts_only_once_someone_agrees(cli, client, monkeypatch):
    run = client.submit("echo", "fail in bulk")
    list(run.events())
    agents.mended.set()
    command = ("runs", "retry-all", "--text", "IN BULK", "--since", "2h", "--failed-model", "scripted")
    assert [each["run_id"] for each in json.loads(cli("runs", "list", "--json", *command[2:]).out)] == [run.run_id]

    for typed in "n\n", "\n", "":
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        declined = cli(*command)
        assert (declined.code, declined.out.strip()) == (1, "Found 1 failed run to retry.")
        assert "pass --yes" in declined.err
    assert run.status().name == "error"

    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert "Retried 1 run." in cli(*command).out
    assert run.result(60).content == "You said fail in bulk"
    assert cli(*command) == (0, "Found 0 failed runs to retry.\n", "")


def test_cancel_all_needs_a_filter_and_no_terminal_with_yes(cli, client):
    run = client.submit("patient", "Go", tags=["doomed"])

    assert "empty filter" in cli("runs", "cancel-all", "--yes").mistake
    assert "tag is empty" in cli("runs", "cancel-all", "--yes", "--tag", "").mistake
    assert "since must be" in cli("runs", "list", "--since", "yesterday").mistake
    assert cli("runs", "cancel-all", "--yes", "--tag", "doomed").out.splitlines() == [
        "Found 1 unfinished run to cancel.",
        "Cancelled 1 run.",
    ]
    assert run.status().name == "cancelled"
