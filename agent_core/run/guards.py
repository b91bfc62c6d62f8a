"""Which outcomes apply to a run. `advance` ignores all others, so one that comes twice or too late is harmless.

The statuses here are those that a caller sees (`RunState.shown_status`). The ledger checks a caller's request
against the same tuples, because it must answer before a worker gets to advance the machine.
"""

from __future__ import annotations

from agent_core.values.executions import ToolExecution
from agent_core.values.outcomes import AskedMore, Halt, Outcome, Result, Resume, Retry
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState

CAN_FAIL = (RunStatus.pending, RunStatus.running)
CAN_CANCEL = (*CAN_FAIL, RunStatus.paused)
CAN_RESUME = (RunStatus.paused,)
CAN_RETRY = (RunStatus.error,)


def accepts(state: RunState, outcome: Outcome) -> bool:
    """Whether the outcome applies to the run as it stands."""
    if isinstance(outcome, Result):
        still_awaited = state.status in CAN_CANCEL and outcome.effect in (state.waits or ())
        return outcome.effect in state.pending or still_awaited
    if isinstance(outcome, AskedMore):  # a child that has been given its answers will report all of its calls anew
        known = next((child.waiting for child in state.children if child.run_id == outcome.run_id), [])
        return bool(known) and not _ids(outcome.waiting) <= _ids(known)
    if outcome.replaces is not None:
        return outcome.replaces == state.last_effect
    match outcome:
        case Resume():
            # This checks `status`, not `shown_status`. A local pause is saved during its own Persist, so in the saved
            # state that Persist is still pending, and the run would show as running.
            return state.status in CAN_RESUME and bool(_ids(state.waiting) & _ids(outcome.answers))
        case Retry():
            return state.shown_status in CAN_RETRY
        case Halt(failure=None):
            return state.shown_status in CAN_CANCEL
        case Halt():
            # This checks `status`, not `shown_status`, so that a timeout doesn't interrupt Persist, and a second
            # failure doesn't hide the first.
            return state.status in CAN_FAIL


def _ids(tools: list[ToolExecution]) -> set[str]:
    return {tool.tool_call_id for tool in tools}
