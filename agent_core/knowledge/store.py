"""What our stores share: deciding what to embed, and embedding it before anything is overwritten."""

from __future__ import annotations

from abc import abstractmethod
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from agent_core.errors import Conflict
from agent_core.knowledge.document import Document
from agent_core.knowledge.embedders import Embedder, OpenAIEmbedder, Vector
from agent_core.knowledge.rows import Row, storable
from agent_core.knowledge.vector_db import Filters, Sources, VectorDb
from agent_core.values.shape import clean

T = TypeVar("T")
Embedded = tuple[Row, Sequence[float]]

BATCH = 256
"""How many rows are embedded, or looked up, at a time."""


@dataclass(kw_only=True, eq=False)
class EmbeddingStore(VectorDb):
    """A table of rows and their vectors.

    It remembers nothing about the table between calls, since another process may have changed it.
    """

    table_name: str
    embedder: Embedder = field(default_factory=OpenAIEmbedder)

    def create(self) -> None:
        if not self._usable():
            self._write([], stale=[])

    def exists(self) -> bool:
        return self._dimensions() is not None

    def doc_exists(self, document: Document) -> bool:
        return not self.missing([document])

    def missing(self, documents: list[Document]) -> list[Document]:
        if not self._usable():
            return documents
        rows = [Row.of(document, self.embedder.id) for document in documents]
        stored = {version for batch in batched(rows) for version in self._versions([row.key for row in batch])}
        return [document for document, row in zip(documents, rows, strict=True) if row.version not in stored]

    def insert(self, documents: list[Document], filters: Filters | None = None) -> None:
        # A key is never stored twice, so processes that load the same documents at once leave one copy.
        self.upsert(documents, filters)

    def upsert(self, documents: list[Document], filters: Filters | None = None) -> None:
        self.create()
        rows = self._rows("", [replace(each, meta_data=each.meta_data | (filters or {})) for each in documents])
        for batch in batched(rows):
            self._write(self._embed(batch), stale=[])

    def sync(self, sources: Sources, recreate: bool = False) -> None:
        if recreate:
            self._dimensions()  # raises if the table isn't ours, before any embedding is paid for
            rows = [row for source, documents in sources for row in self._rows(clean(source), documents)]
            self._write(self._embed(rows), stale=[], recreate=True)
            return
        self.create()
        for new, stale in self._changes(sources):
            self._write(self._embed(new), stale)

    def search(self, query: str, limit: int = 5, filters: Filters | None = None) -> list[Document]:
        if limit < 1 or not query.strip() or not self._usable():
            return []
        vector = self._checked(self.embedder.get_embedding(clean(query)))
        return self._nearest(vector, limit, storable("filters", filters or {}))

    def _changes(self, sources: Sources) -> Iterable[tuple[list[Row], list[str]]]:
        """Batches of rows to write and keys to remove.

        A source is never split between batches, so a failure can't leave one half replaced.
        """
        new: list[Row] = []
        stale: list[str] = []
        for source, documents in sources:
            rows, stored = self._rows(clean(source), documents), self._versions_in(clean(source))
            new += [row for row in rows if stored.get(row.key) != row.version]
            stale += stored.keys() - {row.key for row in rows}
            if len(new) >= BATCH:
                yield new, stale
                new, stale = [], []
        if new or stale:
            yield new, stale

    def _rows(self, source: str, documents: list[Document]) -> list[Row]:
        rows = (Row.of(document, self.embedder.id, source) for document in documents)
        return list({row.key: row for row in rows}.values())

    def _embed(self, rows: list[Row]) -> list[Embedded]:
        # An array takes an eighth of a list's memory, and a rebuild holds every vector at once.
        return [
            (row, array("f", self._checked(vector)))
            for batch in batched(rows)
            for row, vector in zip(batch, self.embedder.get_embeddings([row.content for row in batch]), strict=True)
        ]

    def _checked(self, vector: Vector) -> Vector:
        if len(vector) != self.embedder.dimensions:
            raise ValueError(
                f"{self.embedder.id} gave a vector of {len(vector)} dimensions, not {self.embedder.dimensions}. "
                f"Give the embedder dimensions={len(vector)}."
            )
        return vector

    def _usable(self) -> bool:
        """Whether the table exists. Raises `Conflict` if its vectors aren't of the embedder's size."""
        dimensions = self._dimensions()
        if dimensions not in (None, self.embedder.dimensions):
            raise Conflict(
                f"{self._label} holds vectors of {dimensions} dimensions, but {self.embedder.id} is set to "
                f"{self.embedder.dimensions}. Use the embedder that built it, another table_name, "
                "or load(recreate=True)."
            )
        return dimensions is not None

    def _other_layout(self, columns: Iterable[str]) -> Conflict:
        return Conflict(
            f"{self._label} exists with another layout (columns: {', '.join(columns)}), and was left untouched. "
            "Choose another table_name."
        )

    @property
    @abstractmethod
    def _label(self) -> str:
        """The table, as errors name it."""

    @abstractmethod
    def _dimensions(self) -> int | None:
        """The size of the table's vectors, or None without a table. Raises `_other_layout` if it isn't ours."""

    @abstractmethod
    def _versions(self, keys: list[str]) -> list[str]:
        """The versions of the rows that have these keys."""

    @abstractmethod
    def _versions_in(self, source: str) -> dict[str, str]:
        """The version of each of the source's rows, by key."""

    @abstractmethod
    def _write(self, rows: list[Embedded], stale: list[str], recreate: bool = False) -> None:
        """Under a write lock, makes the table if it is missing, stores `rows` and removes the `stale` keys."""

    @abstractmethod
    def _nearest(self, vector: Vector, limit: int, filters: Filters) -> list[Document]:
        """The `limit` nearest rows that match the filters, by cosine distance. Fewer only if fewer match."""


def batched(items: list[T]) -> list[list[T]]:
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]
