"""agent_core/knowledge/embedders.py relies on two things that fastembed doesn't promise."""

import pytest

from tests.knowledge.conftest import local_embedder  # noqa: F401

pytest.importorskip("fastembed")


def test_tokens_past_the_limit_are_not_counted(local_embedder):  # noqa: F811
    count = local_embedder._model().token_count
    assert count("tea " * 600) == count("tea " * 700) > count("tea"), "Adapt `FastEmbedEmbedder._pieces`."


def test_fastembed_adds_no_prefixes_itself():
    from fastembed import TextEmbedding
    from fastembed.text.text_embedding_base import TextEmbeddingBase

    from agent_core.knowledge.prefixes import NO_PREFIXES, usual_prefixes

    for kind in TextEmbedding.EMBEDDINGS_REGISTRY:
        if any(usual_prefixes(each.model) != NO_PREFIXES for each in kind._list_supported_models()):
            assert kind.query_embed is TextEmbeddingBase.query_embed, f"{kind} may add a prefix, and so do we."
            assert kind.passage_embed is TextEmbeddingBase.passage_embed
