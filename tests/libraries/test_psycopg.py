"""How psycopg waits for a server. It doesn't document that, and agent_core/support/postgres.py relies on it."""

import psycopg
import pytest

from agent_core.support import postgres
from agent_core.support.engine import parse_url

ADVICE = "psycopg waits in another way. Adapt `wait` in agent_core/support/postgres.py before raising the version cap."


@pytest.fixture
def address(postgres_url):
    return parse_url(postgres_url).set(drivername="postgresql").render_as_string(hide_password=False)


def test_every_exchange_with_the_server_passes_through_wait(address):
    waits = []

    class Counting(psycopg.Connection):
        def wait(self, *arguments, **options):
            waits.append(arguments)
            return super().wait(*arguments, **options)

    with Counting.connect(address) as connection:
        exchanges = {
            "execute": lambda: connection.execute("SELECT 1"),
            "commit": connection.commit,
            "executemany": lambda: connection.cursor().executemany("SELECT %s", [[1], [2]]),
            "rollback": connection.rollback,
        }
        for name, exchange in exchanges.items():
            waits.clear()
            exchange()
            assert waits, f"{name} didn't call wait. {ADVICE}"


def test_a_wait_that_gets_no_answer_can_be_ended(address, monkeypatch):
    """psycopg must resume our generator after each interval with a false value, and let its error through."""
    with psycopg.connect(address) as locker:
        locker.execute("SET idle_in_transaction_session_timeout = '20s'")  # frees the lock if the wait never ends
        locker.execute("SELECT pg_advisory_xact_lock(1)")
        connection = postgres._BoundedConnection.connect(address)
        assert connection.execute("SELECT 1").fetchall() == [(1,)], ADVICE
        monkeypatch.setattr(postgres, "ASK_SECONDS", 0.2)
        try:
            connection.execute("SELECT pg_advisory_xact_lock(1)")
        except postgres._NoAnswer:
            pass
        else:
            pytest.fail(ADVICE)
        finally:
            connection.close()
