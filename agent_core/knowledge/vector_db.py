"""The interface of a vector store. Our stores implement it, and so can a user's."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NoReturn

from agent_core.knowledge.document import Document

log = logging.getLogger(__name__)

Filters = dict[str, Any]
Sources = Iterable[tuple[str, list[Document]]]
"""Pairs of a source, such as a file's path, and all the documents that it holds now."""


class SearchType(StrEnum):
    vector = "vector"
    """By meaning."""
    keyword = "keyword"
    """By the words of the query. A passage with one of its codes, such as a part number, comes first."""
    hybrid = "hybrid"
    """Both, merged by rank."""

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise ValueError(f"search_type must be 'vector', 'keyword' or 'hybrid', not {value!r}.")


class VectorDb(ABC):
    """A subclass writes the abstract methods. The rest have defaults, which a store may improve on."""

    @abstractmethod
    def create(self) -> None:
        """Makes the store, unless it exists."""

    @abstractmethod
    def exists(self) -> bool:
        """Whether the store has been made."""

    @abstractmethod
    def drop(self) -> None:
        """Removes the store and its documents."""

    @abstractmethod
    def delete(self) -> bool:
        """Removes every document and keeps the store. Returns whether there was a store."""

    @abstractmethod
    def name_exists(self, name: str) -> bool:
        """Whether a stored document has this name."""

    @abstractmethod
    def doc_exists(self, document: Document) -> bool:
        """Whether storing this document would change nothing."""

    @abstractmethod
    def insert(self, documents: list[Document], filters: Filters | None = None) -> None:
        """Stores the documents, with `filters` added to their metadata."""

    @abstractmethod
    def upsert(self, documents: list[Document], filters: Filters | None = None) -> None:
        """Like `insert`, and replaces stored documents that have the same id."""

    @abstractmethod
    def search(self, query: str, limit: int = 5, filters: Filters | None = None) -> list[Document]:
        """The nearest documents whose metadata equals every filter, best first."""

    def missing(self, documents: list[Document]) -> list[Document]:
        """The documents that aren't stored yet."""
        return [document for document in documents if not self.doc_exists(document)]

    def filter_keys(self) -> list[str]:
        """The metadata keys of the stored documents, if the store can tell. Agents may ask on every run."""
        return []

    def sources(self) -> set[str]:
        """The sources that `sync` has stored documents for, if the store can tell."""
        return set()

    def sync(self, sources: Sources, recreate: bool = False) -> None:
        """Stores what each source holds now in place of what it held before. `recreate` drops everything else.

        The abstract methods can't remove a single document, so this default only adds, and warns when that matters.
        """
        if recreate:
            self.drop()
        self.create()
        for source, documents in sources:
            if not (new := self.missing(documents)):
                continue
            if source and new[0].name and self.name_exists(new[0].name):
                log.warning(
                    "%s changed, and %s can't drop its old passages. Call load(recreate=True), or override sync().",
                    source,
                    type(self).__name__,
                )
            self.insert(new)

    def _sync_all(self, sources: Sources, upsert: bool) -> None:
        """Like `sync`, but also writes the documents that are stored already."""
        self.create()
        for source, documents in sources:
            # Only `sync` knows how the store keeps sources, so it is asked to empty each one and fill it again.
            self.sync([(source, [])])
            not_dropped = [document for document in documents if self.doc_exists(document)]
            self.sync([(source, documents)])
            if not_dropped:
                (self.upsert if upsert else self.insert)(not_dropped)

    def _metadata_by_source(self, sources: list[str]) -> dict[str, list[Filters]]:
        """The metadata that each of these sources is stored with, if the store can tell."""
        return {}
