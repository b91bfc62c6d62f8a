"""Turns the tool calls that a model wrote into calls that are safe to store, run and send back."""

from __future__ import annotations

import json
import re
from typing import Any

from agent_core.models.base import Reply
from agent_core.models.call_ids import id_from
from agent_core.perform.attachments import attachments_of
from agent_core.perform.scope import Scope
from agent_core.perform.toolbox import Toolbox, update_user_memory
from agent_core.run.calls import go_one_by_one
from agent_core.run.gates import tool_gate
from agent_core.tools.arguments import check_before_pause, read_arguments
from agent_core.tools.function import Function
from agent_core.tools.parameters import parameters_from, parameters_of
from agent_core.tools.signature import BadArguments
from agent_core.values.executions import ToolExecution, UserInputField
from agent_core.values.shape import clean
from agent_core.values.state import Backoff, Call, RunState
from agent_core.values.waits import seconds_in

CALL_CUT_OFF = "Not run: the reply reached its length limit, and this call was cut off."

_JSON_TYPES = {"integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


def read_calls(reply: Reply, effect_id: int, toolbox: Toolbox, scope: Scope) -> list[Call]:
    calls, spec = [], scope.state.spec
    used, fresh = scope.conversation().call_ids, set()
    for index, asked in enumerate(reply.tool_calls):
        call_id = clean(asked.id)
        # Always replace the ids of a member's calls, so that they are unique across the whole team's runs.
        if not call_id or call_id in used or call_id in fresh or spec.parent:
            call_id = id_from(f"{spec.run_id}/{effect_id}/{index}")
        fresh.add(call_id)
        name = re.sub(r"[^A-Za-z0-9_-]", "_", asked.name)[:64] or "unnamed"
        call = Call(tool=ToolExecution(tool_call_id=call_id, tool_name=name, tool_args={}))
        try:
            if reply.cut and index == len(reply.tool_calls) - 1:
                raise ValueError(CALL_CUT_OFF)
            call.tool.tool_args = read_arguments(asked.arguments, toolbox.functions.get(name), scope.limits)
            apply_options(call, find_tool(toolbox, name), toolbox, scope)
        except ValueError as error:
            call.refusal = clean(str(error))
        calls.append(call)
    _let_generators_stream(calls, toolbox, scope.state)
    return calls


def _let_generators_stream(calls: list[Call], toolbox: Toolbox, state: RunState) -> None:
    """The pieces of calls that run side by side would mingle, so those are shown whole, once all are done."""
    shown = [call for call in calls if call.show]
    has_generator = state.spec.stream and any(toolbox.functions[call.tool.tool_name].is_generator for call in shown)
    if has_generator and go_one_by_one(state, calls):
        for call in shown:
            call.live = True


def wire_form(call: Call) -> dict[str, Any]:
    """The call as later requests send it.

    The arguments are encoded afresh, because servers refuse invalid JSON even if their own model wrote it.
    """
    function = {"name": call.tool.tool_name, "arguments": json.dumps(call.tool.tool_args, ensure_ascii=False)}
    return {"id": call.tool.tool_call_id, "type": "function", "function": function}


def find_tool(toolbox: Toolbox, name: str) -> Function:
    if name not in toolbox.functions:
        raise BadArguments(f"There is no tool {name!r}. The tools are: {', '.join(toolbox.functions) or 'none'}.")
    return toolbox.functions[name]


def apply_options(call: Call, function: Function, toolbox: Toolbox, scope: Scope) -> None:
    tool = call.tool
    if function in toolbox.members:
        tool.tool_args = function.signature.validate(tool.tool_args or {})
        call.member, member = toolbox.members[function]
        call.attachments = attachments_of(scope.conversation())
        call.show = call.stop = member.respond_directly
        return
    if function.entrypoint is update_user_memory:
        tool.tool_args = function.signature.validate(tool.tool_args or {})
        call.edits_memory = call.serial = True
        return

    call.serial = function.sees_agent(scope.agent.tool_hooks)
    call.show, call.stop = function.show_result, function.stop_after_tool_call
    call.at_most_once, call.queue, call.gate = function.at_most_once, function.queue, tool_gate(function)
    if function.retries:
        delay, exponential = function.delay_between_retries, function.exponential_backoff
        call.backoff = Backoff(retries=function.retries, delay=delay, exponential=exponential)
    call.tool = with_pause(tool, function, scope)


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
    if tool.is_paused and function.expires_after is not None:
        tool.expires_at = scope.host.now() + seconds_in("expires_after", function.expires_after)
    return tool


def describe_parameters(tool: ToolExecution, function: Function, scope: Scope) -> None:
    """Gives a paused call its schema, and its input fields if it asks for any."""
    from agent_core.tools.foreign import forms

    if function.entrypoint is forms.answers:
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
