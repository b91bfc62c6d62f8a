"""Copies the agent for user code, so that the code can't change the agent that all runs share."""

from __future__ import annotations

import copy

from agent_core.definition.fields import Definition
from agent_core.values.request import StateChanges
from agent_core.values.shape import is_json

_DATA = ("agent_data", "user_data", "extra_data", "team_data")
_SET_BY_A_RUN = ("session_state", "session_id", "run_id", "run_response")
"""Changes to these aren't reported as lost. They are set when a tool starts a run on the agent that it receives."""


def isolated_copy(agent: Definition) -> Definition:
    """A copy of the agent with its own lists and dicts. Models, stores and the context's values are still shared."""
    copied = copy.copy(agent)
    for name, value in vars(agent).items():
        if type(value) in (list, dict):
            setattr(copied, name, copy.deepcopy(value) if name in _DATA else value.copy())
    return copied


def unsaved_edits(before: Definition, after: Definition) -> list[str]:
    """The names of the attributes that user code changed on its copy, and whose changes will be lost."""
    changed = StateChanges.between(vars(before), vars(after)).keys
    # These fields are deep copies, and a copy of an arbitrary object may not equal the original. So a difference proves
    # an edit only if the value is JSON.
    unsure = [name for name in changed if name in _DATA and not is_json(getattr(before, name))]
    return [name for name in changed if name not in (*_SET_BY_A_RUN, *unsure)]
