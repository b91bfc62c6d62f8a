"""Adding up what a run has used."""

from __future__ import annotations

from collections.abc import Mapping

from agent_core.support.amounts import counted
from agent_core.values.usage import ModelUsage, total_usage
from agent_workers.inspection.wording import with_cost


def total_tokens(by_model: Mapping[str, ModelUsage]) -> int:
    """The sum of input and output tokens, over all models."""
    total = total_usage(by_model)
    return total.input_tokens + total.output_tokens


def tokens_and_cost(by_model: Mapping[str, ModelUsage]) -> str:
    """The totals in words, as in "1,200 tokens, $0.004". An unknown cost is left out."""
    return with_cost(counted(total_tokens(by_model), "token"), total_usage(by_model).cost)
