"""The connection and tables of one SQL store."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from agent_core.storage.layout import check_tables, create_tables
from agent_core.support.engine import connected, engine_for, use_wal, writing
from agent_core.support.outages import TablesLost, lacks_schema


class Database:
    """Creates its tables when first used, so that building an `Agent` touches no server."""

    def __init__(self, engine: sa.Engine, schema: str | None = None, *, wal: bool = False) -> None:
        """With `wal`, a SQLite file is switched to write-ahead logging once its tables are accepted."""
        self.engine, self._wal = engine, wal
        self.upgrades = False
        """Whether a table that lacks only optional columns gets them."""
        self.metadata = sa.MetaData(schema=schema)
        self.has_tables = False

    @classmethod
    def sqlite(cls, db_url: str | None, db_file: str | Path | None, db_engine: sa.Engine | None) -> Database:
        file_url = sa.URL.create("sqlite", database=str(Path(db_file).absolute()) if db_file else None)
        engine = db_engine or engine_for(db_url or file_url)
        return cls(engine, wal=db_engine is None and engine.dialect.name == "sqlite")

    @classmethod
    def postgres(cls, schema: str | None, db_url: str | None, db_engine: sa.Engine | None) -> Database:
        if db_engine is not None:
            return cls(db_engine, schema)
        if not db_url:
            raise ValueError("A PostgreSQL store needs db_url or db_engine.")
        return cls(engine_for(db_url), schema)

    def create(self) -> None:
        """Creates the missing tables. If one has another layout, raises before anything is written."""
        if self._wal:
            with connected(self.engine) as connection:
                check_tables(connection, self.metadata, self.upgrades)
                driver: Any = connection.connection.dbapi_connection
                use_wal(driver, self.engine.url.database or "")
        create_tables(self.engine, self.metadata, self.upgrades)
        self.has_tables = True

    def create_once(self) -> None:
        if not self.has_tables:
            self.create()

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
        self.create_once()
        try:
            yield
        except sa.exc.DBAPIError as error:
            if not lacks_schema(error):
                raise
            self.has_tables = False
            raise TablesLost(str(error.orig)) from error
