"""Keeps what user code does to the `agent` that it receives away from the agent that all runs share."""

from __future__ import annotations

import copy

from agent_core.definition.fields import Definition
from agent_core.values.request import StateChanges
from agent_core.values.shape import is_json

_DATA = ("agent_data", "user_data", "extra_data", "team_data")
_SET_BY_A_RUN = ("session_state", "session_id", "run_id", "run_response")
"""A tool may start a run of its own on the agent that it receives."""


def own_copy(agent: Definition) -> Definition:
    """Its lists and dicts are its own. Models, stores and the context's values are still shared."""
    copied = copy.copy(agent)
    for name, value in vars(agent).items():
        if type(value) in (list, dict):
            setattr(copied, name, copy.deepcopy(value) if name in _DATA else value.copy())
    return copied


def lost_edits(before: Definition, after: Definition) -> list[str]:
    """The attributes that differ, although no run keeps them."""
    changed = StateChanges.between(vars(before), vars(after)).keys
    # A deep copy of an object needn't equal it, so only JSON tells of an edit.
    unsure = [name for name in changed if name in _DATA and not is_json(getattr(before, name))]
    return [name for name in changed if name not in (*_SET_BY_A_RUN, *unsure)]
