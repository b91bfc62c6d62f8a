"""The store for fleets: a PostgreSQL table with an HNSW index."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB, insert

from agent_core.errors import Conflict
from agent_core.knowledge import postgres_words
from agent_core.knowledge.document import Document
from agent_core.knowledge.pieces import Vector
from agent_core.knowledge.rows import digest
from agent_core.knowledge.store import Embedded, EmbeddingStore, batched
from agent_core.knowledge.vector_db import Filters
from agent_core.support.engine import connected, engine_for, limit_idling, lock_name
from agent_core.support.extras import needs_extra
from agent_core.support.outages import is_refusal_to_write, needs_new_connection
from agent_core.values.shape import clean

with needs_extra("pgvector"):
    from pgvector.sqlalchemy import HALFVEC, VECTOR

log = logging.getLogger(__name__)

# The most dimensions that HNSW indexes, at full and at half precision.
MAX_VECTOR, MAX_HALFVEC = 2000, 4000

LAYOUT = sa.text("""
    SELECT attname AS name, typname AS type, atttypmod AS size, col_description(attrelid, attnum) AS comment
    FROM pg_attribute
    JOIN pg_type ON pg_type.oid = atttypid
    JOIN pg_class ON pg_class.oid = attrelid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = :schema AND relname = :table AND attnum > 0
    ORDER BY attnum
""")

# From pgvector 0.8 on, an iterative scan keeps searching the index when a filter rejects the first candidates.
TUNE_SEARCH = sa.text("""
    SELECT set_config('hnsw.ef_search', :candidates, true),
           CASE WHEN string_to_array(extversion, '.')::int[] >= '{0,8}'
                THEN set_config('hnsw.iterative_scan', 'strict_order', true) END
    FROM pg_extension WHERE extname = 'vector'
""")


@dataclass(kw_only=True, eq=False)
class PgVector(EmbeddingStore):
    schema: str = "ai"
    db_url: str | None = field(default=None, repr=False)
    db_engine: sa.Engine | None = field(default=None, repr=False)
    """An engine to use instead of `db_url`. Its owner must dispose of it after a fork."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.db_url is None) == (self.db_engine is None):
            raise ValueError("PgVector needs either db_url or db_engine.")
        if (dialect := self._engine().dialect.name) != "postgresql":
            raise ValueError(f"PgVector needs PostgreSQL, not {dialect}. For a store without a server, use LanceDb.")
        for name in (self.schema, self.table_name):
            if not 0 < len(name.encode()) <= 63:
                raise ValueError(f"{name!r} can't name a PostgreSQL table or schema: use 1 to 63 bytes.")
        self._table = _define(self.table_name, self.schema, self.embedder.dimensions)

    def drop(self) -> None:
        with self._writing() as connection:
            if self._inspect(connection) is not None:
                self._table.drop(connection)

    def delete(self) -> bool:
        with self._writing() as connection:
            if found := self._inspect(connection) is not None:
                connection.execute(self._table.delete())
        return found

    def name_exists(self, name: str) -> bool:
        rows = self._table.c
        return self.exists() and bool(self._read(sa.select(rows.key).where(rows.name == clean(name)).limit(1)))

    def filter_keys(self) -> list[str]:
        """The metadata keys of the stored documents.

        The query skips along the `meta_keys` index and reads one row for each distinct set of keys, so its cost doesn't
        grow with the table.
        """
        if not self.exists():
            return []
        rows = self._table.c
        first = sa.select(rows.meta_keys, rows.meta_data).order_by(rows.meta_keys).limit(1)
        seen = sa.select(first.subquery()).cte(recursive=True)
        following = first.where(rows.meta_keys > seen.c.meta_keys).lateral()
        samples = seen.union_all(sa.select(following).select_from(seen).join(following, sa.true()))
        return sorted({key for (key,) in self._read(sa.select(sa.func.jsonb_object_keys(samples.c.meta_data)))})

    def sources(self) -> set[str]:
        found = self._read(sa.select(self._table.c.source).distinct()) if self.exists() else []
        return {source for (source,) in found if source}

    @property
    def _label(self) -> str:
        return f"The PostgreSQL table {self.schema}.{self.table_name}"

    def _dimensions(self) -> int | None:
        with self._transaction() as connection:
            return self._inspect(connection)

    def _note(self) -> str | None:
        with self._transaction() as connection:
            columns = connection.execute(LAYOUT, {"schema": self.schema, "table": self.table_name})
            return next((column.comment for column in columns if column.name == "embedding"), None)

    def _versions(self, keys: list[str]) -> list[str]:
        rows = self._table.c
        return [version for (version,) in self._read(sa.select(rows.version).where(rows.key.in_(keys)))]

    def _versions_in(self, source: str) -> dict[str, str]:
        rows = self._table.c
        return dict(self._read(sa.select(rows.key, rows.version).where(rows.source == source)))

    def _metadata_in(self, sources: list[str]) -> list[tuple[str, Filters]]:
        rows = self._table.c
        return list(self._read(sa.select(rows.source, rows.meta_data).where(rows.source.in_(sources)).distinct()))

    def _write(self, rows: list[Embedded], stale: list[str], recreate: bool = False) -> None:
        upsert = insert(self._table)
        upsert = upsert.on_conflict_do_update(index_elements=["key"], set_=dict(upsert.excluded))
        with self._writing() as connection:
            found = self._inspect(connection) is not None
            if found and recreate:
                self._table.drop(connection)
            if recreate or not found:
                self._make_table(connection)
            for batch in batched(rows):
                records = [
                    vars(row) | {"meta_keys": digest(sorted(row.meta_data)), "embedding": list(vector)}
                    for row, vector in batch
                ]
                connection.execute(upsert, records)
            for keys in batched(stale):
                connection.execute(self._table.delete().where(self._table.c.key.in_(keys)))

    def _nearest(self, vector: Vector, limit: int, filters: Filters) -> list[Document]:
        query = sa.select(*self._document_columns).where(*self._conditions(filters)).limit(limit)
        distance = self._table.c.embedding.cosine_distance(vector)
        with self._transaction() as connection:
            connection.execute(TUNE_SEARCH, {"candidates": str(min(max(100, 2 * limit), 1000))})
            found = connection.execute(query.order_by(distance)).all()
            if len(found) < limit:
                # The index search may have stopped early. Adding 0 keeps PostgreSQL from using the index, so this
                # compares every matching row.
                found = connection.execute(query.order_by(distance + 0)).all()
        return [Document(*row) for row in found]

    def _index_words(self) -> None:
        with self._transaction() as connection:
            if postgres_words.has_index(connection, self._table):
                return
        try:
            with self._writing() as connection:
                if self._inspect(connection) is not None and not postgres_words.has_index(connection, self._table):
                    postgres_words.create_index(connection, self._table)
        except sa.exc.DBAPIError as error:
            if not is_refusal_to_write(error):
                raise
            _advise_index(self._label)

    def _matching(self, filters: Filters, words: str, required: str, limit: int) -> list[Document]:
        query = postgres_words.best(self._table, self._conditions(filters), words, required, limit)
        with self._transaction() as connection:
            connection.execute(postgres_words.PREFER_INDEX)
            return [Document(*row) for row in connection.execute(query.with_only_columns(*self._document_columns))]

    @property
    def _document_columns(self) -> list[sa.Column[Any]]:
        return [self._table.c[name] for name in ("content", "id", "name", "meta_data")]

    def _conditions(self, filters: Filters) -> Iterator[sa.ColumnElement[bool]]:
        meta_data = self._table.c.meta_data
        for key, value in filters.items():
            yield meta_data.contains({key: value})
            # `contains` can use the index, but it also matches a larger list or dict.
            if isinstance(value, list | dict):
                yield meta_data[key] == sa.literal(value, JSONB)

    def _inspect(self, connection: sa.Connection) -> int | None:
        found = connection.execute(LAYOUT, {"schema": self.schema, "table": self.table_name})
        columns = {column.name: column for column in found}
        if not columns:
            return None
        if columns.keys() != set(self._table.c.keys()) or columns["embedding"].type not in ("vector", "halfvec"):
            raise self._other_layout(columns)
        return int(columns["embedding"].size)

    def _make_table(self, connection: sa.Connection) -> None:
        lock_name(connection, "schema")  # the other stores take this lock too: even IF NOT EXISTS fails in a race
        try:
            connection.execute(sa.text("CREATE EXTENSION IF NOT EXISTS vector"))
        except sa.exc.DBAPIError as error:
            if needs_new_connection(error) or error.connection_invalidated:
                raise
            raise Conflict(
                f"{self._label} needs the pgvector extension. Install it on the server, "
                f"and have a superuser run CREATE EXTENSION vector. PostgreSQL said: {error.orig}"
            ) from error
        if not sa.inspect(connection).has_schema(self.schema):  # this needs fewer privileges than IF NOT EXISTS
            connection.execute(sa.schema.CreateSchema(self.schema))
        table = _define(self.table_name, self.schema, self.embedder.dimensions)
        table.c.embedding.comment = self._new_note()
        table.create(connection)

    def _read(self, query: sa.Select[*tuple[Any, ...]]) -> list[Any]:
        with self._transaction() as connection:
            return list(connection.execute(query))

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        """A transaction that excludes other writers, so that they can't deadlock, or drop a table that is in use."""
        with self._transaction() as connection:
            limit_idling(connection)
            lock_name(connection, "knowledge", self.schema, self.table_name)
            yield connection

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        # A writer must see what the previous one committed, even if the user's engine has a stricter isolation level.
        with connected(self._engine()) as connection:
            connection.execution_options(isolation_level="READ COMMITTED")
            with connection.begin():
                yield connection

    def _engine(self) -> sa.Engine:
        return self.db_engine or engine_for(self.db_url or "")


@cache
def _advise_index(table: str) -> None:
    """Cached, so that a process says it once and not at every search."""
    log.warning(
        "%s has no index of words, and this connection may not add one, so each search reads every row. "
        "Call create() with the same search_type as the table's owner.",
        table,
    )


def _define(name: str, schema: str, dimensions: int) -> sa.Table:
    half = dimensions > MAX_VECTOR
    table = sa.Table(
        name,
        sa.MetaData(schema=schema),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False, index=True),
        sa.Column("id", sa.Text),
        sa.Column("name", sa.Text),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("meta_data", JSONB, nullable=False),
        sa.Column("meta_keys", sa.Text, nullable=False, index=True),
        sa.Column("embedding", HALFVEC(dimensions) if half else VECTOR(dimensions), nullable=False),
        sa.Index(None, "meta_data", postgresql_using="gin", postgresql_ops={"meta_data": "jsonb_path_ops"}),
    )
    if dimensions <= MAX_HALFVEC:
        operators = "halfvec_cosine_ops" if half else "vector_cosine_ops"
        sa.Index(None, table.c.embedding, postgresql_using="hnsw", postgresql_ops={"embedding": operators})
    return table
