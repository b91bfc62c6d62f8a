"""What a model charges, as its user states it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal

from agent_core.values.usage import Usage


@dataclass(frozen=True)
class Price:
    """A model's rates, in dollars for a million tokens."""

    input: float
    """For tokens that the model reads."""
    output: float
    """For tokens that it writes, reasoning included."""
    cached: float | None = None
    """For input that the provider's cache served. Unset: `input`."""
    cache_write: float | None = None
    """For input that the provider added to its cache. Unset: `input`."""

    def __post_init__(self) -> None:
        for name, rate in vars(self).items():
            if rate is None and name in ("cached", "cache_write"):
                continue
            if isinstance(rate, bool) or not isinstance(rate, int | float | Decimal):
                raise TypeError(f"Price's {name} must be a number of dollars, not {type(rate).__name__}.")
            if not 0 <= float(rate) < math.inf:
                raise ValueError(f"Price's {name} must be finite and at least 0, not {rate}.")

    def of(self, usage: Usage) -> float:
        """The dollars for one request."""
        cached, written = usage.cache_parts
        amounts = (
            (usage.input_tokens - cached - written, self.input),
            (cached, self.cached),
            (written, self.cache_write),
            (usage.output_tokens, self.output),
        )
        return sum(tokens * float(self.input if rate is None else rate) for tokens, rate in amounts) / 1e6
