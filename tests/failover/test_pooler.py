"""PgBouncer in transaction mode, where each transaction may get another backend."""

from contextlib import closing

import pytest

from agent_core import Agent, Memory, PostgresMemoryDb, PostgresStorage
from agent_core.knowledge.document import Document
from agent_core.knowledge.pgvector import PgVector
from agent_core.testing import ScriptedModel, call
from agent_workers import Unavailable
from agent_workers.ledger.database import Ledger
from agent_workers.testing import embedded
from tests.control.rig import PATIENCE, race
from tests.failover.postgres_faults import eventually
from tests.knowledge.fakes import WordEmbedder
from tests.scenarios.scripts import add
from tests.support.pgbouncer import PgBouncer

LEFT_BEHIND = """
    SELECT name FROM pg_prepared_statements
    UNION ALL SELECT name FROM pg_settings
        WHERE source = 'session' AND name NOT IN ('client_encoding', 'DateStyle', 'TimeZone')  -- PgBouncer's own
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


def test_every_run_finishes_from_an_empty_database_and_nothing_is_left_on_a_backend(postgres, pgvector_url, redis_url):
    with PgBouncer(postgres, default_pool_size=3) as server:
        url = server.url_for(pgvector_url)
        assert race(3, lambda _: Ledger(url).migrate()) == [None] * 3

        vectors = PgVector(table_name="docs", db_url=url, embedder=WordEmbedder())
        vectors.insert([Document(f"tea {number}") for number in range(20)])
        assert all(race(12, lambda _: len(vectors.search("tea", 3)) == 3))

        def agent(name, db=None, **options):
            memory = Memory(ScriptedModel(call("add_memory", memory="Likes sums"), id="scribe"), db)
            model = ScriptedModel(call("add", a=1, b=2), "Done")
            return Agent(name=name, model=model, tools=[add], memory=memory, enable_user_memories=True, **options)

        own = agent("own", PostgresMemoryDb("memories", db_url=url), storage=PostgresStorage("sessions", db_url=url))
        with embedded([agent("plain"), own], database_url=url, redis_url=redis_url) as client:
            runs = [client.submit(name, "Hi", user_id="ann") for name in ("plain", "own") for _ in range(15)]
            assert [run.result(PATIENCE).content for run in runs] == ["Done"] * 30
            assert [len(client.agent(name).get_user_memories(user_id="ann")) for name in ("plain", "own")] == [15, 15]
        with closing(Ledger(url)) as ledger:
            assert [ledger.fetch(LEFT_BEHIND, {}) for _ in range(3)] == [[]] * 3


def test_a_direct_connection_still_prepares_its_frequent_statements(postgres_url):
    with closing(Ledger(postgres_url)) as ledger:
        for _ in range(10):
            prepared = ledger.fetch("SELECT statement FROM pg_prepared_statements", {})
    assert ("SELECT statement FROM pg_prepared_statements",) in prepared


def test_the_poolers_own_error_is_an_outage(postgres, postgres_url):
    with PgBouncer(postgres, default_pool_size=1, query_wait_timeout=0.2) as server:
        ledger = Ledger(server.url_for(postgres_url))
        with ledger.transaction(), pytest.raises(Unavailable, match="query_wait_timeout"):
            ledger.fetch("SELECT 1", {})
        assert eventually(lambda: ledger.fetch("SELECT 1", {})) == [(1,)]
