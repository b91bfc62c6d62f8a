"""What the stores' tests load. Their child processes import this file too."""

from agent_core.knowledge.base import AgentKnowledge
from agent_core.knowledge.document import Document

SLOW_IMPORTS = ["agent_core.knowledge.lancedb", "agent_core.knowledge.pgvector", "psycopg", "pypdf", "pytest"]

REFUNDS = Document("refunds take five days", name="refunds", meta_data={"tenant": "acme", "topic": "money"})
SHIPPING = Document("shipping costs nine euros", id="s", name="shipping", meta_data={"tenant": "acme"})
GLOBEX = Document("refunds are never given", name="globex's", meta_data={"tenant": "globex"})
DOCUMENTS = [REFUNDS, SHIPPING, GLOBEX]


def load_and_search(store, number, start=None):
    if start:
        start.wait(60)
    AgentKnowledge(vector_db=store).load_documents([*DOCUMENTS, Document(f"own {number}")])
    assert store.search("shipping", 1) == [SHIPPING]


def open_and_load(open_store, *arguments):
    load_and_search(open_store(), *arguments)


def open_and_search(open_store, start):
    store = open_store(search_type="keyword")
    start.wait(60)
    assert store.search("Euro") == [SHIPPING]
