"""Copies the agent and its tools for user code, so that the code can't change what all runs share."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from agent_core.definition.fields import Definition
from agent_core.models.hosted import HostedModel
from agent_core.tools.function import Function
from agent_core.values.messages import Message
from agent_core.values.request import is_same
from agent_core.values.shape import is_json

T = TypeVar("T")

_COPIED = (Definition, Function, HostedModel, Message)
_DATA = ("agent_data", "user_data", "extra_data", "team_data")
_UNCHANGING = {type(None), bool, int, float, str}
_COPIERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_DATA, copy.deepcopy),
    **dict.fromkeys(("context", "session_state"), copy.copy),
    "definition": lambda shared: shared,  # a tool's cached schema, which is too large to copy for every call
}
_SET_BY_A_RUN = ("session_state", "session_id", "run_id", "run_response")
"""Changes to these aren't reported as lost. They are set when a tool starts a run on the agent that it receives."""


def private_copy(value: T) -> T:
    """A copy of an agent or a tool with its own lists, dicts, tools, members and built-in models.

    What the user's code needs to share stays shared: stores, toolkits, its own models, and the context's values.
    """
    copied: Any = value
    if type(value) is list:
        copied = [private_copy(item) for item in copied]
    elif type(value) is dict:
        copied = {key: private_copy(item) for key, item in copied.items()}
    elif isinstance(value, _COPIED):
        copied = copy.copy(value)
        vars(copied).update(_copied_attributes(vars(value)))
    return copied  # type: ignore[no-any-return]


def unsaved_edits(before: object, after: object) -> list[str]:
    """The names of the attributes that user code changed on its copy, and whose changes will be lost."""
    old, new = _attributes(before), _attributes(after)
    changed = [name for name in old | new if name not in _SET_BY_A_RUN and not _is_same(old.get(name), new.get(name))]
    # These fields are deep copies, and a copy of an arbitrary object may not equal the original. So a difference proves
    # an edit only if the value is JSON.
    return [name for name in changed if name not in _DATA or is_json(old.get(name))]


def _copied_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    changeable = [(name, value) for name, value in attributes.copy().items() if type(value) not in _UNCHANGING]
    return {name: _COPIERS.get(name, private_copy)(value) for name, value in changeable}


def _attributes(value: object) -> dict[str, Any]:
    """A tool's cached properties are left out, since reading one adds it."""
    return (
        {each.name: getattr(value, each.name) for each in fields(value)} if isinstance(value, Function) else vars(value)
    )


def _is_same(one: object, other: object) -> bool:
    if type(one) is type(other) and isinstance(one, _COPIED):
        return one is other or not unsaved_edits(one, other)
    if type(one) is list and type(other) is list:
        return len(one) == len(other) and all(map(_is_same, one, other))
    return is_same(one, other)
