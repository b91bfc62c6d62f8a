"""A medium is stored once, and lasts as long as a run or a session needs it."""

import hashlib
import json
import os

import pytest
import sqlalchemy as sa

from agent_core import File, Image, Message, RetryAgentRun, SqliteStorage
from agent_core.testing import call
from agent_workers import RunRequest
from agent_workers.client.admission import _fingerprint
from tests.scenarios.scripts import make, transfer
from tests.support.services import Redis

PHOTO = os.urandom(1_100_000)
"""Large enough to be read in pieces."""


def copies(stage):
    sessions = "aw_kept_media" if stage.ledger.is_postgresql else "aw_sessions_media"
    query = f"SELECT length(content) FROM aw_media UNION ALL SELECT length(content) FROM {sessions}"
    with stage.ledger.connect() as connection:
        return sum(connection.scalars(sa.text(query))) / len(PHOTO)


def photos(messages):
    return [image.content for message in messages for image in message.images or ()]


def show(stage, agent, photo=PHOTO, session_id="album"):
    run = stage.submit(agent, images=[Image(content=photo)], session_id=session_id)
    stage.work()
    return run


def prune(stage):
    return stage.client._backend.prune(-1)


@pytest.fixture(scope="module")
def redis_url():
    with Redis() as server:
        yield server.url


@pytest.fixture
def stage(stage, redis_url):
    """With a Redis, which deleting needs."""
    backend = stage.client._backend
    publish, backend.broker = backend.broker.commands, type(backend.broker)(redis_url, 60)
    backend.broker.commands = publish
    return stage


def test_a_session_and_its_runs_share_one_copy_until_the_session_is_deleted(stage):
    agent = make("Nice", add_history_to_messages=True)
    assert photos(show(stage, agent).result(0).messages) == [PHOTO]
    show(stage, agent)
    assert copies(stage) == 1

    assert (prune(stage), copies(stage)) == (2, 1)
    stage.submit(agent, "And now?", session_id="album")
    stage.work()
    assert (photos(agent.model.requests[-1].messages), copies(stage)) == ([PHOTO, PHOTO], 1)

    stage.client.delete_session("album")
    assert copies(stage) == 0


def test_deleting_a_pruned_session_removes_its_media_and_no_others(stage):
    agent = make("Nice")
    show(stage, agent)
    show(stage, agent, session_id="other")
    prune(stage)
    stage.client.delete_session("album")
    assert copies(stage) == 1
    assert photos(stage.ledger.sessions.runs("other")[0].messages) == [PHOTO]


def test_a_members_session_shares_its_leaders_copy(stage):
    def snap() -> str:
        raise RetryAgentRun("Look", user_message=Message(role="user", images=[Image(content=PHOTO)]))

    show(stage, make(transfer("clerk"), "Done", team=[make(call("snap"), "Seen", name="clerk", tools=[snap])]))
    assert (prune(stage), copies(stage)) == (1, 1)
    stage.client.delete_session("album")
    assert copies(stage) == 0


def printer(**options):
    def export() -> list:
        return [File(content=PHOTO, filename="a.bin"), Image(content=PHOTO)]

    return make(call("export"), call("export"), "Done", tools=[export], **options)


@pytest.mark.parametrize("erase", [prune, lambda stage: stage.client.delete_session("album")])
def test_the_files_of_tools_are_stored_once_and_go_with_their_runs(stage, erase):
    agent = make(transfer("clerk"), "Done", team=[printer(name="clerk")])
    runs = [stage.submit(agent, session_id="album") for _ in range(2)]
    stage.work()
    assert [file.content for run in runs for file in run.result(0).files] == [PHOTO] * 4
    assert copies(stage) == 1
    assert max(stage.rows(sa.text("SELECT max(length(later_records)) FROM aw_journal_entries"))[0]) < 2000

    erase(stage)
    assert (copies(stage), stage.rows(sa.text("SELECT * FROM aw_files"))) == (0, [])


def test_a_file_outlasts_another_run_that_returned_it_and_leaves_a_users_copy_alone(stage):
    older = show(stage, agent := printer())
    newer = show(stage, agent)
    with stage.ledger.transaction() as connection:
        connection.execute(sa.text("UPDATE aw_runs SET updated_at = 1 WHERE run_id = :id"), {"id": older.run_id})

    assert stage.client._backend.prune(3600) == 1
    assert [file.content for file in newer.result(0).files] == [PHOTO] * 2
    assert (prune(stage), copies(stage)) == (1, 1)
    assert photos(stage.ledger.sessions.runs("album")[0].messages) == [PHOTO]


def test_an_agents_own_storage_keeps_its_own_copy(stage, tmp_path):
    storage = SqliteStorage("sessions", db_file=tmp_path / "own.db")
    show(stage, make("Nice", storage=storage))
    assert (prune(stage), copies(stage)) == (1, 0)
    assert photos(storage.runs("album")[0].messages) == [PHOTO]


@pytest.mark.parametrize("size", [0, 512 * 1024, 512 * 1024 + 1])
def test_media_at_the_edges_of_a_piece_come_back_whole(stage, size):
    assert photos(show(stage, make("Nice"), PHOTO[:size]).result(0).messages) == [PHOTO[:size]]
    assert photos(stage.ledger.sessions.runs("album")[0].messages) == [PHOTO[:size]]


def test_the_fingerprint_of_media_is_the_one_that_the_first_release_stored():
    fields = {"images": [{"content": PHOTO.hex()}], "message": "Hi", "on_busy": "queue", "priority": "normal"}
    whole = hashlib.sha256(json.dumps(["eyes", fields], sort_keys=True).encode()).hexdigest()
    assert _fingerprint("eyes", RunRequest("Hi", images=[Image(content=PHOTO)])) == whole
