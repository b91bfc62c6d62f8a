"""Limits that many runs share. The machine only names them: a driver makes an effect wait at its gate."""

from __future__ import annotations

from agent_core.models.base import Model
from agent_core.tools.function import Function
from agent_core.values.gate import Gate


def tool_gate(function: Function) -> Gate | None:
    if function.rate_limit is None and function.max_concurrency is None:
        return None
    # The key includes the module, since unrelated tools in different modules may have the same name.
    module = getattr(function.entrypoint, "__module__", "")
    return Gate(key=f"tool:{module}.{function.name}", rate=function.rate_limit, concurrency=function.max_concurrency)


def model_gate(model: Model) -> Gate | None:
    if not model.requests_per_minute and not model.tokens_per_minute:
        return None
    rate = f"{int(model.requests_per_minute)}/minute" if model.requests_per_minute else None
    return Gate(key=f"model:{model.id}@{model.endpoint}", rate=rate, tokens_per_minute=model.tokens_per_minute)
