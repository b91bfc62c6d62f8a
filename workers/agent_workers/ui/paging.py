"""Showing a long list one page at a time, so that the page of a long run stays small."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class PageRange:
    """The part of a list that is in view. Positions count from 1, as they do in the URL."""

    first: int
    size: int
    total: int

    @classmethod
    def at(cls, first: int | None, size: int, total: int) -> Self:
        """The page that starts at `first`. Without `first`, the last page, which follows the run as it grows."""
        end = max(total - size + 1, 1)
        return cls(min(first or end, end), size, total)

    @property
    def last(self) -> int:
        return min(self.first + self.size - 1, self.total)

    @property
    def part(self) -> slice:
        return slice(self.first - 1, self.last)
