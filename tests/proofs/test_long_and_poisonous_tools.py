"""A lease tells a slow tool from a dead worker, and a tool that kills workers harms only its own run."""

import pytest
import sqlalchemy as sa

from agent_core import RunStatus
from agent_core.testing import call
from agent_workers.errors import WorkerLost
from agent_workers.ledger import claims, sweeps
from agent_workers.ledger.rows import Outbox
from agent_workers.ledger.tables import NOW, steps
from agent_workers.testing import embedded
from tests.control.rig import PATIENCE, Hold, steps_of
from tests.proofs.stage import LEASE_OWNER, Stage
from tests.scenarios.scripts import make
from tests.support.waiting import wait_until

AGENTS = """
    import os
    import time
    from pathlib import Path

    from agent_core import Agent, ToolContext
    from agent_core.testing import ScriptedModel, call
    from tests.support.waiting import wait_until

    def poison(context: ToolContext) -> str:
        if context.attempt <= 2:  # it takes all of its neighbours with it, for as long as it can
            wait_until(lambda: len(list(Path().glob(f"neighbour-{context.attempt}-*"))) == 3, 100)
        Path(f"poison-{context.attempt}").touch()
        os._exit(1)

    def work(context: ToolContext) -> str:
        Path(f"neighbour-{context.attempt}-{context.run_id}").touch()
        time.sleep(100 if context.attempt <= 2 else 0.2)
        return "worked"

    deadly = Agent(name="deadly", model=ScriptedModel(call("poison"), "Done"), tools=[poison])
    neighbour = Agent(name="neighbour", model=ScriptedModel(call("work"), "Done"), tools=[work])
"""


def test_a_tool_that_runs_for_many_leases_on_a_healthy_worker_runs_once(postgres_url):
    hold = Hold()
    agent = make(call("hold"), "Done", tools=[hold.tool])
    with embedded(agent, database_url=postgres_url, lease_seconds=1) as client:
        run = client.submit(agent, "Go")
        hold.entered()
        with client._backend.ledger.connect() as connection:
            wait_until(lambda: len(hold.calls) > 1 or connection.scalar(sa.select(NOW - steps.c.started_at)) > 4)
        hold.release()
        assert run.result(PATIENCE).content == "Done"
        assert (len(hold.calls), [step.attempt for step in steps_of(run, "tool")]) == (1, [1])


@pytest.mark.timeout(400)
def test_a_tool_that_kills_its_process_fails_after_five_tries_and_its_neighbours_finish(fleet):
    fleet.write(AGENTS)
    fleet.set(lease_seconds=1)
    deadly, *neighbours = (fleet.client.submit(name, "Go") for name in ["deadly"] + ["neighbour"] * 3)
    workers = []

    def supervise():
        if not workers or workers[-1].process.poll() is not None:
            workers.append(fleet.worker(f"worker{len(workers)}", wait=False))
        return len(workers) > 5 and deadly.status() is RunStatus.error

    wait_until(supervise, 300, "the deadly run to fail")
    with pytest.raises(WorkerLost, match="5 workers"):
        deadly.result(0)
    assert [run.result(PATIENCE).content for run in neighbours] == ["Done"] * 3
    assert (len(list(fleet.folder.glob("poison-*"))), len(workers)) == (5, 6)
    assert [steps_of(run, "tool")[0].attempt for run in neighbours] == [3] * 3


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_suspect_that_must_wait_is_never_claimed_so_no_death_counts_against_it(database, request, tmp_path):
    url = f"sqlite:///{tmp_path}/ledger.db" if database == "sqlite" else request.getfixturevalue("postgres_url")
    with Stage(url) as stage:
        stage.submit(make())
        [step_id] = stage.messages
        with stage.ledger.connect() as connection:
            connection.execute(steps.update().values(lost=2))
            assert claims.claim(stage.ledger, claims.ClaimRequest(step_id), LEASE_OWNER) is None
            claims.postpone(stage.ledger, step_id, delay=0)
            assert connection.execute(sa.select(steps.c.status, steps.c.attempt)).one() == ("delayed", 0)
        sweeps.wake_due(stage.ledger, Outbox())
        assert stage.claim(step_id).step.attempt == 1
