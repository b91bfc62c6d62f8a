"""The tokens that model requests used, and what they cost."""

from __future__ import annotations

from collections.abc import Iterable

from agent_core.values.shape import Shape


class Usage(Shape):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider had cached."""
    reasoning_tokens: int = 0
    """The part of the output that was hidden reasoning."""
    cache_write_tokens: int = 0
    """The part of the input that the provider added to its cache."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cache_parts(self) -> tuple[int, int]:
        """The cached and the newly cached tokens. A server may report more of them than the input has."""
        cached = min(self.cached_tokens, self.input_tokens)
        return cached, min(self.cache_write_tokens, self.input_tokens - cached)


class ModelUsage(Shape):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    """In dollars. None unless the price of all these tokens is known."""

    def __add__(self, other: ModelUsage) -> ModelUsage:
        counts = {name: value + getattr(other, name) for name, value in self if name != "cost"}
        cost = total_cost((each.input_tokens + each.output_tokens, each.cost) for each in (self, other))
        return ModelUsage(**counts, cost=cost)


class Bill(Shape):
    """The dollars for the requests whose price was known, and the tokens of those requests."""

    dollars: float = 0
    tokens: int = 0

    def __add__(self, other: Bill) -> Bill:
        return Bill(dollars=_rounded(self.dollars + other.dollars), tokens=self.tokens + other.tokens)

    def __sub__(self, other: Bill) -> Bill:
        return self + Bill(dollars=-other.dollars, tokens=-other.tokens)


def total_cost(parts: Iterable[tuple[int, float | None]]) -> float | None:
    """Adds up pairs of tokens and their cost. None if some of the tokens have no cost, or if there are no tokens."""
    costs = [cost for tokens, cost in parts if tokens]
    return _rounded(sum(filter(None, costs))) if costs and None not in costs else None


def _rounded(dollars: float) -> float:
    """Drops the error of adding floats, so that totals agree in whichever order they were added up."""
    return round(dollars, 12)
