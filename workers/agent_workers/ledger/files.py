"""The files that tools have returned. They belong to their run, and go when it is deleted.

`aw_files` lists each run's files. The bytes are in `aw_media`, once for each top-level session. Their digests have a
prefix there, so that deleting one never takes the same bytes from a user's message.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from agent_core.values.files import FileInfo
from agent_core.values.media import Blobs
from agent_core.values.records import Produced, Record
from agent_workers.ledger import media
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Run
from agent_workers.ledger.tables import files, runs
from agent_workers.ledger.tables import media as media_rows

PREFIX = "file:"

_INFO = sa.select(files.c.filename, files.c.mime_type, files.c.size)


def store(connection: sa.Connection, run: Run, records: list[Record]) -> None:
    """Stores the files among a commit's records. One that has only a URL stays in its record."""
    rows, found = [], Blobs()
    for file in (file for record in records if isinstance(record, Produced) for file in record.files):
        if file.content is not None:
            found.found[digest := PREFIX + hashlib.sha256(file.content).hexdigest()] = file.content
            rows.append({"run": run.id, "root": run.root_id, "digest": digest, **dict(file.info)})
    if rows:
        media.store(connection, run, found)
        connection.execute(files.insert(), rows)


def listed(ledger: Ledger, run: Run) -> list[FileInfo]:
    """The run's stored files, with those that its members have handed back, by name."""
    with ledger.connect() as connection:
        rows = connection.execute(_INFO.where(files.c.run == run.id).order_by(files.c.filename))
        return [FileInfo(**row) for row in rows.mappings()]


def read(ledger: Ledger, run: Run, filename: str) -> tuple[FileInfo, bytes] | None:
    query = _INFO.add_columns(files.c.digest).where(files.c.run == run.id, files.c.filename == filename)
    with ledger.connect() as connection:
        row = connection.execute(query).mappings().first()
        return (FileInfo(**row), media.load(connection, run, row["digest"])) if row else None


def erase(connection: sa.Connection, tenant: str, session_id: str, roots: Collection[int]) -> None:
    """Deletes the files of these top-level runs, and the bytes that no other run of the session has returned too."""
    theirs = sa.select(files.c.digest).where(files.c.root.in_(roots))
    key: dict[str, Any] = {"tenant": tenant, "session_id": session_id}
    # The lock waits for any commit that has found the bytes stored already. The next statement then sees its rows.
    held = sa.select(media_rows.c.digest).filter_by(**key).where(media_rows.c.digest.in_(theirs)).with_for_update()
    if connection.execute(held).all():
        others = sa.select(runs.c.id).filter_by(**key, root=None).where(runs.c.id.not_in(roots))
        shared = sa.select(files.c.digest).where(files.c.root.in_(others))
        unused = (media_rows.c.digest.in_(theirs), media_rows.c.digest.not_in(shared))
        connection.execute(media_rows.delete().filter_by(**key).where(*unused))
