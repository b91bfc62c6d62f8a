"""Keyword and hybrid search, which both stores must do alike."""

import asyncio
import multiprocessing
from dataclasses import dataclass
from functools import partial

import pytest

from agent_core.errors import Conflict
from agent_core.knowledge.base import AgentKnowledge
from agent_core.knowledge.document import Document
from agent_core.knowledge.embedders import Embedder
from agent_core.knowledge.lancedb import MAX_UNINDEXED, LanceDb
from agent_core.knowledge.pgvector import PgVector
from agent_core.knowledge.vector_db import SearchType
from tests.knowledge.loading import DOCUMENTS, GLOBEX, REFUNDS, SHIPPING, SLOW_IMPORTS, open_and_search
from tests.support.fixtures import unavailable

both_ways = pytest.mark.parametrize("search_type", ["keyword", "hybrid"])

LOOKALIKES = {
    "XK-4821-B": ["XK-4821", "XK-4821-B2", "XK-4821-B-2", "B-4821-XK", "XK-4821-A, grade B", "AXK-4821-B"],
    "A7/33.2": ["A7/33.20", "A7/33", "A7/33.2.1", "A7-33-2", "A7/2.33", "A7 33.2"],
    "007": ["7", "07", "0007", "0070", "4700", "1.007", *(f"007-{n}" for n in range(60))],
    "ab_1234": ["ab-1234", "ab_12345", "ab_1234_x", "1234_ab", "ab 1234"],
    "QR-ST-UV": ["UV-ST-QR", "QR-ST-UV-W"],
    "A-1": ["B-1", "1-A", "1"],
    "10µF-X": ["10µF-Y", "10F-X"],
    "İZ-35": ["İZ-35-B", "35-İZ"],
    "f0" * 32: ["f0" * 31 + "f1"],
}
PARAPHRASE = Document("Reimbursements arrive inside one month.")


@dataclass(kw_only=True, eq=False)
class BlindEmbedder(Embedder):
    """All parts look the same to it. It only knows that a reimbursement is money."""

    id: str = "blind"
    dimensions: int = 2

    def get_embeddings(self, texts):
        return [[1.0, 0.1] if "money" in text or "Reimbursement" in text else [0.1, 1.0] for text in texts]


def swap_ascii_case(text):
    """The test's PostgreSQL may have the C locale, which knows the case of no other letters."""
    return text.encode().swapcase().decode()


def wanted(code):
    """It is longer than its lookalikes and has fewer of a question's words, so only the code speaks for it."""
    return Document(f"Item <{code}>: a steel bolt with a washer, sold in boxes.", meta_data={"shop": "north"})


@pytest.fixture(scope="module", params=["lancedb", "pgvector"])
def open_catalogue(request, tmp_path_factory, postgres):
    """Over 2,000 parts in a table that was made for vectors alone. Tests only read it."""
    if not postgres.has_extension("vector"):
        unavailable(f"{postgres.programs} has no pgvector.")
    codes = [f"XK-{n}-{letter}" for n in range(4500, 5000) for letter in "ABCD" if (n, letter) != (4821, "B")]
    codes += [code for each in LOOKALIKES.values() for code in each]
    parts = [
        Document(f"Part {code} costs {n % 40} euros.", meta_data={"shop": "south"}) for n, code in enumerate(codes)
    ]
    with postgres.scratch_database() as url:
        if request.param == "lancedb":
            opener = partial(LanceDb, uri=tmp_path_factory.mktemp("catalogue"))
        else:
            # Without index scans the nearest rows are exact, and don't depend on HNSW's random graph.
            opener = partial(PgVector, db_url=f"{url}?options=-c%20enable_indexscan=off")
        opener = partial(opener, table_name="parts", embedder=BlindEmbedder())
        opener().sync([("", [*parts, *map(wanted, LOOKALIKES), PARAPHRASE])], recreate=True)
        yield opener


@both_ways
@pytest.mark.parametrize("code", LOOKALIKES)
def test_a_part_number_comes_first_alone_and_in_a_question(open_catalogue, search_type, code):
    store = open_catalogue(search_type=search_type)
    for query in (code, f"what does part {swap_ascii_case(code)} cost?"):
        assert store.search(query)[0] == wanted(code), query


@both_ways
def test_a_part_number_comes_first_however_it_is_written(open_catalogue, search_type):
    store = open_catalogue(search_type=search_type)
    for query in (
        '"xK-4821-b"',
        "What is XK-4821-B's cost?",
        "Do 10 of part XK-4821-B cost 30 euros?",
        "XK\N{NON-BREAKING HYPHEN}4821\N{EN DASH}B.",
        "-XK-4821-B & !(\x00",
        "Dear shop, " * 10_000 + "I need XK-4821-B",
    ):
        assert store.search(query, 1) == [wanted("XK-4821-B")], query[-40:]
    assert store.search("AB_1234", 1) == [wanted("ab_1234")]
    assert store.search("what do 4700 of part 007 cost?", 1) == [wanted("007")]


@both_ways
def test_two_part_numbers_lead_together(open_catalogue, search_type):
    found = open_catalogue(search_type=search_type).search("Does part 007 cost more than A7/33.2?")
    assert found[:2] == [wanted("A7/33.2"), wanted("007")]


@both_ways
def test_filters_and_limits_hold_for_a_part_number(open_catalogue, search_type):
    store = open_catalogue(search_type=search_type)
    found = store.search("XK-4821-B", 30, {"shop": "south"})
    assert [each.meta_data for each in found] == [{"shop": "south"}] * 30
    assert len({each.content for each in found}) == 30
    assert store.search("XK-4821-B", 1, {"shop": "north"}) == [wanted("XK-4821-B")]
    assert store.search("XK-4821-B", filters={"shop": "west"}) == []


def test_a_rare_word_outranks_common_ones_and_a_common_number(open_catalogue):
    found = open_catalogue(search_type="keyword").search("which part costs 30 euros with a reimbursement?", 1)
    assert found == [PARAPHRASE]


def test_a_hybrid_search_finds_a_paraphrase_that_shares_no_word(open_catalogue):
    store = open_catalogue(search_type="hybrid")
    assert store.search("when do I get my money back?", 1) == [PARAPHRASE]
    for query in ("money back for a part, in 30 days", "money for 007, A-1, ab_1234, A7/33.2, XK-4821 or XK-4821-B"):
        assert PARAPHRASE in store.search(query)


def test_a_keyword_search_finds_any_form_of_any_word_and_embeds_nothing(open_store):
    store = open_store(search_type="keyword")
    store.insert(DOCUMENTS)
    store.embedder.get_embedding = store.embedder.get_embeddings = None
    assert store.search("How many days does a Refund take?") == [REFUNDS, GLOBEX]
    assert store.search("penguins") == []


def test_a_query_is_text_and_never_syntax(open_store):
    store = open_store(search_type="keyword")
    stop_words = "What does it do, and why only once before any of them?"
    store.insert([*DOCUMENTS, Document(stop_words), tea := Document("чай (धन्यवाद), café")])
    for query in ('"euros nine"', "!euros", "-euros", "euros & tea", "tea | euros:*", "name:euros", "euros\x00\ud800"):
        assert store.search(query) == [SHIPPING], query
    for query in ("", "\x00", "'", '"', "\\", "&|!:-*()<->", "%(x)s", "eur*", "x" * 100_000, "1-" * 50_000, stop_words):
        assert store.search(query) == [], query[:40]
    assert store.search("чай") == store.search("धन्यवाद") == store.search("café?") == [tea]


def test_a_code_is_found_between_any_punctuation(open_store):
    store = open_store(search_type="keyword")
    marks = ",;|\t\xa0*#@\"'“®°·\ufeff✅🔩\N{EM DASH}\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC FULL STOP}"
    store.insert([Document(f"bolt{mark}XK-1{mark}nut") for mark in marks] + [Document("xk 1")])
    assert {each.content[4:5] for each in store.search("xk-1", len(marks))} == set(marks)


def test_other_words_decide_among_passages_with_the_same_code(open_store):
    store = open_store(search_type="keyword")
    orders = [Document(f"Order of XK-1, number {n}") for n in range(60)]
    store.insert([*orders, weight := Document("The bolt that we call XK-1 weighs two grams"), Document("XK-2 weighs")])
    assert store.search("what does xk-1 weigh?", 1) == [weight]


@both_ways
def test_a_search_follows_what_another_handle_writes(open_store, search_type):
    store, writer = open_store(search_type=search_type), open_store()
    assert store.search("XK-1") == [] and not store.exists()
    store.create()
    assert store.search("XK-1") == []
    writer.insert([Document("bolt XK-1", id="a"), other := Document("bolt XK-1-B")])
    assert store.search("xk-1")[0].id == "a"
    writer.upsert([changed := Document("nut XK-2", id="a")])
    assert store.search("xk-1")[0] == other and store.search("xk-2")[0] == changed
    writer.sync([("", [changed])])
    assert store.search("bolt XK-1-B") == [changed]
    writer.sync([("", [other])], recreate=True)
    assert asyncio.run(AgentKnowledge(vector_db=store).async_search("Bolts")) == [other]
    writer.delete()
    assert store.search("bolt") == []
    writer.drop()
    writer.insert([changed])
    assert store.search("Nuts") == [changed]


def test_a_document_with_more_words_than_postgresql_indexes_is_stored_and_found(open_store):
    store = open_store(search_type="keyword", embedder=BlindEmbedder())
    store.insert([huge := Document(" ".join(f"w{n:039}" for n in range(30_000)))])
    assert store.search(f"w{7:039}") == [huge]


def test_processes_that_first_search_a_table_at_once_all_find_it(store, open_store):
    store.insert(DOCUMENTS)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(SLOW_IMPORTS)
    start = context.Barrier(3)
    children = [context.Process(target=open_and_search, args=(open_store, start), daemon=True) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]


def test_agnos_search_types_are_accepted():
    from agno.vectordb.search import SearchType as Agnos

    for each in Agnos:
        assert LanceDb(table_name="docs", search_type=each).search_type is SearchType[each.name]


@pytest.mark.parametrize("wrong", ["fuzzy", None, ["hybrid"]])
def test_a_wrong_search_type_is_refused_with_the_right_ones(wrong):
    with pytest.raises(ValueError, match="search_type must be 'vector', 'keyword' or 'hybrid', not "):
        LanceDb(table_name="docs", search_type=wrong)


def test_lancedb_indexes_later_rows_once_there_are_many(tmp_path):
    store = LanceDb(table_name="docs", uri=tmp_path, embedder=BlindEmbedder(), search_type="keyword")
    store.insert([Document(f"XK-{n}") for n in range(MAX_UNINDEXED + 1)])
    assert store.search("xk-7", 1) == [Document("XK-7")]
    assert store._word_index().num_unindexed_rows == 0


def test_lancedb_says_what_to_do_if_it_cannot_write_its_index(lance):
    lance.insert(DOCUMENTS)
    (lance.uri / "write.lock").unlink(missing_ok=True)
    (lance.uri / "write.lock").mkdir()  # root can write to a read-only folder, but can't open this either
    with pytest.raises(Conflict, match=r"no index of words.*Call create\(\) with search_type='keyword'"):
        LanceDb(table_name="docs", uri=lance.uri, embedder=lance.embedder, search_type="keyword").search("refunds")
