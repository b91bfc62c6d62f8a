"""Knowledge bases: what an agent searches."""

from __future__ import annotations

from dataclasses import dataclass, field

from agent_core.knowledge.document import Document
from agent_core.knowledge.vector_db import Filters, VectorDb


@dataclass(kw_only=True, eq=False)
class AgentKnowledge:
    """Searches a store, which this process or any other may have filled."""

    vector_db: VectorDb
    num_documents: int = 5
    """How many documents a search returns, unless it asks for another number."""

    _loaded_keys: frozenset[str] = field(default=frozenset(), init=False, repr=False)

    def load_documents(self, documents: list[Document], upsert: bool = False, skip_existing: bool = True) -> None:
        """Stores the documents that are new. With `upsert`, or without `skip_existing`, it stores them all."""
        self.vector_db.create()
        self._loaded_keys |= metadata_keys(documents)
        if upsert:
            self.vector_db.upsert(documents)
        elif new := self.vector_db.missing(documents) if skip_existing else documents:
            self.vector_db.insert(new)

    def load_text(self, text: str) -> None:
        """Stores the text as one document."""
        self.load_documents([Document(content=text)])

    def search(self, query: str, num_documents: int | None = None, filters: Filters | None = None) -> list[Document]:
        """The documents nearest to the query, among those whose metadata equals every filter."""
        limit = self.num_documents if num_documents is None else num_documents
        return self.vector_db.search(query=query, limit=limit, filters=filters)

    def filter_keys(self) -> list[str]:
        """The metadata keys that a filter can use, sorted."""
        return sorted(self._loaded_keys.union(self.vector_db.filter_keys()))


@dataclass(kw_only=True, eq=False)
class DocumentKnowledgeBase(AgentKnowledge):
    """Knowledge from documents that the program holds."""

    documents: list[Document] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        # Set before any load, so that a worker can list the keys even if the store can't.
        self._loaded_keys = metadata_keys(self.documents)

    def load(self, recreate: bool = False) -> None:
        """Stores the documents that are new. `recreate` replaces the whole store."""
        if recreate:
            self._loaded_keys = metadata_keys(self.documents)
            self.vector_db.sync([("", self.documents)], recreate=True)
        else:
            self.load_documents(self.documents)


def metadata_keys(documents: list[Document]) -> frozenset[str]:
    return frozenset(key for document in documents for key in document.meta_data)
