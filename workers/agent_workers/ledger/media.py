"""The bytes of a run's media. They are stored by digest, once for each session."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import Any

import sqlalchemy as sa

from agent_core.media import Blobs
from agent_core.storage.engine import upsert
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.tables import media, runs


def blobs(source: sa.Connection | Ledger, run: Any) -> Blobs:
    return Blobs(partial(_load, source, run))


def store(connection: sa.Connection, run: Any, dumped: Blobs) -> None:
    for digest, content in dumped.found.items():
        key = _key(connection, run, digest)
        if connection.scalar(sa.select(media.c.digest).filter_by(**key)) is None:
            insert = upsert(connection.dialect.name, media).on_conflict_do_nothing()
            connection.execute(insert, key | {"content": content})


def _load(source: sa.Connection | Ledger, run: Any, digest: str) -> bytes:
    with source.connect() if isinstance(source, Ledger) else nullcontext(source) as connection:
        query = sa.select(media.c.content).filter_by(**_key(connection, run, digest))
        return bytes(connection.execute(query).scalar_one())


def _key(connection: sa.Connection, run: Any, digest: str) -> dict[str, Any]:
    """A tree's media belong to the top-level session."""
    top = sa.select(runs.c.session_id).filter_by(id=run.root)
    session_id = run.session_id if run.root is None else connection.scalar(top)
    return {"tenant": run.tenant, "session_id": session_id, "digest": digest}
