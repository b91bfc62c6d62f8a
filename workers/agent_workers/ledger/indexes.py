"""Builds the indexes that a migration has left out, since it would have held up the fleet to read a large table."""

from __future__ import annotations

import sqlalchemy as sa

from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import journal, runs

_VALID = sa.text("""
    SELECT relname FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
    WHERE indrelid IN ('aw_runs'::regclass, 'aw_journal_entries'::regclass) AND indisvalid
""")


def missing(ledger: Ledger) -> list[sa.Index]:
    """Includes an index whose building was interrupted, or is under way."""
    if not ledger.is_postgresql:
        return []
    with ledger.connect() as connection:
        valid = set(connection.scalars(_VALID))
    absent = (index for index in runs.indexes | journal.indexes if index.name not in valid)
    return sorted(absent, key=lambda index: str(index.name))


def build(ledger: Ledger, index: sa.Index) -> None:
    """Runs go on meanwhile. It waits for the transactions that are open, such as a backup's."""
    statement = str(sa.schema.CreateIndex(index).compile(ledger.engine))
    with ledger.connect() as connection:
        connection.exec_driver_sql(f"DROP INDEX CONCURRENTLY IF EXISTS {index.name}")
        connection.exec_driver_sql(statement.replace("INDEX", "INDEX CONCURRENTLY", 1))
