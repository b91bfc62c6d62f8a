"""Slips in finding and deleting runs, which must be named and must delete nothing."""

import uuid

import pytest
from pydantic import BaseModel

from tests.scenarios.scripts import make


class Verdict(BaseModel):
    ok: bool


def test_an_argument_of_the_wrong_kind_is_named(stage):
    client = stage.client
    for slip, words in [
        (lambda: client.forget_user(42), "user_id must be text, not int"),
        (lambda: client.delete_session(None), "session_id must be text"),
        (lambda: client.get(uuid.uuid4()), "run_id must be text, not UUID"),
        (lambda: client.list_sessions(user_id=42), "user_id must be text"),
        (lambda: client.list(tag=2026), "tag must be text"),
        (lambda: client.list(status="failed"), "status must be one of .*error"),
        (lambda: client.submit_many("Ada", {"role": "user", "content": "Hi"}), "a list of messages"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            slip()


def test_runs_that_are_listed_by_their_agent_have_its_response_model(stage):
    judge = make({"ok": True}, response_model=Verdict)
    stage.submit(judge)
    stage.submit(make(name="Other"))
    stage.work()
    assert [run.result(0).content for run in stage.client.list(agent=judge)] == [Verdict(ok=True)]
