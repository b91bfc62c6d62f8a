"""Connections that go silent while they queue for one lock, as the submits to a busy session do."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from agent_workers import Unavailable
from agent_workers.ledger.database import Ledger
from tests.control.rig import PATIENCE
from tests.failover.postgres_faults import OTHERS, sql
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

QUEUED = 6


@pytest.mark.usefixtures("hasty")
def test_they_do_not_each_hold_the_lock_in_turn(postgres_url):
    def take_the_lock():
        with ledger.transaction() as connection:
            connection.exec_driver_sql("SELECT nextval('turns') FROM pg_advisory_xact_lock(1)")

    def queued():
        return len(sql(postgres_url, f"SELECT 1 {OTHERS} AND wait_event_type = 'Lock'"))

    sql(postgres_url, "CREATE SEQUENCE turns")
    with Proxy(postgres_url) as proxy, closing(Ledger(proxy.url)) as ledger, ThreadPoolExecutor(QUEUED) as pool:
        ledger.migrate()
        with psycopg.connect(postgres_url) as holder:
            holder.execute("SELECT pg_advisory_xact_lock(1)")
            tries = [pool.submit(take_the_lock) for _ in range(QUEUED)]
            wait_until(lambda: queued() == QUEUED, PATIENCE)
            proxy.silence()
        assert all(isinstance(each.exception(PATIENCE), Unavailable) for each in tries)
    [(turns,)] = sql(postgres_url, "SELECT last_value FROM turns")
    assert turns < QUEUED / 2 + 1
