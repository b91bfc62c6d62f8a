"""Tool calls that wait. The tool has unwound, and is entered again once its wait's result is stored as a memo."""

from __future__ import annotations

from typing import Any

from agent_core.run.decision import Decision
from agent_core.values.effects import Await, CallTool
from agent_core.values.outcomes import Suspended, Woke
from agent_core.values.state import Call
from agent_core.values.waits import Memo


def suspended(decision: Decision, effect: CallTool, outcome: Suspended) -> None:
    call = decision.state.call(effect.call_id)
    # The wait is copied, because the same outcome is fed in again if its commit fails.
    call.wait, call.failures = outcome.wait.model_copy(deep=True), effect.failures or None
    decision.state.enable_waits()
    if call.wait.kind in ("sleep", "signal"):
        decision.wait(Await(call_id=effect.call_id))


def woke(decision: Decision, call: Call, outcome: Woke) -> None:
    assert call.wait is not None
    timed_out = call.wait.kind == "signal" and not outcome.signalled
    end(decision, call, outcome.value, f"The signal {call.wait.about!r} didn't come in time." if timed_out else None)


def end(decision: Decision, call: Call, value: Any, error: str | None = None) -> None:
    """Stores the wait's result, and lets the call start again."""
    wait = call.wait
    assert wait is not None
    memo = Memo(call_id=call.tool.tool_call_id, name=wait.name, about=wait.about, value=value, error=error)
    decision.memos.append(memo)
    call.wait, call.status, call.has_begun = None, "new", True
    if not decision.state.waiting:  # a message that came during the wait is no answer to what the tool asks next
        decision.state.corrected = None


def issue_again(decision: Decision) -> None:
    """Renews the waits that were abandoned, with the deadlines that they had. A resting member gets a new handoff."""
    state = decision.state
    abandoned, state.waits = (state.waits or {}).values(), state.waits and {}
    for effect in abandoned:
        call = state.call(effect.call_id) if effect.call_id else None
        if call and call.child:
            call.status = "new"
        elif call:
            decision.wait(effect.model_copy())
