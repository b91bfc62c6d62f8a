"""The vector stores that are kept in `stored/` from release 0.2.0 on."""

from agent_core import Document, FastEmbedEmbedder
from tests.knowledge.fakes import WordEmbedder

PARTS = [Document("Part XK-4500-A costs 9 euros.", meta_data={"t": 0}), Document("Tea is free.", meta_data={"t": 1})]
PREFIXES = ("asked: ", "told: ")


class PrefixedEmbedder(FastEmbedEmbedder):
    """Needs no model. Its class is what makes a store record its prefixes."""

    def __init__(self, **options):
        super().__init__(id="prefixed", dimensions=8, **options)
        self.words = WordEmbedder(dimensions=8)

    def get_embeddings(self, texts):
        return self.words.get_embeddings([self.prefixes[1] + text for text in texts])

    def get_embedding(self, text):
        return self.words.get_embeddings([self.prefixes[0] + text])[0]


def fill(open_store):
    """With a note of its prefixes and an index of words, both of which release 0.1.0 lacked."""
    store = open_store(table_name="parts", embedder=PrefixedEmbedder(prefixes=PREFIXES), search_type="hybrid")
    store.insert(PARTS)
    store.create()
