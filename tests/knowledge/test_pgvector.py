"""What is particular to PostgreSQL."""

import re
from functools import partial

import pytest
import sqlalchemy as sa

from agent_core.knowledge.document import Document
from agent_core.knowledge.pgvector import PgVector
from agent_core.support.engine import engine_for
from tests.knowledge.fakes import WordEmbedder

TEA = Document("green tea")


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
def test_every_spelling_of_the_url_works(pgvector_url, scheme):
    store = PgVector(
        table_name="docs", db_url=f"{scheme}://{pgvector_url.partition('://')[2]}", embedder=WordEmbedder()
    )
    store.insert([TEA])
    assert store.search("tea") == [TEA]


def test_making_a_store_opens_no_connection_and_its_repr_holds_no_url(pgvector_url):
    store = PgVector(table_name="docs", db_url=pgvector_url)
    assert engine_for(pgvector_url).pool.checkedin() == 0
    assert "://" not in repr(store)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "either db_url or db_engine"), ({"db_url": "sqlite://"}, "use LanceDb")],
)
def test_a_missing_or_wrong_database_is_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        PgVector(table_name="docs", **options)


@pytest.mark.parametrize("name", ['My "docs": 100%', "x" * 63])
def test_any_name_that_postgresql_takes_works_on_a_given_engine(pgvector_url, name):
    engine = engine_for(pgvector_url).execution_options(isolation_level="AUTOCOMMIT")
    store = PgVector(table_name=name, schema=name, db_engine=engine, embedder=WordEmbedder())
    store.insert([TEA], {"hot": True})
    assert store.search("tea")[0].content == TEA.content and store.filter_keys() == ["hot"]


@pytest.mark.parametrize(("dimensions", "indexes"), [(1536, 1), (3072, 1), (4096, 0)])
def test_vectors_get_an_hnsw_index_at_every_size_that_allows_one(pgvector_url, dimensions, indexes):
    store = PgVector(table_name="docs", db_url=pgvector_url, embedder=WordEmbedder(dimensions=dimensions))
    store.insert([TEA, Document("black coffee")])
    assert store.search("tea", 1) == [TEA]
    with engine_for(pgvector_url).connect() as connection:
        assert connection.scalar(sa.text("SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%hnsw%'")) == indexes


def test_a_narrow_filter_gives_the_limit_even_when_the_index_gives_up(pgvector_url):
    """pgvector builds its graph at random, so the index comes upon a few of the far rows. The test asks for all 50."""
    options = "-c enable_sort=off -c hnsw.max_scan_tuples=1"
    engine = sa.create_engine(engine_for(pgvector_url).url, connect_args={"options": options}, poolclass=sa.NullPool)
    store = PgVector(table_name="docs", db_engine=engine, embedder=WordEmbedder())
    store.insert([Document(f"refunds {n} {n * n}") for n in range(600)])
    store.insert([Document(f"far from it {n}") for n in range(50)], {"tenant": "small"})
    statements = []
    sa.event.listen(engine, "before_cursor_execute", lambda _, __, sql, *rest: statements.append(sql))
    assert len(store.search("refunds", 50, {"tenant": "small"})) == 50
    assert sum("<=>" in sql for sql in statements) == 2


@pytest.mark.parametrize("filters", [None, {"tenant": "acme"}])
def test_a_keyword_search_adds_the_index_of_words_and_reads_only_through_it(pgvector_url, filters):
    engine = sa.create_engine(engine_for(pgvector_url).url, poolclass=sa.NullPool)
    open_store = partial(PgVector, table_name="docs", db_engine=engine, embedder=WordEmbedder())
    open_store().insert([Document(f"part XK-{n}") for n in range(50)], filters)
    scans = set()

    @sa.event.listens_for(engine, "before_cursor_execute")
    def explain(_, cursor, sql, parameters, *rest):
        if "@@" in sql:
            plan = str(cursor.execute(f"EXPLAIN {sql}", parameters).fetchall())
            scans.update(re.findall(r"Seq Scan|Index Scan (?:on|using) (?!pg_)\w{11}", plan))

    assert open_store(search_type="keyword").search("part XK-7", filters=filters)[0].content == "part XK-7"
    assert scans == {"Index Scan on ix_keywords"}


@pytest.mark.parametrize("setting", ["default_transaction_read_only=on", "role=pg_read_all_data"])
def test_a_connection_that_may_not_add_the_index_searches_without_it(pgvector_url, setting, caplog):
    open_store = partial(PgVector, table_name=setting, embedder=WordEmbedder())
    open_store(db_url=pgvector_url).insert([TEA])
    store = open_store(db_url=f"{pgvector_url}?options=-c%20{setting}", search_type="keyword")
    assert store.search("teas") == store.search("Green") == [TEA]
    assert caplog.text.count("has no index of words") == 1
