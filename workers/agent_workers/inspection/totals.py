"""Adding up what a run has used."""

from __future__ import annotations

from collections.abc import Mapping

from agent_core.values.state import ModelUsage


def total_usage(by_model: Mapping[str, ModelUsage]) -> ModelUsage:
    return sum(by_model.values(), ModelUsage())


def total_tokens(by_model: Mapping[str, ModelUsage]) -> int:
    """The sum of input and output tokens, over all models."""
    total = total_usage(by_model)
    return total.input_tokens + total.output_tokens
