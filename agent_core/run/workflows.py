"""A workflow's run. It has no model, and its one call is of its function."""

from __future__ import annotations

import json

from agent_core.errors import RunFailed
from agent_core.run.decision import Decision
from agent_core.run.phases import enter
from agent_core.values.events import RunEvent
from agent_core.values.failure import Failure
from agent_core.values.messages import Message
from agent_core.values.records import Said, Shown, Structured
from agent_core.values.response import as_text
from agent_core.values.state import Call
from agent_core.values.waits import MESSAGE, Memo


def begin(decision: Decision, call: Call) -> None:
    """Enters the tools phase. The message becomes a memo, since it may list thousands of items."""
    state, call = decision.state, call.model_copy(deep=True)
    decision.memos.append(Memo(call_id=call.tool.tool_call_id, name=MESSAGE, value=call.tool.tool_args))
    call.tool.tool_args = {}
    state.calls, state.stopping = [call], True
    state.enable_waits()
    enter(decision, "tools")


def finish(decision: Decision, call: Call, result: str) -> None:
    """Makes the function's result, which is JSON text, the run's content."""
    value = json.loads(result)
    call.status = "done"
    decision.emit(RunEvent.tool_call_completed, tool=call.tool.model_copy(update={"tool_call_error": False}))
    decision.records.append(Said(message=Message(role="assistant", content=as_text(value), created_at=decision.now)))
    if isinstance(value, str):
        decision.records.append(Shown(text=value))
        decision.emit_text(value)
    else:
        decision.records.append(Structured(value=value, type_name="json"))
        decision.emit(RunEvent.run_response_content, content=value, content_type="json")


def fail(decision: Decision, problem: str, failure: Failure | None) -> None:
    """Fails the run. Its call stays open, so that a retry enters the function again."""
    decision.fail(failure or Failure(code=RunFailed.code, message=problem))
