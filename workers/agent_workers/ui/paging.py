"""A part of a long list, so that a page stays small however long its run is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Window:
    """Places count from 1, as they do in the page's address."""

    first: int
    size: int
    total: int

    @classmethod
    def at(cls, first: int | None, size: int, total: int) -> Self:
        """Unless a place is asked for, it is the end, which follows the run as it grows."""
        end = max(total - size + 1, 1)
        return cls(min(first or end, end), size, total)

    @property
    def last(self) -> int:
        return min(self.first + self.size - 1, self.total)

    @property
    def part(self) -> slice:
        return slice(self.first - 1, self.last)
