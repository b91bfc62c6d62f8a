"""Moves the bytes of a medium to and from a table's `content` column, with few copies in memory."""

from __future__ import annotations

from io import BytesIO
from typing import Any

import sqlalchemy as sa

_PIECE = 512 * 1024


def read_bytes(connection: sa.Connection, table: sa.Table, key: dict[str, Any]) -> bytes:
    """Reads the bytes of one row.

    PostgreSQL sends them as hex, and reading them whole would take five times their size in memory, so they are read in
    pieces.
    """
    if connection.dialect.name != "postgresql":
        return bytes(connection.execute(sa.select(table.c.content).filter_by(**key)).scalar_one())
    whole = BytesIO()
    while True:
        piece = sa.func.substr(table.c.content, whole.tell() + 1, _PIECE)
        if whole.write(connection.execute(sa.select(piece).select_from(table).filter_by(**key)).scalar_one()) < _PIECE:
            return whole.getvalue()


def write_bytes(connection: sa.Connection, insert: sa.Insert, key: dict[str, Any], content: bytes) -> None:
    connection.execute(insert, key | {"content": content})
    if connection.dialect.name == "postgresql" and len(content) > 2 * _PIECE:
        # libpq never shrinks a connection's buffer, so close this connection after use instead of pooling it.
        connection.detach()
