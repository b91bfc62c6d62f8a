"""Mistakes in an agent's parameters, caught when it is built."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, get_origin, get_type_hints
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

from agent_core.limits import DEFAULT_LIMITS
from agent_core.perform.toolbox import as_function
from agent_core.shape import require_json
from agent_core.team import members
from agent_core.tools.toolkit import Toolkit

if TYPE_CHECKING:
    from agent_core.agent import Agent

_LEAST = {
    **dict.fromkeys(("retries", "delay_between_retries", "num_history_runs", "num_history_sessions"), 0),
    **dict.fromkeys(("tool_call_limit", "reasoning_min_steps"), 0),
    **dict.fromkeys(("reasoning_max_steps", "token_budget"), 1),
    "run_timeout": 0.001,
}


def check_agent(agent: Agent) -> None:
    for name, default, hint, written in _parameters(type(agent)):  # type: ignore[arg-type]
        if (value := getattr(agent, name)) is default:
            continue
        try:
            check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
        except TypeCheckError:
            given = repr(value) if get_origin(hint) is Literal else _kind(value)
            raise TypeError(f"Agent's {name} must be {written}, not {given}.") from None
        if name in _LEAST and value is not None and value < _LEAST[name]:
            raise ValueError(f"Agent's {name} must be at least {_LEAST[name]}, not {value}.")
    for item in agent.tools or ():
        check_tool(item)
    members(agent)
    if agent.timezone_identifier:
        _check_zone(agent.timezone_identifier)


def _check_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"Agent's timezone_identifier {name!r} is no IANA name, such as 'Europe/Lisbon'.") from None


def check_tool(item: object) -> None:
    if isinstance(item, Toolkit):
        item.check()
    elif isinstance(item, type) and issubclass(item, Toolkit):
        raise TypeError(f"Agent's tools need an instance of a toolkit: write {item.__name__}().")
    elif callable(item):
        as_function(item)
    elif not isinstance(item, dict):
        raise TypeError(f"A tool is a function, a Function, a Toolkit or a dict, not {_kind(item)}.")


def check_context(agents_keys: Collection[str], context: dict[str, Any] | None) -> None:
    """A caller may add to the agent's context, but not change what its author put there."""
    DEFAULT_LIMITS.check_depth("the context", context)
    require_json("context", context or {})
    if taken := [key for key in context or () if key in agents_keys]:
        raise ValueError(f"The run's context can't replace {taken[0]!r}, which the agent sets.")


@cache
def _parameters(kind: type[Agent]) -> list[tuple[str, Any, Any, Any]]:
    hints = get_type_hints(kind)
    return [(field.name, field.default, hints[field.name], field.type) for field in fields(kind) if field.init]


def _kind(value: object) -> str:
    if isinstance(value, list):
        return f"a list of {', '.join(sorted({type(item).__name__ for item in value}))}"
    return type(value).__name__
