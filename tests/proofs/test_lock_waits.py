"""Commits that wait for a run's lock, as they do for 5 s behind a worker that froze with it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from agent_core.testing import call
from agent_workers.ledger.tables import NOW, runs
from agent_workers.ledger.tree import Tree
from tests.proofs.stage import LEASE_OWNER, Stage
from tests.scenarios.scripts import add, make
from tests.support.waiting import wait_until

WAITERS = sa.text("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")


@pytest.fixture
def stage(postgres_url):
    with Stage(postgres_url) as stage:
        yield stage


@contextmanager
def runs_locked(stage):
    with stage.ledger.transaction() as connection:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.execute(sa.select(runs.c.id).with_for_update())
        yield


def test_the_next_steps_lease_counts_from_the_end_of_the_wait(stage):
    stage.submit(make(call("add", a=1, b=2), "Done", tools=[add]))
    claim = stage.work_up_to("model")
    with ThreadPoolExecutor() as pool, runs_locked(stage):
        committing = pool.submit(stage.commit, claim, stage.perform(claim), claims_successor=True)
        wait_until(lambda: stage.rows(WAITERS))
        [(still_waiting_at,)] = stage.rows(sa.select(NOW))
    [stored] = stage.open_steps()
    assert stored.due == committing.result().next.step.due > still_waiting_at + LEASE_OWNER.lease_seconds


def test_a_process_queues_for_a_runs_lock_only_once_since_each_place_would_be_frozen_with_it(stage, monkeypatch):
    stage.submit(make([call("add", a=1, b=2)] * 6, "Done", tools=[add]))
    claims = [stage.work_up_to("tool") for _ in range(6)]
    outcomes, asking, seen, lock = [stage.perform(claim) for claim in claims], [], [], Tree.lock

    def counted(*arguments):
        asking.append(arguments)
        seen.append(len(asking))
        tree = lock(*arguments)
        asking.pop()
        return tree

    monkeypatch.setattr(Tree, "lock", counted)
    with ThreadPoolExecutor(6) as pool, runs_locked(stage):
        committed = pool.map(stage.commit, claims, outcomes)
        wait_until(lambda: stage.rows(WAITERS))
    assert all(committed)
    assert seen == [1] * 6
