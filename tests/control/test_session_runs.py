"""Who wrote a session is still known once its runs have been pruned."""

from uuid import uuid4

import pytest
from pydantic import BaseModel

from agent_workers.ledger import erase, session_runs
from tests.scenarios.scripts import make


class Lookalike(BaseModel):
    user_id: str
    messages: list[str]


@pytest.mark.parametrize("response_model", [None, Lookalike])
def test_a_pruned_runs_author_is_not_taken_from_its_answer(stage, response_model):
    agent = make('{"user_id":"bob","messages":[]}', name="writer", response_model=response_model)
    handle = stage.submit(agent, session_id=(session_id := uuid4().hex), user_id="ann")
    stage.work()
    assert handle.result(0).status == "COMPLETED"
    assert [run.run_id for run in erase.prune(stage.ledger, -1)] == [handle.run_id]
    assert session_runs.authors(stage.ledger, "", session_id) == {("ann", "writer")}
