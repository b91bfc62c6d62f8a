"""What every reader is given: a file, the options, and the limits on what the file may grow to."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


class UnreadableFile(Exception):
    """The message completes "Skipped this file: ..."."""


@dataclass
class Allowance:
    """Counts something of which a small file can make any amount."""

    subject: str
    limit: int
    used: int = 0

    def add(self, amount: int) -> None:
        self.used += amount
        if self.used > self.limit:
            raise UnreadableFile(f"{self.subject} more than max_expanded_bytes, which is {self.limit:,}")


@dataclass
class Reading:
    path: Path
    encoding: str
    password: str | None
    max_file_bytes: int
    max_expanded_bytes: int
    gaps: list[str]
    """What the parts lack of the file. Each completes "Loaded this file, but ..."."""

    def __post_init__(self) -> None:
        self.unzipped = Allowance("it unzips to", self.max_expanded_bytes)
        self.text = Allowance("its text comes to", self.max_expanded_bytes)
        self.passages = Allowance("its passages come to", self.max_expanded_bytes)

    def lacks(self, what: str, names: list[str]) -> None:
        if names:
            more = f" and {len(names) - 20} more" if len(names) > 20 else ""
            self.gaps.append(f"{what}: {', '.join(names[:20])}{more}")
