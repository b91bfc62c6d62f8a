"""An assistant that answers from a folder of documents, embedded on this machine.

    pip install '.[documents,fastembed,lancedb]'

`DOCS_FOLDER` is the folder: by default, this project's manual. Passages are kept in LanceDB, or in PostgreSQL
if `DOCS_DATABASE_URL` is set, which takes the extra `pgvector`.

In one process, which first loads whatever has changed:

    python examples/docs_assistant.py "How do I approve a tool call?"

On workers, which only search. With no question, the script loads the folder and stops:

    python examples/docs_assistant.py
    agent-workers dev --agents examples/docs_assistant.py
    agent-workers run docs "How do I approve a tool call?"
"""

import os
import sys
from pathlib import Path

from agent_core import Agent, FastEmbedEmbedder, TextKnowledgeBase, VectorDb


def open_store(database_url: str | None) -> VectorDb:
    # Each store has an extra of its own, so only the one in use is imported.
    if database_url:
        from agent_core import PgVector

        return PgVector(table_name="docs", db_url=database_url, embedder=FastEmbedEmbedder())

    from agent_core import LanceDb

    return LanceDb(table_name="docs", uri=".cache/docs.lancedb", embedder=FastEmbedEmbedder())


folder = os.environ.get("DOCS_FOLDER") or Path(__file__).resolve().parents[1] / "docs"
knowledge = TextKnowledgeBase(
    path={"path": folder, "id": "docs"},  # the id makes it the same folder from any checkout
    vector_db=open_store(os.environ.get("DOCS_DATABASE_URL")),
)

docs = Agent(
    name="docs",
    knowledge=knowledge,
    instructions=[
        "Search the knowledge base before you answer, and name the file that the answer comes from.",
        "If the passages don't hold the answer, say so.",
    ],
    add_history_to_messages=True,
    markdown=True,
)

if __name__ == "__main__":
    knowledge.load()
    if question := " ".join(sys.argv[1:]):
        docs.print_response(question, stream=True)
