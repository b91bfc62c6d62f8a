"""The causes of speed and size that can be checked without a clock."""

import multiprocessing
from contextlib import closing

import pytest
import sqlalchemy as sa

from agent_core.support.ids import nonce
from agent_workers import Settings
from agent_workers.celery_app.app import create_node
from agent_workers.ledger import fleet, sweeps
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import runs
from agent_workers.testing import fake_redis
from agent_workers.worker.process import Process
from tests.scenarios.scripts import make


def test_no_index_of_runs_starts_with_the_tenant(tmp_path):
    """Before it has statistics, PostgreSQL takes any index that matches the tenant, and reads all of its runs."""
    with closing(Ledger(f"sqlite:///{tmp_path}/ledger.db")) as ledger, ledger.connect() as connection:
        firsts = {index["column_names"][0] for index in sa.inspect(connection).get_indexes(runs.name)}
    assert "run_id" in firsts
    assert "tenant" not in firsts


def test_a_forked_child_makes_nonces_of_its_own():
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply(nonce) != nonce()


@pytest.mark.parametrize(("workers", "has_work", "sweeps_made"), [(6, False, 10), (30, False, 2), (30, True, 10)])
def test_an_idle_worker_sweeps_less_often_in_a_large_fleet(tmp_path, monkeypatch, workers, has_work, sweeps_made):
    made, find_work = [], sweeps.find_work

    def counted(*arguments):
        made.append(found := find_work(*arguments)._replace(timers=has_work))
        return found

    monkeypatch.setattr(sweeps, "find_work", counted)
    monkeypatch.setattr(Process, "start", lambda _: None)
    with fake_redis() as redis_url:
        settings = Settings(_env_file=None, database_url=f"sqlite:///{tmp_path}/ledger.db", redis_url=redis_url)
        with closing(create_node(settings, [make()], owns_process=False)) as node:
            node.open("idle", ["agents"])
            for number in range(workers):
                fleet.join(node.process.ledger, fleet.WorkerInfo(id=str(number), name="w", queues=[], agents=[]), 600)
            for _ in range(10):
                node.process.sweeper.tick()
    assert len(made) == sweeps_made
