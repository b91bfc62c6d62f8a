"""Knowledge bases over a user's own store."""

import asyncio
import subprocess
import sys

import pytest

from agent_core.knowledge.base import AgentKnowledge, DocumentKnowledgeBase
from agent_core.knowledge.document import Document
from agent_core.knowledge.files import TextKnowledgeBase
from tests.knowledge.fakes import ListDb, contents

TEA, JAM = Document("tea", meta_data={"kind": "drink"}), Document("jam")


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


def test_filters_become_metadata_before_a_document_is_looked_up():
    knowledge = AgentKnowledge(vector_db=ListDb())
    for tenant in ("acme", "globex", "acme"):
        knowledge.load_text("jam", filters={"tenant": tenant})
        asyncio.run(knowledge.async_load_documents([JAM], filters={"tenant": tenant}))
    found = [each.to_dict() for each in asyncio.run(knowledge.async_search("any"))]
    assert found == [{"content": "jam", "meta_data": {"tenant": tenant}} for tenant in ("acme", "globex")]
    assert Document.from_dict(found[0]).content == "jam" and knowledge.filter_keys() == ["tenant"]
    assert knowledge.exists() and knowledge.delete() and knowledge.search("any") == []


def test_a_subclass_says_what_to_load_in_document_lists(tmp_path):
    class Shelves(AgentKnowledge):
        @property
        def document_lists(self):
            yield [TEA]
            yield from TextKnowledgeBase(path=tmp_path, vector_db=self.vector_db).document_lists

    (tmp_path / "a.md").write_text("milk")
    asyncio.run((knowledge := Shelves(vector_db=ListDb())).aload(recreate=False))
    assert contents(knowledge.vector_db) == ["milk", "tea"]
    with pytest.raises(NotImplementedError, match="load_documents"):
        AgentKnowledge(vector_db=knowledge.vector_db).load(recreate=True)


@pytest.mark.parametrize("options", [{"upsert": True}, {"skip_existing": False}])
def test_a_load_can_write_what_is_stored_already(folder, lance, options):
    (folder / "a.md").write_text("milk")
    for store in (own := ListDb(), lance):
        files = TextKnowledgeBase(path=folder, vector_db=store)
        for knowledge in (files, DocumentKnowledgeBase(documents=[TEA], vector_db=store)):
            for each in ({}, {}, options):
                knowledge.load(**each)
    assert lance.embedder.embedded == contents(own) == ["milk", "milk", "tea", "tea"]
    assert contents(lance) == ["milk", "tea"]


def test_files_can_be_loaded_one_at_a_time_with_their_metadata(folder):
    for name in ("ann", "bob"):
        (folder / f"{name}.md").write_text(name)
    knowledge = TextKnowledgeBase(vector_db=ListDb())
    knowledge.load_text("old")
    knowledge.load_document(folder / "ann.md", metadata={"user": 1}, recreate=True)
    asyncio.run(knowledge.aload_document(path=folder / "bob.md", metadata={"user": 2}))
    assert [(each.content, each.meta_data["user"]) for each in knowledge.search("any")] == [("ann", 1), ("bob", 2)]
    assert knowledge.filter_keys() == ["user"]


def test_importing_knowledge_bases_and_embedders_loads_nothing_heavy():
    code = "import sys, agent_core.knowledge.files, agent_core.knowledge.embedders; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sqlalchemy", "openai", "rich", "lancedb", "numpy", "pypdf", "fastembed"} & set(loaded)


def test_a_file_knowledge_base_loads_the_document_lists_of_its_subclass(tmp_path):
    class Loud(TextKnowledgeBase):
        @property
        def document_lists(self):
            for documents in super().document_lists:
                yield [Document(each.content.upper()) for each in documents]

    (tmp_path / "a.md").write_text("milk")
    Loud(path=tmp_path, vector_db=(store := ListDb())).load()
    assert contents(store) == ["MILK"]


def test_a_programs_own_attribute_named_document_lists_changes_no_load(tmp_path):
    (tmp_path / "a.md").write_text("milk")
    store = ListDb()
    for knowledge in (
        TextKnowledgeBase(path=tmp_path, vector_db=store),
        DocumentKnowledgeBase(documents=[TEA], vector_db=store),
    ):
        knowledge.document_lists = ["mine"]
        knowledge.load()
    assert contents(store) == ["milk", "tea"]


def test_upsert_writes_again_through_a_stores_own_sync(tmp_path):
    held, written = {}, []

    class BySource(ListDb):
        def sync(self, sources, recreate=False):
            for source, documents in sources:
                written.extend(each.content for each in documents if each not in held.get(source, ()))
                held[source] = documents

    (tmp_path / "a.md").write_text("milk")
    knowledge = TextKnowledgeBase(path=tmp_path, vector_db=BySource())
    for upsert in (False, False, True):
        knowledge.load(upsert=upsert)
    assert (written, [len(each) for each in held.values()]) == (["milk", "milk"], [1])
