"""The private parts of SQLAlchemy's pool that `_Pool` in agent_core/support/engine.py uses."""

import sqlite3

import pytest
import sqlalchemy as sa

from agent_core.support.engine import _Pool

ADVICE = "SQLAlchemy's pool has changed. Adapt `_Pool` in agent_core/support/engine.py before raising the version cap."


def places_returned_by_a_failure(kind):
    """A place that is returned to the pool's queue wakes a thread that waits there."""

    def refuse():
        raise ConnectionRefusedError

    pool = kind(refuse, pool_size=1, max_overflow=0)
    with pytest.raises(ConnectionRefusedError):
        pool.connect()
    return pool.checkedin()


def test_a_failure_to_connect_passes_its_place_on():
    assert places_returned_by_a_failure(_Pool) == 1, ADVICE


def test_the_stock_pool_still_does_not():
    assert places_returned_by_a_failure(sa.QueuePool) == 0, "QueuePool may be mended. If so, drop `_Pool` and its cap."


def test_a_place_connects_when_it_is_first_used_and_keeps_its_connection():
    pool = _Pool(lambda: sqlite3.connect(":memory:"), pool_size=1, max_overflow=0)
    first = pool.connect()
    connection = first.dbapi_connection
    first.close()
    assert connection is not None and pool.connect().dbapi_connection is connection, ADVICE
    pool.dispose()


def test_it_logs_under_the_stock_pools_name():
    assert _Pool(sqlite3.connect).logger.name == sa.QueuePool(sqlite3.connect).logger.name, ADVICE
