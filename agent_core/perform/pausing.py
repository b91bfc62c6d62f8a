"""Marks a call that must wait for a person, and describes what that person is asked."""

from __future__ import annotations

from typing import Any

from agent_core.perform.scope import Scope
from agent_core.tools.arguments import check_before_pause
from agent_core.tools.foreign import forms
from agent_core.tools.function import Function
from agent_core.tools.parameters import parameters_from, parameters_of
from agent_core.values.executions import ToolExecution, UserInputField
from agent_core.values.waits import seconds_in

_JSON_TYPES = {"integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


def with_pause(tool: ToolExecution, function: Function, scope: Scope) -> ToolExecution:
    """A copy of the call that is marked with the way in which its tool pauses, if any.

    Raises `BadArguments` instead if it couldn't run, so that nobody is asked about it.
    """
    if function.may_pause:
        check_before_pause(function, tool.tool_args or {}, is_hooked=_is_hooked(function, scope))
    tool = tool.model_copy()
    tool.requires_confirmation = function.needs_confirmation(tool.tool_args or {}) or None
    tool.external_execution_required = function.external_execution or None
    tool.requires_user_input = function.requires_user_input or None
    if tool.is_paused:
        describe_parameters(tool, function, scope)
        if function.expires_after is not None:
            tool.expires_at = scope.host.now() + seconds_in("expires_after", function.expires_after)
    return tool


def describe_parameters(tool: ToolExecution, function: Function, scope: Scope) -> None:
    """Gives a paused call its schema, and its input fields if it asks for any."""
    if function.entrypoint is forms.answers:  # the model has chosen the fields
        tool.user_input_schema = forms.fields_of(tool.tool_args or {})
        tool.parameters = parameters_from(tool.user_input_schema)
        return
    tool.parameters = parameters_of(function, is_hooked=_is_hooked(function, scope))
    if function.requires_user_input:
        tool.user_input_schema = _input_fields(function, tool.tool_args or {})


def _is_hooked(function: Function, scope: Scope) -> bool:
    """Whether a hook may yet supply or mend an argument. None runs for an external call."""
    return bool(scope.agent.tool_hooks or function.pre_hook or function.tool_hooks) and not function.external_execution


def _input_fields(function: Function, arguments: dict[str, Any]) -> list[UserInputField]:
    types, hidden = function.signature.types, function.user_input_fields or ()
    return [
        UserInputField(
            name=name,
            field_type=types.get(name) or _JSON_TYPES.get(str(schema.get("type")), str),
            description=schema.get("description"),
            value=None if name in hidden else arguments.get(name),
        )
        for name, schema in function.properties.items()
    ]
