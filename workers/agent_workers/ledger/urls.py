"""Building a ledger's URL."""

from __future__ import annotations

from pathlib import Path

import sqlalchemy as sa


def sqlite_url(path: Path) -> str:
    """The URL of a SQLite file, with any special characters of its path escaped."""
    return sa.URL.create("sqlite", database=str(path.absolute())).render_as_string()
