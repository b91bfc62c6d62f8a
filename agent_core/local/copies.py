"""`Agent.deep_copy`."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from agent_core.definition.checks import check_agent
from agent_core.local.remembered import LocalAgent
from agent_core.memory.memory import Memory
from agent_core.models.base import Model
from agent_core.values.messages import Message

A = TypeVar("A", bound=LocalAgent)


def deep_copy(agent: A, update: Mapping[str, Any]) -> A:
    parameters = {field.name for field in fields(agent) if field.init}
    if unknown := sorted(update.keys() - parameters):
        raise TypeError(f"deep_copy() can't update {unknown[0]!r}, which is no parameter of Agent.")
    with agent._local.lock:
        twin = copy.copy(agent)
        twin._local, twin.session_state = agent._local.copy(), copy.deepcopy(agent.session_state)
    twin.run_id = twin.run_response = None
    for name in (parameters | {"_default_memory"}) - {"session_state"}:
        setattr(twin, name, update[name] if name in update else _copied(getattr(twin, name)))
    if "session_state" in update:
        twin.session_state = update["session_state"]
    check_agent(twin)
    twin._show_sessions_to_memory()
    return twin


def _copied(value: Any) -> Any:
    """Copies settings and data. Stores, tools and other objects may hold connections or locks, so they are shared."""
    if type(value) in (list, set):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, LocalAgent):
        return deep_copy(value, {})
    if isinstance(value, Memory):
        return value.deep_copy()
    if isinstance(value, Message):
        return copy.deepcopy(value)
    return copy.copy(value) if isinstance(value, Model) else value
