"""Tool calls whose tool has become stricter since the model made the call.

A call keeps the options that its tool had when the model asked for it, and may run much later, after a deploy. The
options that guard against harm must hold all the same. The machine can't look a tool up, since a toolkit may ask a
server. So the code that performs CallTool checks first, and returns ToolChanged instead of calling.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent_core.run import calls
from agent_core.run.decision import Decision
from agent_core.values.effects import CallTool
from agent_core.values.outcomes import ToolChanged
from agent_core.values.state import Call, RunState

if TYPE_CHECKING:
    from agent_core.tools.function import Function


def lacks_answer(function: Function, call: Call) -> bool:
    """Whether the tool needs something from a person that this call, which is about to run, hasn't been given."""
    tool = call.tool
    if function.requires_user_input:
        asked = {field.name for field in tool.user_input_schema or ()}
        return tool.user_input_schema is None or not asked.issuperset(function.user_input_fields or ())
    return function.external_execution or (not tool.confirmed and function.needs_confirmation(tool.tool_args or {}))


def tool_changed(decision: Decision, effect: CallTool, outcome: ToolChanged) -> None:
    call = decision.state.call(effect.call_id)
    was_unguarded = outcome.at_most_once and not call.at_most_once
    call.at_most_once |= outcome.at_most_once
    if was_unguarded and (outcome.interrupted or _predates_a_retry(decision.state)):
        calls.finish(decision, call, calls.OUTCOME_UNKNOWN, error=True)
    elif outcome.paused:
        call.tool, call.edited_from = outcome.paused.model_copy(deep=True), None
        calls.await_answer(decision.state, call)
    else:  # issue the call again, so that it is stored as `at_most_once` before the tool runs
        decision.issue(CallTool(call_id=effect.call_id, failures=effect.failures))


def _predates_a_retry(state: RunState) -> bool:
    """Whether the run was retried after the latest reply.

    If so, any of the reply's calls may already have run, since the state doesn't say which had begun by then.
    """
    return state.allowance_from[1] == state.model_calls
