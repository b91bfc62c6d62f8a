"""The connection and tables of one SQL store."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from agent_core.support.engine import connected, create_tables, engine_for, writing
from agent_core.support.outages import TablesLost, lacks_schema


class Database:
    """Creates its tables when first used, so that building an `Agent` touches no server."""

    may_write: sa.ColumnElement[bool] = sa.true()
    """A WHERE condition for writes that bypass `writing`. A subclass that adds a check to `writing` repeats it here."""

    def __init__(self, engine: sa.Engine, schema: str | None = None) -> None:
        self.engine = engine
        self.metadata = sa.MetaData(schema=schema)
        self._has_tables = False

    @classmethod
    def sqlite(cls, db_url: str | None, db_file: str | Path | None, db_engine: sa.Engine | None) -> Database:
        file_url = sa.URL.create("sqlite", database=str(Path(db_file).absolute()) if db_file else None)
        return cls(db_engine or engine_for(db_url or file_url))

    @classmethod
    def postgres(cls, schema: str | None, db_url: str | None, db_engine: sa.Engine | None) -> Database:
        if db_engine is not None:
            return cls(db_engine, schema)
        if not db_url:
            raise ValueError("A PostgreSQL store needs db_url or db_engine.")
        return cls(engine_for(db_url), schema)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._tables(), connected(self.engine) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._tables(), writing(self.engine) as connection:
            yield connection

    @contextmanager
    def _tables(self) -> Iterator[None]:
        """Creates the tables on first use, and again on the next use after a failover or a restore has lost them."""
        if not self._has_tables:
            create_tables(self.engine, self.metadata)
            self._has_tables = True
        try:
            yield
        except sa.exc.DBAPIError as error:
            if not lacks_schema(error):
                raise
            self._has_tables = False
            raise TablesLost(str(error.orig)) from error
