"""Mistakes in an agent's parameters, caught when it is built."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agent_core.definition.fields import Definition, Tool, ToolsFunction
from agent_core.definition.models import needs_price, resolve_model_names, unpriced_model
from agent_core.definition.team import members
from agent_core.definition.tools import parts_of
from agent_core.support.type_checks import check_types, kind_of
from agent_core.tools.adoption import as_ours
from agent_core.tools.foreign.shapes import is_foreign_class
from agent_core.tools.function import Function, as_function
from agent_core.tools.run_functions import check_takes_run
from agent_core.tools.toolkit import Toolkit
from agent_core.values.limits import Limits, check_overrides
from agent_core.values.shape import require_json
from agent_core.values.waits import seconds_in

_MINIMUMS = {
    **dict.fromkeys(("retries", "num_history_runs", "num_history_sessions"), 0),
    **dict.fromkeys(("num_history_responses", "tool_call_limit", "reasoning_min_steps"), 0),
    **dict.fromkeys(("reasoning_max_steps", "token_budget"), 1),
    "run_timeout": 0.001,
}


def check_agent(agent: Definition) -> None:
    check_types(agent, "Agent's")
    if agent.memory:  # a run only logs errors from memory, so a wrong type must be caught here
        check_types(agent.memory, "Memory's")
    resolve_model_names(agent)
    for name, minimum in _MINIMUMS.items():
        if (value := getattr(agent, name)) is not None and not value >= minimum:  # NaN fails too
            raise ValueError(f"Agent's {name} must be at least {minimum}, not {value}.")
    seconds_in("Agent's delay_between_retries", agent.delay_between_retries)
    check_tools(agent.tools)
    members(agent)
    if agent.cost_budget is not None:
        _check_cost_budget(agent, agent.cost_budget)
    check_overrides(agent.limits or {})
    if agent.timezone_identifier:
        _check_zone(agent.timezone_identifier)


def _check_cost_budget(agent: Definition, dollars: float) -> None:
    if not 0 < dollars < math.inf:
        raise ValueError(f"Agent's cost_budget must be a number of dollars above 0, not {dollars}.")
    if model_id := unpriced_model(agent):
        raise needs_price(model_id)


def _check_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"Agent's timezone_identifier {name!r} is no IANA name, such as 'Europe/Lisbon'.") from None


def check_tools(tools: list[Tool] | ToolsFunction | None) -> None:
    (function, listed), advice = parts_of(tools), "If it is a tool, put it in a list."
    if isinstance(function, Function | type):
        raise TypeError(f"Agent's tools must be a list or a function of the run, not {kind_of(function)}. {advice}")
    if function is not None:
        check_takes_run(function, "Agent's tools", advice)
    for item in listed:
        check_tool(as_ours(item))


def check_tool(item: object) -> None:
    if isinstance(item, Toolkit):
        item.check()
    elif isinstance(item, type) and (issubclass(item, Toolkit) or is_foreign_class(item)):
        raise TypeError(f"Agent's tools need an instance of a toolkit: write {item.__name__}().")
    elif callable(item):
        as_function(item)
    elif not isinstance(item, dict):
        raise TypeError(f"A tool is a function, a Function, a Toolkit or a dict, not {kind_of(item)}.")


def check_context(agents_keys: Collection[str], context: dict[str, Any] | None, limits: Limits) -> None:
    """Checks a run's context. It may add keys to the agent's context, but not replace any of `agents_keys`."""
    limits.check_value("the context", context)
    require_json("context", context or {})
    if taken := [key for key in context or () if key in agents_keys]:
        raise ValueError(f"The run's context can't replace {taken[0]!r}, which the agent sets.")
