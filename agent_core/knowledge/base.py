"""Knowledge bases: what an agent searches."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from agent_core.knowledge.document import Document
from agent_core.knowledge.vector_db import Filters, VectorDb
from agent_core.support.properties import assignable_property


@dataclass(kw_only=True, eq=False)
class AgentKnowledge:
    """Searches a store, which this process or any other may have filled."""

    vector_db: VectorDb
    num_documents: int = 5
    """How many documents a search returns, unless it asks for another number."""

    _loaded_keys: frozenset[str] = field(default=frozenset(), init=False, repr=False)

    @assignable_property
    def document_lists(self) -> Iterable[list[Document]]:
        """What `load` stores. A subclass for another kind of source overrides this."""
        raise NotImplementedError(f"{type(self).__name__} has nothing to load. Call load_documents(documents).")

    def load(self, recreate: bool = False, upsert: bool = False, skip_existing: bool = True) -> Any:
        """Stores `document_lists`, as `load_documents` does. `recreate` replaces the whole store."""
        self._load_lists(self.document_lists, recreate, upsert, skip_existing)

    def _load_lists(self, lists: Iterable[list[Document]], recreate: bool, upsert: bool, skip_existing: bool) -> None:
        documents = [document for each in lists for document in each]
        if recreate:
            self._loaded_keys = metadata_keys(documents)
            self.vector_db.sync([("", documents)], recreate=True)
        else:
            self.load_documents(documents, **_given(upsert, skip_existing))

    def _overrides_document_lists(self) -> bool:
        """Only a property counts. A subclass written for release 0.1.0 may use the name for something else."""
        return isinstance(type(self).document_lists, property | cached_property)

    def load_documents(
        self,
        documents: list[Document],
        upsert: bool = False,
        skip_existing: bool = True,
        filters: Filters | None = None,
    ) -> None:
        """Stores the documents that are new. With `upsert`, or without `skip_existing`, it stores them all.

        `filters` are added to their metadata.
        """
        if filters:
            documents = [replace(each, meta_data=each.meta_data | filters) for each in documents]
        self.vector_db.create()
        self._loaded_keys |= metadata_keys(documents)
        if upsert:
            self.vector_db.upsert(documents)
        elif new := self.vector_db.missing(documents) if skip_existing else documents:
            self.vector_db.insert(new)

    def load_text(
        self, text: str, upsert: bool = False, skip_existing: bool = True, filters: Filters | None = None
    ) -> None:
        """Stores the text as one document."""
        self.load_documents([Document(text, meta_data=filters or {})], **_given(upsert, skip_existing))

    async def aload(self, *args: Any, **options: Any) -> Any:
        """`load`, in a thread."""
        return await asyncio.to_thread(self.load, *args, **options)

    async def async_load_documents(self, documents: list[Document], *args: Any, **options: Any) -> None:
        """`load_documents`, in a thread."""
        await asyncio.to_thread(self.load_documents, documents, *args, **options)

    async def async_search(
        self, query: str, num_documents: int | None = None, filters: Filters | None = None
    ) -> list[Document]:
        """`search`, in a thread."""
        return await asyncio.to_thread(self.search, query, num_documents, filters)

    def exists(self) -> bool:
        """Whether the store has been made."""
        return self.vector_db.exists()

    def delete(self) -> bool:
        """Empties the store. Returns whether there was one."""
        return self.vector_db.delete()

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

    @assignable_property
    def document_lists(self) -> Iterable[list[Document]]:
        return [self.documents]

    def load(self, recreate: bool = False, upsert: bool = False, skip_existing: bool = True) -> Any:
        """Stores the documents that are new. `recreate` replaces the whole store."""
        lists = self.document_lists if self._overrides_document_lists() else [self.documents]
        self._load_lists(lists, recreate, upsert, skip_existing)


def _given(upsert: bool, skip_existing: bool) -> dict[str, Any]:
    """No keywords for the defaults, since a subclass's `load_documents` may take only the documents."""
    return {"upsert": upsert, "skip_existing": skip_existing} if upsert or not skip_existing else {}


def metadata_keys(documents: list[Document]) -> frozenset[str]:
    return frozenset(key for document in documents for key in document.meta_data)
