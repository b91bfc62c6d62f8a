"""The connection and tables of one SQL store."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

import sqlalchemy as sa

from agent_core.storage.engine import create_tables, engine_for, writing


class Database:
    """Creates its tables when first used, so that building an `Agent` touches no server."""

    def __init__(self, engine: sa.Engine, schema: str | None = None) -> None:
        self.engine = engine
        self.metadata = sa.MetaData(schema=schema)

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

    def reading(self) -> sa.Connection:
        return self._ready.connect()

    def writing(self) -> AbstractContextManager[sa.Connection]:
        return writing(self._ready)

    @cached_property
    def _ready(self) -> sa.Engine:
        create_tables(self.engine, self.metadata)
        return self.engine
