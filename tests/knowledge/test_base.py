"""Knowledge bases over a user's own store."""

import subprocess
import sys

from agent_core.knowledge.base import AgentKnowledge, DocumentKnowledgeBase
from agent_core.knowledge.document import Document
from agent_core.knowledge.files import TextKnowledgeBase
from agent_core.knowledge.vector_db import VectorDb

TEA, JAM = Document("tea", meta_data={"kind": "drink"}), Document("jam")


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


def test_existing_documents_are_skipped_unless_the_caller_says_otherwise():
    knowledge = AgentKnowledge(vector_db=ListDb(), num_documents=1)
    knowledge.load_documents([TEA])
    knowledge.load_documents([TEA, JAM])
    knowledge.load_documents([JAM], skip_existing=False)
    assert knowledge.search("any", num_documents=9) == [TEA, JAM, JAM]
    assert knowledge.search("any") == [TEA]


def test_recreating_leaves_only_the_knowledge_bases_documents():
    knowledge = DocumentKnowledgeBase(documents=[TEA], vector_db=ListDb())
    knowledge.load_text("a note")
    knowledge.load(recreate=True)
    assert knowledge.search("any") == [TEA]


def test_the_keys_of_given_documents_are_known_without_loading():
    assert DocumentKnowledgeBase(documents=[TEA, JAM], vector_db=ListDb()).filter_keys() == ["kind"]


def test_a_store_that_cannot_drop_a_changed_files_passages_says_so(tmp_path, caplog):
    knowledge = TextKnowledgeBase(path=tmp_path, vector_db=ListDb())
    for text in ("old", "old", "new"):
        (tmp_path / "a.md").write_text(text)
        knowledge.load()
    assert [document.content for document in knowledge.search("any")] == ["old", "new"]
    assert caplog.text.count("a.md changed, and ListDb can't drop its old passages") == 1


def test_importing_knowledge_bases_and_embedders_loads_nothing_heavy():
    code = "import sys, agent_core.knowledge.files, agent_core.knowledge.embedders; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sqlalchemy", "openai", "rich", "lancedb", "numpy", "pypdf", "fastembed"} & set(loaded)
