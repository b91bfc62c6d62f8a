"""The contract that both stores keep."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from agent_core.errors import Conflict
from agent_core.knowledge.base import AgentKnowledge, DocumentKnowledgeBase
from agent_core.knowledge.document import Document
from agent_core.knowledge.lancedb import LanceDb
from agent_core.knowledge.vector_db import SearchType
from tests.knowledge.fakes import WordEmbedder, contents
from tests.knowledge.loading import DOCUMENTS, GLOBEX, REFUNDS, SHIPPING, SLOW_IMPORTS, load_and_search, open_and_load


def test_a_search_gives_the_nearest_documents_as_they_were_stored(store):
    store.insert(DOCUMENTS)
    assert store.search("refunds take days", limit=2) == [REFUNDS, GLOBEX]
    assert store.search("shipping", limit=1) == [SHIPPING]


def test_reading_a_store_that_was_never_made_finds_nothing_and_makes_nothing(store):
    assert (store.search("tea"), store.filter_keys(), store.sources()) == ([], [], set())
    assert not (store.name_exists("refunds") or store.doc_exists(REFUNDS) or store.delete() or store.exists())


def test_a_blank_query_or_a_limit_of_zero_finds_nothing(store):
    store.insert(DOCUMENTS)
    assert store.search(" ") == store.search("refunds", limit=0) == []


def test_delete_empties_the_store_and_drop_removes_it(store):
    store.insert(DOCUMENTS)
    assert store.name_exists("globex's") and not store.name_exists("' OR ''='")
    assert store.delete() and store.exists() and contents(store) == []
    store.drop()
    store.drop()
    assert not store.exists()


def test_one_handle_sees_what_another_drops_and_builds_again(store, open_store):
    store.insert([REFUNDS])
    assert contents(store) == [REFUNDS.content]
    open_store().drop()
    open_store().insert([SHIPPING])
    assert contents(store) == [SHIPPING.content]


def test_loading_twice_embeds_and_stores_one_copy(store):
    for _ in range(2):
        AgentKnowledge(vector_db=store).load_documents([*DOCUMENTS, REFUNDS])
    assert len(store.embedder.embedded) == len(contents(store)) == 3


def test_two_tenants_can_store_the_same_text(store):
    for tenant in ("acme", "globex"):
        AgentKnowledge(vector_db=store).load_documents([Document("open at nine", meta_data={"tenant": tenant})])
    assert contents(store, tenant="acme") == contents(store, tenant="globex") == ["open at nine"]


def test_an_edited_document_replaces_the_one_with_its_id(store):
    for document in (SHIPPING, Document("shipping is free", id="s")):
        AgentKnowledge(vector_db=store).load_documents([document])
    assert contents(store) == ["shipping is free"]


def test_filters_given_with_documents_join_their_metadata(store):
    store.insert([SHIPPING], filters={"year": 2025})
    assert store.search("shipping")[0].meta_data == {"tenant": "acme", "year": 2025}


def test_every_filter_applies_even_on_an_unknown_key(store):
    store.insert(DOCUMENTS)
    assert contents(store, tenant="acme", topic="money") == [REFUNDS.content]
    assert contents(store, tenant_id="acme") == []


def test_a_filter_matches_only_an_equal_json_value(store):
    values = [1, "1", True, 1.5, None, "", [1], [1, 2], [], {"a": 1}, {"a": 1, "b": 2}, {}]
    store.insert([Document(f"is {value!r}", meta_data={"k": value}) for value in values] + [Document("has none")])
    for value in values:
        assert contents(store, k=value) == [f"is {value!r}"]
    assert contents(store, k=1.0) == ["is 1"]


def test_filter_keys_and_values_stay_data(store):
    texts = ["' OR '1'='1", '"; DROP TABLE docs; --', "%", "%(x)s", ":x", "a.b", "$[0]", "\\", "`", "茶", "\x00\ud800"]
    store.insert([Document(f"number {n}", meta_data={text: text, "in": [text]}) for n, text in enumerate(texts)])
    for n, text in enumerate(texts):
        assert contents(store, **{text: text, "in": [text]}) == [f"number {n}"]
        assert contents(store, tenant=text) == []


def test_a_narrow_filter_still_gives_the_limit(store):
    store.insert([Document(f"refunds {n}", meta_data={"tenant": "big"}) for n in range(600)])
    store.insert([Document(f"far from it {n}", meta_data={"tenant": "small"}) for n in range(7)])
    assert len(store.search("refunds", 5, {"tenant": "small"})) == 5


def test_a_process_that_did_not_load_knows_the_filter_keys(store, open_store):
    worker = AgentKnowledge(vector_db=open_store())
    assert worker.filter_keys() == []
    store.insert([*DOCUMENTS, Document("bare"), Document("dated", meta_data={"year": 2025})])
    assert worker.filter_keys() == ["tenant", "topic", "year"]


def test_documents_that_cannot_be_stored_are_named(store):
    with pytest.raises(ValueError, match="'notes' has no content"):
        store.insert([Document("\n", name="notes")])
    with pytest.raises(TypeError, match=r"meta_data\['tags'\]"):
        store.insert([Document("tea", meta_data={"tags": {"hot"}})])


def test_a_store_of_other_dimensions_is_refused_untouched_until_recreated(store, open_store):
    store.insert([REFUNDS])
    other = DocumentKnowledgeBase(documents=[SHIPPING], vector_db=open_store(embedder=WordEmbedder(dimensions=8)))
    for action in (other.load, lambda: other.search("refunds")):
        with pytest.raises(Conflict, match=r"docs.* 128 dimensions, but words is set to 8"):
            action()
    assert contents(store) == [REFUNDS.content]
    other.load(recreate=True)
    assert other.search("refunds") == [SHIPPING]


def test_another_model_of_the_same_size_embeds_everything_again(store, open_store):
    store.insert(DOCUMENTS)
    other = open_store(embedder=WordEmbedder(id="other"))
    AgentKnowledge(vector_db=other).load_documents(DOCUMENTS)
    assert len(other.embedder.embedded) == len(contents(other)) == 3


def test_an_embedder_that_misstates_its_size_is_told_the_real_one(store):
    store.embedder.get_embedding = lambda text: [1.0, 2.0]
    with pytest.raises(ValueError, match="dimensions=2"):
        store.insert(DOCUMENTS)


def test_a_table_of_another_layout_is_refused_untouched(store):
    count = make_foreign_table(store)
    knowledge = DocumentKnowledgeBase(documents=DOCUMENTS, vector_db=store)
    for action in (knowledge.load, lambda: knowledge.load(recreate=True), store.drop, store.delete):
        with pytest.raises(Conflict, match=r"docs.* another layout \(columns: price\)"):
            action()
    assert count() == 1


def test_a_refused_lancedb_table_keeps_its_bytes_and_gains_no_file(lance):
    import lancedb

    def files():
        return {path: path.is_file() and path.read_bytes() for path in lance.uri.rglob("*")}

    lancedb.connect(lance.uri).create_table("docs", [{"vector": [0.5] * 128, "id": "1", "payload": "{}"}])
    before, knowledge = files(), DocumentKnowledgeBase(documents=DOCUMENTS, vector_db=lance)
    for action in (knowledge.load, lambda: knowledge.load(True), lambda: lance.search("a"), lance.drop, lance.delete):
        with pytest.raises(Conflict, match="another layout"):
            action()
    assert files() == before


def test_a_hybrid_search_merges_both_rankings_on_a_table_that_was_made_for_vectors(store, open_store):
    store.insert([*DOCUMENTS, near := Document("a cost")])
    assert store.search("a refund", 1) == [near]
    found = open_store(search_type=SearchType.hybrid).search("a refund", 3)
    assert found == [GLOBEX, REFUNDS, near] or found == [REFUNDS, GLOBEX, near]


def make_foreign_table(store):
    if isinstance(store, LanceDb):
        import lancedb

        lancedb.connect(store.uri).create_table("docs", [{"price": 9}])
        return lambda: lancedb.connect(store.uri).open_table("docs").count_rows()

    def run(sql):
        with store._engine().begin() as connection:
            result = connection.execute(sa.text(sql))
            return result.scalar() if result.returns_rows else None

    run("CREATE SCHEMA ai CREATE TABLE docs (price int); INSERT INTO ai.docs VALUES (9)")
    return lambda: run("SELECT count(*) FROM ai.docs")


def test_recreating_keeps_the_old_store_if_embedding_fails(store):
    store.insert([REFUNDS])
    with pytest.raises(ConnectionError):
        DocumentKnowledgeBase(documents=[Document("outage")], vector_db=store).load(recreate=True)
    assert contents(store) == [REFUNDS.content]


def test_threads_that_load_and_search_at_once_leave_one_copy(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(load_and_search, [store] * 40, range(40)))
    assert len(contents(store)) == 43


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["forkserver", "fork"])
def test_processes_that_start_at_once_leave_one_copy(store, open_store, method):
    context = multiprocessing.get_context(method)
    if method == "fork":
        load_and_search(store, 0)  # the children inherit a live connection
    else:
        context.set_forkserver_preload(SLOW_IMPORTS)  # the children inherit only these modules
    start = context.Barrier(3)
    children = [context.Process(target=open_and_load, args=(open_store, n, start), daemon=True) for n in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert len(contents(store)) == 6


def test_the_local_model_finds_a_passage_by_its_meaning(open_store, local_embedder):
    store = open_store(embedder=local_embedder)
    store.insert([REFUNDS, SHIPPING, Document("the office is closed on Sundays")])
    assert store.search("When do I get my money back?", 1) == [REFUNDS]
    assert store.search("What is the price of delivery?", 1) == [SHIPPING]
