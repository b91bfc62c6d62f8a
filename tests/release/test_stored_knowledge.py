"""Vector stores as each release wrote them. 0.1.0 refuses a table whose columns have changed, so they must not."""

import zipfile
from functools import partial

import lancedb
import psycopg
import pyarrow as pa
import pytest
from semantic_text_splitter import TextSplitter

from agent_core import Document, LanceDb, PgVector, TextKnowledgeBase
from agent_core.knowledge.splitting import WINDOW
from tests.knowledge.fakes import ListDb, WordEmbedder
from tests.release import vectors
from tests.release.record import STORED

RECORDED = sorted([*STORED.glob("*-lancedb.zip"), *STORED.glob("*-pgvector.sql")])
PART = Document("Part XK-4500-A costs 0 euros.", meta_data={"t": 0})
EMBEDDER = WordEmbedder(id="blind", dimensions=2)
ROW = {
    "key": "06407273c7bdeee6b7948eca35e7fb16",
    "version": "c27dad5742aef742087f23df01226ef6",
    "source": "",
    "id": None,
    "name": None,
    "content": PART.content,
    "meta_data": '{"t": 0}',
}
TABLE = """
    CREATE EXTENSION vector;
    CREATE SCHEMA ai;
    CREATE TABLE ai.parts (
        key text PRIMARY KEY, version text NOT NULL, source text NOT NULL, id text, name text, content text NOT NULL,
        meta_data jsonb NOT NULL, meta_keys text NOT NULL, embedding vector(2) NOT NULL
    );
    CREATE INDEX ix_ai_parts_embedding ON ai.parts USING hnsw (embedding vector_cosine_ops);
    CREATE INDEX ix_ai_parts_meta_data ON ai.parts USING gin (meta_data jsonb_path_ops);
    CREATE INDEX ix_ai_parts_meta_keys ON ai.parts (meta_keys);
    CREATE INDEX ix_ai_parts_source ON ai.parts (source);
"""


@pytest.fixture
def old_lancedb(tmp_path):
    """Opens the store, and reads its rows with all their columns."""
    row = ROW | {"meta_keys": '["t"]', "meta_pairs": ["2a5daea27b2b781ff4ff0e9977c5cde9"], "embedding": [0.1, 1.0]}
    lists = {"meta_pairs": pa.list_(pa.string()), "embedding": pa.list_(pa.float32(), 2)}
    lancedb.connect(tmp_path).create_table("parts", [row], pa.schema(dict.fromkeys(row, pa.string()) | lists))
    return partial(LanceDb, uri=tmp_path), lambda: lancedb.connect(tmp_path).open_table("parts").to_arrow()


@pytest.fixture
def old_pgvector(pgvector_url):
    row = ROW | {"meta_keys": "81d8c4dee74d90b9f53ed2250dc6e0a1", "embedding": "[0.1,1]"}
    with psycopg.connect(pgvector_url, autocommit=True) as database:
        database.execute(TABLE)
        database.execute(f"INSERT INTO ai.parts VALUES ({', '.join(['%s'] * len(row))})", list(row.values()))
        yield partial(PgVector, db_url=pgvector_url), lambda: database.execute("TABLE ai.parts").fetchall()


@pytest.mark.parametrize("old_store", ["old_lancedb", "old_pgvector"])
def test_an_old_store_is_searched_in_every_way_and_keeps_its_rows_and_columns(request, old_store):
    open_store, read_rows = request.getfixturevalue(old_store)
    before = read_rows()
    for search_type in ("vector", "keyword", "hybrid"):
        store = open_store(table_name="parts", embedder=EMBEDDER, search_type=search_type)
        assert store.search("xk-4500-a", filters={"t": 0}) == [PART]
        assert store.doc_exists(PART)
    assert read_rows() == before

    store.upsert([PART])  # this replaces a row that the new index holds
    assert open_store(table_name="parts", embedder=EMBEDDER, search_type="keyword").search("Euro") == [PART]


@pytest.fixture(params=RECORDED, ids=lambda path: path.stem)
def open_recorded(request, tmp_path):
    if request.param.suffix == ".zip":
        with zipfile.ZipFile(request.param) as archive:
            archive.extractall(tmp_path)
        return partial(LanceDb, uri=tmp_path)
    url = request.getfixturevalue("pgvector_url")
    with psycopg.connect(url) as database:
        database.execute(request.param.read_text())
    return partial(PgVector, db_url=url)


def test_a_recorded_store_keeps_its_prefixes_and_is_searched_and_added_to(open_recorded):
    embedder, jam = vectors.PrefixedEmbedder(), Document("Jam is dear.")
    for search_type in ("vector", "keyword", "hybrid"):
        store = open_recorded(table_name="parts", embedder=embedder, search_type=search_type)
        assert [store.search(part.content, 1) for part in vectors.PARTS] == [[part] for part in vectors.PARTS]
        assert store.search("tea or euros", filters={"t": 1}) == vectors.PARTS[1:]
        assert all(map(store.doc_exists, vectors.PARTS))

    store.insert([jam])
    assert store.search("jam", 1) == [jam]
    assert embedder.words.embedded[-2:] == ["told: Jam is dear.", "asked: jam"]


def test_a_long_text_is_cut_as_it_was_so_that_a_store_which_only_adds_gets_no_second_copy(tmp_path):
    text = "\n".join(f"Line {number}" for number in range(WINDOW // 5))
    (tmp_path / "log.txt").write_text(text)
    old = [Document(chunk, name="log.txt") for chunk in TextSplitter(1000, 100).chunks(text)]
    (store := ListDb()).insert(old)

    TextKnowledgeBase(path=tmp_path, vector_db=store).load()

    assert store.documents == old
