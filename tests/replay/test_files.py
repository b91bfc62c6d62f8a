"""The exported file: from real workers to a replay, as version 1 wrote it, and as people save it."""

import json
from pathlib import Path

import pytest

from agent_core import RunStatus, workflow
from agent_core.testing import replay
from agent_workers.testing import embedded
from tests.release import agents as released
from tests.release.restore import LEDGERS, restored
from tests.replay.shop import complain, shop

VERSION_1 = Path(__file__).with_name("version-1.json")


def assert_replays(path):
    for options in ({"strict": True}, {"live": "model"}):
        response = replay(shop(), path, **options)
        assert response.content == "Let me look.\n\nYour 40 € are on their way."
        assert [tool.result for tool in response.tools] == [
            "Order 7 cost 40 EUR.",
            "Back on Monday.\n[File: label.txt, text/plain, 5 bytes]",
            "Paid.\n",
        ]
        assert [file.content for file in response.files] == [b"label"]


def test_a_run_on_workers_is_exported_and_replayed(postgres, save):
    with (
        postgres.scratch_database(migrated=True) as database_url,
        embedded(shop(), database_url=database_url) as client,
    ):
        path = save(complain(client))

    run = json.loads(path.read_text())["run"]
    assert (run["message"], run["user_id"], run["tags"]) == ("Refund order 7.", "u1", ["web"])
    assert run["failed_attempts"] == [{"kind": "model", "name": "scripted", "error": "HTTP 503: The model is down."}]
    assert run["replies"][0]["calls"][0]["session_state"] == {"appended": {"seen": [7]}}
    [refund] = run["replies"][1]["calls"][0]["runs"][0]["replies"][0]["calls"]
    assert refund["arguments"] == {"order_id": 7, "amount": 400}
    assert refund["answer"] == {"decision": "approved", "by": "finance", "arguments": {"order_id": 7, "amount": 40}}
    assert_replays(path)


def test_version_1_is_still_replayed():
    assert_replays(VERSION_1)


@pytest.mark.parametrize(
    "ledger", [path for path in LEDGERS if path.stem.startswith("0.1.0")], ids=lambda path: path.stem
)
def test_the_runs_of_the_first_release_are_exported_and_replayed(ledger, request, tmp_path, save):
    url = restored(ledger, request, tmp_path)
    chat, refunds, _ = released.on_workers()
    with embedded([chat, refunds], database_url=url) as client:
        finished, paused = save(client.list(tag="kept")[0]), save(client.get("paused"))
        running = save(client.get("running"))

    assert replay(chat, finished).content == "Noted"
    assert replay(chat, finished, live="model").messages[-2].images == [released.PICTURE]
    assert replay(refunds, paused).status is RunStatus.paused
    assert json.loads(running.read_text())["run"]["last_session_state"]["packed"] == ["tea"]
    released.may_finish.set()
    with pytest.warns(match="lacks the session state"), pytest.raises(AssertionError, match="status was running"):
        replay(released.on_workers()[2], running)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_that_a_shell_saved_is_the_same(tmp_path, encoding):
    (path := tmp_path / "run.json").write_text(VERSION_1.read_text("utf-8"), encoding, newline="\r\n")
    assert_replays(str(path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "isn't JSON"),
        (b'{"version": 1, "run": "\xe9"}', "isn't JSON .*utf-8"),
        (b"[" * 100_000, "isn't JSON"),
        (b"[]", "no whole number as its `version`"),
        (b'{"version": "2030.01.31"}', "no whole number as its `version`"),
        (b'{"version": 1}', "run: Field required"),
        (VERSION_1.read_bytes().replace(b'"result"', b'"reslut"'), "run.replies.0.calls.0.reslut"),
        (b'{"version": 2, "runs": []}', "has version 2, and this release reads exports up to version 1"),
    ],
    ids=range(8),
)
def test_another_file_is_refused_with_the_cause(tmp_path, content, cause):
    (path := tmp_path / "run.json").write_bytes(content)
    with pytest.raises(ValueError, match=f"run.json .*{cause}"):
        replay(shop(), path)


def test_wrong_arguments_are_named():
    @workflow
    def flow(message: str) -> str:
        return message

    with pytest.raises(FileNotFoundError, match=r"gone\.json"):
        replay(shop(), "gone.json")
    with pytest.raises(TypeError, match="the Agent first"):
        replay(VERSION_1, shop())
    with pytest.raises(ValueError, match="""live must be "tools" or "model", not 'both'"""):
        replay(shop(), VERSION_1, live="both")
    with pytest.raises(ValueError, match='needs live="tools"'):
        replay(shop(), VERSION_1, live="model", strict=True)
    with pytest.raises(ValueError, match="has no model"):
        replay(flow, VERSION_1, live="model")
    with pytest.raises(ValueError, match="a run of an agent with a model, and 'flow' is a workflow"):
        replay(flow, VERSION_1)
