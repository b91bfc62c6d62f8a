"""Adding up what a run has used."""

from __future__ import annotations

from collections.abc import Mapping

from agent_core.support.amounts import counted, money
from agent_core.values.usage import ModelUsage


def total_usage(by_model: Mapping[str, ModelUsage]) -> ModelUsage:
    return sum(by_model.values(), ModelUsage())


def total_tokens(by_model: Mapping[str, ModelUsage]) -> int:
    """The sum of input and output tokens, over all models."""
    total = total_usage(by_model)
    return total.input_tokens + total.output_tokens


def tokens_and_cost(by_model: Mapping[str, ModelUsage]) -> str:
    """The totals in words, as in "1,200 tokens, $0.004". An unknown cost is left out."""
    cost = total_usage(by_model).cost
    return counted(total_tokens(by_model), "token") + ("" if cost is None else f", {money(cost)}")
