"""A run's end time, which nothing that happens to its row afterwards may move."""

import pytest
import sqlalchemy as sa

from agent_core import Agent
from agent_core.errors import ModelProviderError
from agent_core.testing import ScriptedModel, call
from agent_workers.ledger import listings
from agent_workers.ledger.tables import journal, runs
from tests.ui.agents import hand_to, refund


def ended_at(stage, run_id):
    return listings.times(stage.ledger, "", [run_id])[run_id].ended_at


def change_runs(stage, **values):
    with stage.ledger.connect() as connection:
        connection.execute(runs.update().values(**values))


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_cancelled_run_and_its_member_end_at_the_cancel(stage, is_paused):
    clerk = Agent(name="clerk", model=ScriptedModel(call("refund", order=7)), tools=[refund])
    run = stage.submit(Agent(name="boss", model=ScriptedModel(hand_to("clerk")), team=[clerk]))
    if is_paused:
        stage.work()
    else:
        stage.publish(stage.commit(claim := stage.work_up_to("model"), stage.perform(claim)).outbox)
    assert ended_at(stage, run.run_id) is None
    run.cancel()
    cancelled_at = dict(stage.rows(sa.select(runs.c.run_id, runs.c.updated_at)))
    stage.work()
    change_runs(stage, updated_at=runs.c.updated_at + 3600)

    assert len(cancelled_at) == 2
    assert {run_id: ended_at(stage, run_id) for run_id in cancelled_at} == cancelled_at
    if not is_paused:
        change_runs(stage, ended_at=None)  # as before the migration
        assert {run_id: ended_at(stage, run_id) for run_id in cancelled_at} == cancelled_at


def test_a_retried_run_ends_anew(stage):
    replies = iter([ModelProviderError("Overloaded", 400), "Done"])

    def reply(request):
        if isinstance(given := next(replies), Exception):
            raise given
        return given

    run = stage.submit(Agent(name="shaky", model=ScriptedModel(reply)))
    stage.work()
    assert ended_at(stage, run.run_id)
    run.retry()
    assert stage.rows(sa.select(runs.c.ended_at)) == [(None,)]
    stage.work()
    [(stored_at,)] = stage.rows(sa.select(sa.func.max(journal.c.finished_at)))
    change_runs(stage, updated_at=runs.c.updated_at + 3600)

    assert ended_at(stage, run.run_id) == stored_at
    change_runs(stage, ended_at=None)  # as before the migration
    assert ended_at(stage, run.run_id) == stored_at
