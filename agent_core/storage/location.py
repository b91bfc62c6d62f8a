"""A SQLite file or a PostgreSQL database, as a user names it on the command line."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from agent_core.errors import AgentError
from agent_core.support.engine import new_engine, parse_url
from agent_core.support.outages import driver_error

_MEANT_AS_URL = re.compile(r"^\s*[\w+]{2,}:|://|password=")
"""A mistyped URL mustn't be taken for a path, since messages show paths and it may hold a password."""


class Location:
    def __init__(self, path_or_url: str) -> None:
        """Raises ValueError, without repeating the text, if it names neither kind of database."""
        self._url = _url_of(path_or_url)
        self.file = Path(str(self._url.database)) if self._url.drivername == "sqlite" else None

    def __str__(self) -> str:
        return str(self.file or self._url.set(query={}).render_as_string(hide_password=True))

    def is_same_file(self, other: Location) -> bool:
        return bool(self.file and other.file and self.file.exists() and self.file.samefile(other.file))

    def for_writing(self) -> sa.Engine:
        return self._engine(wal=False)

    def for_reading(self) -> sa.Engine:
        """An engine whose writes the database itself refuses. A file that doesn't exist reads as empty."""
        if self.file is None:
            return self._engine(execution_options={"postgresql_readonly": True})
        uri = f"{self.file.absolute().as_uri()}?mode=ro" if self.file.exists() else "file::memory:?mode=ro"
        return sa.create_engine("sqlite://", creator=lambda: _connect(uri), poolclass=sa.QueuePool)

    def _engine(self, **options: Any) -> sa.Engine:
        try:
            return new_engine(self._url, **options)
        except ModuleNotFoundError as error:
            raise AgentError(str(error)) from None

    @contextmanager
    def naming_failures(self) -> Iterator[None]:
        """Turns the database's errors into one line that says which database it is."""
        try:
            yield
        except sa.exc.SQLAlchemyError as error:
            cause = str(driver_error(error)).strip().partition("\n")[0]
            raise AgentError(f"The database at {self} can't be used: {cause}") from error


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, timeout=60)
    connection.text_factory = lambda stored: stored.decode(errors="replace")  # or one bad byte would stop a query
    return connection


def _url_of(text: str) -> sa.URL:
    try:
        url = parse_url(text.strip()) if _MEANT_AS_URL.search(text) else sa.URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(
            "The URL can't be read. It looks like postgresql://user:password@host/name, "
            "with any @ in the password written as %40."
        ) from None
    if url.get_backend_name() == "postgresql":
        return url.set(drivername="postgresql+psycopg")  # the URL may name a driver that isn't installed here
    if url.get_backend_name() != "sqlite":
        raise ValueError(f"The database must be SQLite or PostgreSQL, not {url.get_backend_name()}.")
    if url.database in (None, "", ":memory:"):
        raise ValueError("A SQLite database needs a file's name.")
    return sa.URL.create("sqlite", database=url.database)
