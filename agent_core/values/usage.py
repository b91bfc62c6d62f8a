"""The tokens that model requests used, and what they cost."""

from __future__ import annotations

from collections.abc import Mapping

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
    """In dollars. None unless the price of all these requests is known."""

    def __add__(self, other: ModelUsage) -> ModelUsage:
        counts = {name: value + getattr(other, name) for name, value in self if name != "cost"}
        costs = [each.cost for each in (self, other) if each.requests]
        return ModelUsage(**counts, cost=_rounded(sum(filter(None, costs))) if costs and None not in costs else None)


class Bill(Shape):
    """The dollars for the requests whose price was known, and the tokens of those requests."""

    dollars: float = 0
    tokens: int = 0
    uncounted: int = 0
    """The requests for which the provider reported no tokens."""

    def __add__(self, other: Bill) -> Bill:
        counts = {"tokens": self.tokens + other.tokens, "uncounted": self.uncounted + other.uncounted}
        return Bill(dollars=_rounded(self.dollars + other.dollars), **counts)

    def __sub__(self, other: Bill) -> Bill:
        return self + Bill(dollars=-other.dollars, tokens=-other.tokens, uncounted=-other.uncounted)

    def cost_of(self, tokens: int) -> float | None:
        """The cost of a run that has used these tokens, if the bill covers them all.

        It doesn't if a price is unknown, or if a worker of 0.1.0, which drops the bill, has made one of the steps.
        """
        return self.dollars if tokens and self.tokens == tokens and not self.uncounted else None


def total_usage(by_model: Mapping[str, ModelUsage]) -> ModelUsage:
    return sum(by_model.values(), ModelUsage())


def _rounded(dollars: float) -> float:
    """Drops the error of adding floats, so that totals agree in whichever order they were added up."""
    return round(dollars, 12)
