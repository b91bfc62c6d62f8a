"""Turns the tool calls that a model wrote into calls that are safe to store, run and send back."""

from __future__ import annotations

import json
from typing import Any

from agent_core.models.base import Reply
from agent_core.models.call_ids import id_from
from agent_core.models.portable_schema import portable_name
from agent_core.perform.attachments import attachments_of
from agent_core.perform.pausing import with_pause
from agent_core.perform.scope import Scope
from agent_core.perform.toolbox import Toolbox, update_user_memory
from agent_core.run.calls import go_one_by_one
from agent_core.run.gates import tool_gate
from agent_core.tools.arguments import read_arguments
from agent_core.tools.function import Function
from agent_core.values.executions import ToolExecution
from agent_core.values.shape import clean
from agent_core.values.state import Backoff, Call, RunState

CALL_CUT_OFF = "Not run: the reply reached its length limit, and this call was cut off."


def read_calls(reply: Reply, effect_id: int, toolbox: Toolbox, scope: Scope) -> list[Call]:
    calls, spec = [], scope.state.spec
    used, fresh = scope.conversation().call_ids, set()
    for index, asked in enumerate(reply.tool_calls):
        call_id = clean(asked.id)
        # Always replace the ids of a member's calls, so that they are unique across the whole team's runs.
        if not call_id or call_id in used or call_id in fresh or spec.parent:
            call_id = id_from(f"{spec.run_id}/{effect_id}/{index}")
        fresh.add(call_id)
        name = portable_name(asked.name) or "unnamed"
        call = Call(tool=ToolExecution(tool_call_id=call_id, tool_name=name, tool_args={}))
        try:
            if reply.cut and index == len(reply.tool_calls) - 1:
                raise ValueError(CALL_CUT_OFF)
            call.tool.tool_args = read_arguments(asked.arguments, toolbox.functions.get(name), scope.limits)
            apply_options(call, toolbox.find(name), toolbox, scope)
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
