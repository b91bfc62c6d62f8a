"""The embedded store: a LanceDB table in a folder, shared by the processes of one machine."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from filelock import FileLock

from agent_core.errors import Conflict
from agent_core.knowledge.document import Document
from agent_core.knowledge.pieces import Vector
from agent_core.knowledge.ranking import MAX_WORD
from agent_core.knowledge.rows import Row, digest
from agent_core.knowledge.store import Embedded, EmbeddingStore, batched
from agent_core.knowledge.vector_db import Filters
from agent_core.support.extras import needs_extra
from agent_core.support.per_process import per_process
from agent_core.values.shape import clean

with needs_extra("lancedb"):
    import lancedb
    import pyarrow as pa
    from lancedb.expr import Expr, col, lit
    from lancedb.index import FTS
    from lancedb.query import BooleanQuery, FullTextOperator, MatchQuery, Occur

TEXT_COLUMNS = ["key", "version", "source", "id", "name", "content", "meta_data", "meta_keys"]

NOTE = b"agent_core.prefixes"
"""The key of the table's note, in the metadata of its schema."""

MAX_SMALL_FRAGMENTS = 32
"""Each write adds a file that every search must open. Once there are more than this, the files are merged."""

MAX_UNINDEXED = 1000
"""A search reads each row that was written after the index of words. With more than this, the index is built again."""

MISSED_STOP_WORDS = re.compile(
    r"\b(above|any|because|before|does|during|once|only|(our|them|your)selves|very|why)\b", re.IGNORECASE
)
"""LanceDB stems a word before it looks for it among its stop words, so it would search for these."""


@dataclass(kw_only=True, eq=False)
class LanceDb(EmbeddingStore):
    uri: str | Path = "knowledge.lancedb"
    """The folder, made when it is first written to."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if "://" in str(self.uri):
            raise ValueError("LanceDb's uri must be a local folder. To share a store between machines, use PgVector.")
        self._folder = Path(self.uri).expanduser().absolute()

    def drop(self) -> None:
        self._dimensions()  # refuses another's table before the lock leaves a file beside it
        with self._lock():
            if self.exists():
                _connect(self._folder).drop_table(self.table_name)

    def delete(self) -> bool:
        self._dimensions()
        with self._lock():
            if found := self.exists():
                self._table().delete("true")
        return found

    def name_exists(self, name: str) -> bool:
        return self.exists() and self._select(["key"], col("name") == lit(clean(name))).num_rows > 0

    def filter_keys(self) -> list[str]:
        return sorted({key for keys in self._distinct("meta_keys") for key in json.loads(keys)})

    def sources(self) -> set[str]:
        return self._distinct("source") - {""}

    @property
    def _label(self) -> str:
        return f"The LanceDB table {self.table_name!r} in {self._folder}"

    def _dimensions(self) -> int | None:
        if not self._folder.exists():
            return None
        try:
            schema = self._table().schema
        except ValueError as error:
            # LanceDB has no error class for a missing table. tests/libraries/test_lancedb.py checks these words.
            if "not found" in str(error):
                return None
            raise
        with suppress(KeyError, AttributeError):
            dimensions: int = schema.field("embedding").type.list_size
            if schema == _schema(dimensions):
                return dimensions
        raise self._other_layout(schema.names)

    def _note(self) -> str | None:
        return (self._table().schema.metadata or {}).get(NOTE, b"").decode() or None

    def _versions(self, keys: list[str]) -> list[str]:
        return list(self._select(["version"], f"key IN ({_quoted(keys)})")["version"].to_pylist())

    def _versions_in(self, source: str) -> dict[str, str]:
        found = self._select(["key", "version"], col("source") == lit(source))
        return {row["key"]: row["version"] for row in found.to_pylist()}

    def _metadata_in(self, sources: list[str]) -> list[tuple[str, Filters]]:
        found = self._select(["source", "meta_data"], col("source").isin(sources)).to_pylist()
        distinct = {(row["source"], row["meta_data"]) for row in found}
        return [(source, json.loads(meta_data)) for source, meta_data in distinct]

    def _write(self, rows: list[Embedded], stale: list[str], recreate: bool = False) -> None:
        data = pa.Table.from_pylist([_record(*each) for each in rows], schema=_schema(self.embedder.dimensions))
        with self._lock():
            if recreate or not self._usable():
                mode = "overwrite" if self.exists() else "create"
                metadata = {NOTE: note} if (note := self._new_note()) else None
                _connect(self._folder).create_table(self.table_name, data.replace_schema_metadata(metadata), mode=mode)
                return
            table = self._table()
            if rows:
                table.merge_insert("key").when_matched_update_all().when_not_matched_insert_all().execute(data)
            # Delete last. A crash then leaves an extra passage and not a missing one, and the next load removes it.
            for keys in batched(stale):
                table.delete(f"key IN ({_quoted(keys)})")
            if table.stats()["fragment_stats"]["num_small_fragments"] > MAX_SMALL_FRAGMENTS:
                table.optimize(cleanup_older_than=timedelta(hours=1))

    def _nearest(self, vector: Vector, limit: int, filters: Filters) -> list[Document]:
        query = self._table().search(vector, vector_column_name="embedding").distance_type("cosine")
        return _found(query, "_distance", limit, filters)

    def _index_words(self) -> None:
        if not self._needs_word_index():
            return
        try:
            with self._lock():
                if self._needs_word_index():
                    config = FTS(max_token_length=MAX_WORD, ascii_folding=False)  # PostgreSQL keeps accents too
                    self._table().create_index("content", config=config, replace=True)
        except OSError as error:
            # An old index only slows a search. With none, LanceDB would match only a word's very spelling.
            if self._word_index() is None:
                raise Conflict(
                    f"{self._label} has no index of words, and this process can't write one ({error}). "
                    f"Call create() with search_type='{self.search_type}' from a process that can."
                ) from error

    def _needs_word_index(self) -> bool:
        index = self._word_index()
        return index is None or index.num_unindexed_rows > MAX_UNINDEXED

    def _word_index(self) -> Any:
        return next((index for index in self._table().list_indices() if index.columns == ["content"]), None)

    def _matching(self, filters: Filters, words: str, required: str, limit: int) -> list[Document]:
        # Given as a string, a query in quotes would be read as a phrase.
        query: Any = _match(MISSED_STOP_WORDS.sub("", words), FullTextOperator.OR)
        if required:
            query = BooleanQuery([(Occur.MUST, _match(required, FullTextOperator.AND)), (Occur.SHOULD, query)])
        return _found(self._table().search(query), "_score", limit, filters)

    def _distinct(self, column: str) -> set[str]:
        return set(self._select([column])[column].unique().to_pylist()) if self.exists() else set()

    def _select(self, columns: list[str], where: str | Expr = "true") -> Any:
        return self._table().search().where(where).select(columns).limit(None).to_arrow()

    def _table(self) -> Any:
        return _connect(self._folder).open_table(self.table_name)

    def _lock(self) -> FileLock:
        """The lock for writers. Without it, two processes that merge the same new row would both add it."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder / "write.lock")


@per_process
def _connect(folder: Path) -> Any:
    return lancedb.connect(folder, read_consistency_interval=timedelta(0))


def _match(text: str, operator: FullTextOperator) -> MatchQuery:
    return MatchQuery(text, "content", operator=operator)  # type: ignore[call-arg]


def _found(query: Any, score: str, limit: int, filters: Filters) -> list[Document]:
    if filters:
        query = query.where(f"array_has_all(meta_pairs, [{_quoted(_pairs(filters))}])", prefilter=True)
    found = query.select(["content", "id", "name", "meta_data", score]).limit(limit).to_list()
    return [Document(row["content"], row["id"], row["name"], json.loads(row["meta_data"])) for row in found]


def _schema(dimensions: int) -> Any:
    return pa.schema(
        dict.fromkeys(TEXT_COLUMNS, pa.string())
        | {"meta_pairs": pa.list_(pa.string()), "embedding": pa.list_(pa.float32(), dimensions)}
    )


def _record(row: Row, vector: Sequence[float]) -> dict[str, Any]:
    return vars(row) | {
        "meta_data": json.dumps(row.meta_data),
        "meta_keys": json.dumps(sorted(row.meta_data)),
        "meta_pairs": _pairs(row.meta_data),
        "embedding": list(vector),
    }


def _pairs(meta_data: dict[str, Any]) -> list[str]:
    """A digest of each key with its value.

    LanceDB's SQL has no bound parameters, so we put only these digests in a query, and never a filter's own text.
    """
    return [digest(pair) for pair in meta_data.items()]


def _quoted(digests: list[str]) -> str:
    return ", ".join(f"'{each}'" for each in digests)
