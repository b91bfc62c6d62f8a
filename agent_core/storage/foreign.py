"""Reads the tables of another program's database, one row at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from agent_core.errors import AgentError
from agent_core.storage.imports import Left
from agent_core.storage.location import Location
from agent_core.support.outages import driver_error, is_transient

_PAGE = 1000
# SQLAlchemy's inspector would fail or warn on the tables of extensions, such as those of a vector store.
_SQLITE_COLUMNS = sa.text("""
    SELECT m.name, c.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c
    WHERE m.type = 'table' AND m.rootpage > 0 ORDER BY m.name
""")
_POSTGRES_COLUMNS = sa.text("""
    SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = :schema AND relkind IN ('r', 'p') AND NOT relispartition AND attnum > 0 ORDER BY relname
""")


@dataclass
class ForeignTable:
    name: str
    columns: set[str]


class ForeignDatabase:
    def __init__(self, location: Location, schema: str | None) -> None:
        if location.file and not location.file.is_file():
            problem = (
                f"{location} is a folder, not a SQLite file."
                if location.file.is_dir()
                else f"There is no file {location}."
            )
            raise AgentError(problem)
        self._location, self._schema, self._engine = location, schema, location.for_reading()

    def close(self) -> None:
        self._engine.dispose()

    def tables(self) -> list[ForeignTable]:
        query = _SQLITE_COLUMNS if self._location.file else _POSTGRES_COLUMNS.bindparams(schema=self._schema)
        found = defaultdict[str, set[str]](set)
        with self._location.naming_failures(), self._engine.connect() as connection:
            for table, column in connection.execute(query):
                found[table].add(column)
        return [ForeignTable(name, columns) for name, columns in found.items()]

    def keys(self, table: ForeignTable, key: str, created: str) -> Iterator[str]:
        """The values of the column `key`, oldest row first. Raises `Left` if the table is forbidden or damaged."""
        rows, text = self._clause(table), sa.cast(sa.column(key), sa.Text)
        query = sa.select(text).select_from(rows)
        if self._location.file is None:
            with self._reading() as connection:
                yield from connection.execution_options(yield_per=_PAGE).scalars(query.order_by(rows.c[created], text))
            return
        # On SQLite an open cursor would lock the other program out of its database, so the keys are read in pages.
        rowid = sa.column("rowid", sa.Integer)
        page = first = query.add_columns(rowid).order_by(rowid).limit(_PAGE)
        while True:
            with self._reading() as connection:
                found = connection.execute(page).all()
            yield from (value for value, _ in found)
            if len(found) < _PAGE:
                return
            page = first.where(rowid > found[-1].rowid)

    def row(self, table: ForeignTable, key: str, value: str) -> dict[str, Any]:
        """The row, with each column as text or None, so that the driver parses nothing. Raises `Left` if it can't."""
        rows = self._clause(table)
        query = sa.select(*(sa.cast(column, sa.Text).label(column.name) for column in rows.c))
        with self._reading() as connection:
            found = connection.execute(query.where(rows.c[key] == value)).mappings().first()
        if found is None:
            raise Left("It can't be found by its id. It may have been deleted just now.")
        return dict(found)

    def _clause(self, table: ForeignTable) -> sa.TableClause:
        return sa.table(table.name, *map(sa.column, sorted(table.columns)), schema=self._schema)

    @contextmanager
    def _reading(self) -> Iterator[sa.Connection]:
        with self._location.naming_failures(), self._engine.connect() as connection:
            try:
                yield connection
            except sa.exc.DBAPIError as error:
                if is_transient(error):
                    raise
                raise Left(f"It can't be read: {driver_error(error)}") from None
