"""What our stores share: deciding what to embed, and embedding it before anything is overwritten."""

from __future__ import annotations

import copy
import json
import logging
from abc import abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TypeVar

from agent_core.errors import Conflict
from agent_core.knowledge import ranking
from agent_core.knowledge.document import Document
from agent_core.knowledge.embedders import Embedder, FastEmbedEmbedder, OpenAIEmbedder
from agent_core.knowledge.pieces import Vector
from agent_core.knowledge.prefixes import NO_PREFIXES, usual_prefixes
from agent_core.knowledge.rows import Row, storable
from agent_core.knowledge.vector_db import Filters, SearchType, Sources, VectorDb
from agent_core.values.shape import clean

log = logging.getLogger(__name__)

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
    search_type: SearchType | str = SearchType.vector
    """`"vector"`, `"keyword"` or `"hybrid"`. Any table can be searched in each way."""

    def __post_init__(self) -> None:
        self.search_type = SearchType(self.search_type)

    def create(self) -> None:
        if not self._usable():
            self._write([], stale=[])
        self._index_words_if_used()

    def exists(self) -> bool:
        return self._dimensions() is not None

    def doc_exists(self, document: Document) -> bool:
        return not self.missing([document])

    def missing(self, documents: list[Document]) -> list[Document]:
        if not self._usable():
            return documents
        model = _model_of(self._table_embedder())
        rows = _latest((Row.of(document, model), document) for document in documents)
        stored = {version for batch in batched(rows) for version in self._versions([row.key for row, _ in batch])}
        return [document for row, document in rows if row.version not in stored]

    def insert(self, documents: list[Document], filters: Filters | None = None) -> None:
        # A key is never stored twice, so processes that load the same documents at once leave one copy.
        self.upsert(documents, filters)

    def upsert(self, documents: list[Document], filters: Filters | None = None) -> None:
        self.create()
        embedder = self._table_embedder()
        rows = _rows(embedder, "", [replace(each, meta_data=each.meta_data | (filters or {})) for each in documents])
        for batch in batched(rows):
            self._write(_embed(embedder, batch), stale=[])

    def sync(self, sources: Sources, recreate: bool = False) -> None:
        if not recreate:
            self._update(sources, unchanged_too=False)
            return
        self._dimensions()  # raises if the table isn't ours, before any embedding is paid for
        embedder = self._embedder_for(self._new_note())
        rows = [row for source, documents in sources for row in _rows(embedder, clean(source), documents)]
        self._write(_embed(embedder, rows), stale=[], recreate=True)
        self._index_words_if_used()

    def search(self, query: str, limit: int = 5, filters: Filters | None = None) -> list[Document]:
        if limit < 1 or not query.strip() or not self._usable():
            return []
        query, filters = clean(query), storable("filters", filters or {})
        self._index_words_if_used()
        matching = partial(self._matching, filters)
        if self.search_type == SearchType.keyword:
            return ranking.by_keyword(matching, query, limit)
        embedder = self._table_embedder()
        vector = _checked(embedder, embedder.get_embedding(query))
        if self.search_type == SearchType.vector:
            return self._nearest(vector, limit, filters)
        return ranking.hybrid(matching, lambda many: self._nearest(vector, many, filters), query, limit)

    def _index_words_if_used(self) -> None:
        """Loads call this as well as searches, since a process that searches may not be allowed to write."""
        if self.search_type != SearchType.vector:
            self._index_words()

    def _sync_all(self, sources: Sources, upsert: bool) -> None:
        self._update(sources, unchanged_too=True)

    def _metadata_by_source(self, sources: list[str]) -> dict[str, list[Filters]]:
        found: defaultdict[str, list[Filters]] = defaultdict(list)
        for batch in batched(sources):
            for source, meta_data in self._metadata_in(batch):
                found[source].append(meta_data)
        return found

    def _update(self, sources: Sources, unchanged_too: bool) -> None:
        self.create()
        embedder = self._table_embedder()
        for new, stale in self._changes(embedder, sources, unchanged_too):
            self._write(_embed(embedder, new), stale)

    def _changes(
        self, embedder: Embedder, sources: Sources, unchanged_too: bool
    ) -> Iterable[tuple[list[Row], list[str]]]:
        """Batches of rows to write and keys to remove.

        A source is never split between batches, so a failure can't leave one half replaced.
        """
        new: list[Row] = []
        stale: list[str] = []
        for source, documents in sources:
            rows, stored = _rows(embedder, clean(source), documents), self._versions_in(clean(source))
            new += [row for row in rows if unchanged_too or stored.get(row.key) != row.version]
            stale += stored.keys() - {row.key for row in rows}
            if len(new) >= BATCH:
                yield new, stale
                new, stale = [], []
        if new or stale:
            yield new, stale

    def _table_embedder(self) -> Embedder:
        return self._embedder_for(self._note()) if isinstance(self.embedder, FastEmbedEmbedder) else self.embedder

    def _embedder_for(self, note: str | None) -> Embedder:
        """The embedder, with the prefixes of a table that has this note.

        Vectors made with a prefix and without don't compare well, so a table goes on as it began.
        """
        if not isinstance(self.embedder, FastEmbedEmbedder) or self.embedder.prefixes is not None:
            return self.embedder
        embedder, usual = copy.copy(self.embedder), usual_prefixes(self.embedder.id)
        if note:
            query, passage = json.loads(note).get(embedder.id, usual)
            embedder.prefixes = query, passage
        elif usual != NO_PREFIXES:
            _advise_prefixes(self._label, embedder.id)
        return embedder

    def _new_note(self) -> str | None:
        """What a new table records about its prefixes. Tables of release 0.1.0 have no note, and no prefixes."""
        if not isinstance(self.embedder, FastEmbedEmbedder):
            return None
        return json.dumps({self.embedder.id: self.embedder.prefixes or usual_prefixes(self.embedder.id)})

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
    def _note(self) -> str | None:
        """What `_new_note` gave when the table was made."""

    @abstractmethod
    def _versions(self, keys: list[str]) -> list[str]:
        """The versions of the rows that have these keys."""

    @abstractmethod
    def _versions_in(self, source: str) -> dict[str, str]:
        """The version of each of the source's rows, by key."""

    @abstractmethod
    def _metadata_in(self, sources: list[str]) -> list[tuple[str, Filters]]:
        """The distinct pairs of source and metadata among the rows of these sources."""

    @abstractmethod
    def _write(self, rows: list[Embedded], stale: list[str], recreate: bool = False) -> None:
        """Under a write lock, makes the table if it is missing, stores `rows` and removes the `stale` keys."""

    @abstractmethod
    def _nearest(self, vector: Vector, limit: int, filters: Filters) -> list[Document]:
        """The `limit` nearest rows that match the filters, by cosine distance. Fewer only if fewer match."""

    @abstractmethod
    def _index_words(self) -> None:
        """Builds the index for `_matching`, if it is missing. Release 0.1.0 would refuse a new column, so add none."""

    @abstractmethod
    def _matching(self, filters: Filters, words: str, required: str, limit: int) -> list[Document]:
        """The `limit` best rows that match the filters, by how rare the `words` that they have are.

        A row must have all the words of `required`, or, if that is empty, any of `words`. Both are plain text.
        """


def batched(items: list[T]) -> list[list[T]]:
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]


def _rows(embedder: Embedder, source: str, documents: list[Document]) -> list[Row]:
    model = _model_of(embedder)
    return [row for row, _ in _latest((Row.of(document, model, source), document) for document in documents)]


def _latest(rows: Iterable[tuple[Row, Document]]) -> list[tuple[Row, Document]]:
    """The last row of each key, since writing it would replace the others."""
    latest: dict[str, tuple[Row, Document]] = {}
    for row, document in rows:
        if row.key in latest and latest[row.key][0].version != row.version:
            log.warning("Different documents have the id %r. Only the last of them is stored.", row.id)
        latest[row.key] = row, document
    return list(latest.values())


def _model_of(embedder: Embedder) -> str:
    """Names all that a passage's vector depends on, besides its text."""
    _, prefix = (isinstance(embedder, FastEmbedEmbedder) and embedder.prefixes) or NO_PREFIXES
    return f"{embedder.id} {prefix}" if prefix else embedder.id


def _embed(embedder: Embedder, rows: list[Row]) -> list[Embedded]:
    # An array takes an eighth of a list's memory, and a rebuild holds every vector at once.
    return [
        (row, array("f", _checked(embedder, vector)))
        for batch in batched(rows)
        for row, vector in zip(batch, embedder.get_embeddings([row.content for row in batch]), strict=True)
    ]


def _checked(embedder: Embedder, vector: Vector) -> Vector:
    if len(vector) != embedder.dimensions:
        raise ValueError(
            f"{embedder.id} gave a vector of {len(vector)} dimensions, not {embedder.dimensions}. "
            f"Give the embedder dimensions={len(vector)}."
        )
    return vector


@cache
def _advise_prefixes(table: str, model: str) -> None:
    """Cached, so that a process says it once and not at every search."""
    log.warning(
        "%s was made without the prefixes that %s expects, and goes on without them. To get them, call "
        "load(recreate=True). To stay without and silence this, give the embedder prefixes=('', '').",
        table,
        model,
    )
