"""Lays out charts over time for `templates/chart.html`.

Places are percentages of the plot, so a chart fills any width while its text keeps its size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

_MOST_TICKS = 4
_THINNEST = 2
"""The least height of a bar, so that one failure among thousands of runs can be seen and clicked."""


class Figure(NamedTuple):
    """A number, the same in words, and the list of the runs that it counts."""

    value: float
    text: str
    href: str


class Series(NamedTuple):
    name: str
    style: str
    """The CSS class that gives it its colour."""
    figures: Sequence[Figure | None]
    """One for each column. None draws nothing."""
    total: Figure | None = None


class Unit(NamedTuple):
    name: str
    steps: Sequence[float]
    """The distances between ticks that read well, from the smallest up."""
    words: Callable[[float], str]


class Mark(NamedTuple):
    """A bar, by its top left corner, or a point."""

    column: int
    figure: Figure
    x: float
    y: float
    height: float = 0


@dataclass(frozen=True)
class Chart:
    title: str
    shape: Literal["bars", "lines"]
    unit: Unit
    columns: Sequence[str]
    """The time of each column, in words."""
    series: Sequence[Series]
    at_ends: bool = False
    """Puts each point at the end of its column, for an amount at a moment rather than over a span."""

    @cached_property
    def drawn(self) -> list[Series]:
        """The series that have any figure."""
        return [series for series in self.series if any(series.figures)]

    @property
    def width(self) -> float:
        """Of one column."""
        return 100 / len(self.columns)

    @cached_property
    def ticks(self) -> list[float]:
        """The values that the vertical axis names. The last is the top of the plot."""
        combine: Callable[[list[float]], float] = sum if self.shape == "bars" else max
        columns = zip(*(series.figures for series in self.series), strict=True)
        highest = max(combine([each.value if each else 0 for each in column]) for column in columns) or 1
        step = next((step for step in self.unit.steps if step * _MOST_TICKS >= highest), highest)
        return [step * number for number in range(_MOST_TICKS + 1) if step * (number - 1) < highest]

    def y(self, value: float) -> float:
        return round(100 - 100 * value / self.ticks[-1], 2)

    def bars(self) -> Iterator[tuple[Series, Mark]]:
        """Each column's bars stand on one another, with the first series at the bottom."""
        for column in range(len(self.columns)):
            stack = [(series, figure) for series in self.series if (figure := series.figures[column])]
            top, heights = 100.0, _visible([100 - self.y(figure.value) for _, figure in stack])
            for (series, figure), height in zip(stack, heights, strict=True):
                top -= height
                yield series, Mark(column, figure, round(column * self.width, 2), round(top, 2), round(height, 2))

    def points(self, series: Series) -> list[Mark]:
        shift = 1 if self.at_ends else 0.5
        return [
            Mark(column, figure, round((column + shift) * self.width, 2), self.y(figure.value))
            for column, figure in enumerate(series.figures)
            if figure
        ]

    def lines(self, series: Series) -> list[tuple[Mark, Mark]]:
        """Joins neighbouring points only, so that a column without a figure shows as a gap."""
        return [(left, right) for left, right in pairwise(self.points(series)) if left.column + 1 == right.column]


def _visible(heights: list[float]) -> list[float]:
    """Thickens the thin bars of a column at the expense of its tallest, so that its top stays true."""
    shown = [max(height, _THINNEST) for height in heights]
    if shown:
        shown[shown.index(max(shown))] = max(max(shown) - sum(shown) + sum(heights), _THINNEST)
    return shown


def round_steps(lowest_power: int) -> list[float]:
    """1, 2, 5, 10, 20, 50 and so on, from that power of ten."""
    return [digit * 10.0**power for power in range(lowest_power, 12) for digit in (1, 2, 5)]
