"""The working index of `agent-workers batch`: each input line, with its result once it has one.

It isn't one of the ledger's tables. It is a temporary SQLite database on disk, so that a batch's memory stays flat
however many lines it has, and SQLite deletes it when the process ends.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator

_SCHEMA = """
CREATE TABLE lines (number INTEGER PRIMARY KEY, key TEXT UNIQUE, input TEXT, result TEXT);
CREATE TABLE copies (digest TEXT PRIMARY KEY, count INTEGER);
"""
_COUNT_COPY = "INSERT INTO copies VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET count = count + 1 RETURNING count"
_NEXT_UNANSWERED = "SELECT number, input, key FROM lines WHERE number > ? AND result IS NULL ORDER BY number LIMIT 1"


class BatchIndex:
    """The index stores each line's input and result as JSON text, which it never parses."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def count_copy(self, digest: str) -> int:
        """Counts one more line with this digest, and returns how many there have been."""
        [(count,)] = self._db.execute(_COUNT_COPY, [digest])
        return int(count)

    def add(self, number: int, key: str, text: str) -> None:
        self._db.execute("INSERT INTO lines VALUES (?, ?, ?, NULL)", [number, key, text])

    def set_result(self, key: str, result: str) -> bool:
        """Returns False if no line has this key."""
        return bool(self._db.execute("UPDATE lines SET result = ? WHERE key = ?", [result, key]).rowcount)

    def unanswered(self) -> Iterator[tuple[int, str, str]]:
        """The number, input and key of each line without a result. Results may be set while this is iterated."""
        number = 0
        while row := self._db.execute(_NEXT_UNANSWERED, [number]).fetchone():
            number = row[0]
            yield row

    def results(self) -> Iterator[tuple[int, str, str, str]]:
        """The number, input, key and result of each line that has a result, in the input's order."""
        return self._db.execute("SELECT number, input, key, result FROM lines WHERE result NOTNULL ORDER BY number")
