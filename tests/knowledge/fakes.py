"""An embedder that needs no model, a store that is a list, and a writer of small PDFs."""

import re
import zlib
from dataclasses import dataclass, field

from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from agent_core.knowledge.embedders import Embedder
from agent_core.knowledge.vector_db import VectorDb


@dataclass(kw_only=True, eq=False)
class WordEmbedder(Embedder):
    """Texts are near when they share words. It records the passages it embeds, and fails on the word "outage"."""

    id: str = "words"
    dimensions: int = 128
    embedded: list[str] = field(default_factory=list)

    def get_embeddings(self, texts):
        if any("outage" in text for text in texts):
            raise ConnectionError("The embedder is down.")
        self.embedded += texts
        return [self.get_embedding(text) for text in texts]

    def get_embedding(self, text):
        vector = [0.01] * self.dimensions
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % self.dimensions] += 1
        return vector


class ListDb(VectorDb):
    def __init__(self):
        self.documents = []

    def create(self):
        pass

    def exists(self):
        return True

    def delete(self):
        self.documents.clear()
        return True

    def name_exists(self, name):
        return any(document.name == name for document in self.documents)

    def doc_exists(self, document):
        return document in self.documents

    def insert(self, documents, filters=None):
        self.documents += documents

    def search(self, query, limit=5, filters=None):
        return self.documents[:limit]

    drop, upsert = delete, insert


def contents(store, **filters):
    return sorted(document.content for document in store.search("anything", 1000, filters))


def write_pdf(path, *pages, **encryption):
    def named(**values):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = PdfWriter()
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        contents = StreamObject()
        contents.set_data(f"BT /F1 12 Tf 50 750 Td ({text}) Tj ET".encode())
        page.replace_contents(contents)
    if encryption:
        writer.encrypt(algorithm="AES-128", **encryption)
    writer.write(path)
