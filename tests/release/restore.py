"""Puts the ledgers in `stored/` back into a database."""

import sqlite3
from contextlib import closing

import psycopg
import sqlalchemy as sa

from agent_core.support.engine import parse_url
from tests.release.record import STORED

LEDGERS = sorted([*STORED.glob("*-sqlite.sql"), *STORED.glob("*-postgresql.sql")])


def restored(dump, request, folder):
    """The URL of a database that holds the dump. Its worker is dead, even if our clock is behind the recorder's."""
    if dump.stem.endswith("sqlite"):
        url = f"sqlite:///{folder}/ledger.db"
        with closing(sqlite3.connect(folder / "ledger.db")) as database:
            database.executescript(f"pragma synchronous = off; {dump.read_text()}")
    else:
        url = request.getfixturevalue("unmigrated_url")
        with psycopg.connect(url) as database:
            database.execute(dump.read_text())
    sql(url, "update aw_steps set due = 0 where status = 'running'")
    sql(url, "update aw_workers set lease_ends = 0")
    return url


def sql(url, statement):
    with sa.create_engine(parse_url(url), poolclass=sa.NullPool).begin() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None
