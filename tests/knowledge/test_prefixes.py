"""Models that want words before a query or a passage, and tables that were made without them."""

import pytest

from agent_core.knowledge.base import AgentKnowledge, DocumentKnowledgeBase
from agent_core.knowledge.document import Document
from agent_core.knowledge.embedders import FastEmbedEmbedder
from agent_core.knowledge.prefixes import NO_PREFIXES, usual_prefixes
from tests.knowledge.fakes import WordEmbedder

E5 = "intfloat/multilingual-e5-large"
TEA, JAM = Document("tea"), Document("jam")


@pytest.fixture
def seen(monkeypatch):
    """The texts that reach a stand-in for fastembed's model, which reads 20 words at most."""
    import numpy

    class Model:
        def passage_embed(self, texts, batch_size=None):
            return numpy.array(words.get_embeddings(texts))

        query_embed = passage_embed

        def token_count(self, text):
            return min(len(text.split()), 20)

    words = WordEmbedder()
    monkeypatch.setattr("agent_core.knowledge.embedders._fastembed", lambda *_: Model())
    return words.embedded


def e5(**options):
    return FastEmbedEmbedder(**{"id": E5, "dimensions": 128, **options})


def use(store):
    AgentKnowledge(vector_db=store).load_documents([TEA, JAM])
    assert store.search("some jam", 1) == [JAM]


def test_a_new_table_gets_the_prefixes_and_stores_the_bare_text(open_store, seen):
    open_store(embedder=e5()).insert([TEA])
    use(open_store(embedder=e5()))
    assert seen == ["passage: tea", "passage: jam", "query: some jam"]


def test_a_table_of_the_first_release_goes_on_without_prefixes_until_it_is_recreated(open_store, seen, caplog):
    # That release wrote what any embedder but FastEmbedEmbedder still gets: no note, and versions of the bare id.
    open_store(embedder=WordEmbedder(id=E5), table_name=(name := f"old{id(caplog)}")).insert([TEA])
    use(store := open_store(embedder=e5(), table_name=name))
    assert seen == ["jam", "some jam"]
    assert caplog.text.count("was made without the prefixes") == 1

    DocumentKnowledgeBase(documents=[TEA], vector_db=store).load(recreate=True)
    use(open_store(embedder=e5(), table_name=name))
    assert seen[2:] == ["passage: tea", "passage: jam", "query: some jam"]


@pytest.mark.parametrize("prefixes", [NO_PREFIXES, ("%s's \\\n", ":x ")])
def test_a_table_keeps_the_prefixes_that_it_was_given(open_store, seen, prefixes):
    open_store(embedder=e5(prefixes=prefixes)).insert([TEA])
    use(open_store(embedder=e5()))
    query, passage = prefixes
    assert seen == [f"{passage}tea", f"{passage}jam", f"{query}some jam"]


def test_other_prefixes_or_another_model_embed_everything_again(lance, seen):
    for lance.embedder in (e5(), e5(prefixes=("q ", "p ")), e5(id="nomic-ai/nomic-embed-text-v1.5")):
        AgentKnowledge(vector_db=lance).load_documents([TEA])
    assert seen == ["passage: tea", "p tea", "search_document: tea"]


def test_a_store_of_ones_own_gets_prefixes_only_on_request_and_never_twice(lance, seen):
    lance.embedder = plain = e5()
    lance.insert([TEA])
    for embedder in (plain, e5(prefixes=("query: ", "passage: "))):
        embedder.get_embeddings(["jam", "passage: jam"])
    assert seen[1:] == ["jam", "passage: jam", "passage: jam", "passage: jam"]


def test_each_piece_of_a_text_that_the_model_would_cut_has_the_prefix(seen):
    words = [f"word{number}" for number in range(70)]
    e5(prefixes=("", "passage: ")).get_embeddings([" ".join(words)])
    assert all(text.startswith("passage: ") and len(text.split()) <= 20 for text in seen)
    assert [word for text in seen for word in text.split()[1:]] == words


def test_the_real_model_finds_what_a_text_says_past_its_limit(lance, local_embedder):
    lance.embedder, filler = local_embedder, "1 2 3 " * 180
    late = Document(filler + "Refunds reach your bank account within five days.")
    lance.insert([Document(filler + "Penguins live near the South Pole."), late, Document(filler + "Roses are red.")])
    assert lance.search("When do I get my money back?", 1) == [late]


def test_the_models_that_fastembed_says_need_prefixes_have_them_and_no_others():
    from fastembed import TextEmbedding

    for model in TextEmbedding.list_supported_models():
        if advice := model["description"].partition("Prefixes for queries/documents: ")[2]:
            assert (usual_prefixes(model["model"]) == NO_PREFIXES) == advice.startswith("not necessary"), model["model"]
