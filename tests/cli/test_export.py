import io
import json
import sys

from agent_core.testing import replay
from tests.cli import agents


def test_a_printed_run_is_readable_and_can_be_replayed(cli, client, tmp_path):
    run = client.submit("leader", "Grüße \x9b\u202e")
    content = run.result().content

    printed = cli("runs", "export", run.run_id).out

    assert json.loads(printed) == run.export()
    assert '\n    "message": "Grüße \\u009b\\u202e",\n' in printed
    (path := tmp_path / "run.json").write_text(printed, "utf-8")
    [leader] = (agent for agent in agents.AGENTS if agent.name == "leader")
    assert replay(leader, path, strict=True).content == content
    assert "There is no run" in cli("runs", "export", run.run_id, "--tenant", "another").mistake


def test_an_output_with_another_encoding_gets_escapes(cli, client, monkeypatch):
    run = client.submit("echo", "Grüße 你好")
    run.result()
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    cli("runs", "export", run.run_id)
    assert json.loads(out.buffer.getvalue())["run"]["message"] == "Grüße 你好"
