"""The tool calls of one reply: which may start, and what their results mean."""

from __future__ import annotations

from agent_core.definition.fields import Definition
from agent_core.definition.team import members
from agent_core.errors import LimitExceeded
from agent_core.prompts.team import CUT_OFF
from agent_core.run import children, content, files, workflows
from agent_core.run.decision import Decision
from agent_core.run.phases import enter
from agent_core.run.retry import retry_tool
from agent_core.values.effects import CallModel, CallTool
from agent_core.values.events import RunEvent
from agent_core.values.files import FileInfo, with_listing, without_files
from agent_core.values.messages import Message
from agent_core.values.metrics import Metrics
from agent_core.values.outcomes import Delegated, ToolReturned
from agent_core.values.records import Found, ToolDone
from agent_core.values.response import RunStatus, as_text
from agent_core.values.state import Call, RunState
from agent_core.values.waits import Memo

OUTCOME_UNKNOWN = (
    "The call was interrupted, and its outcome is unknown: it may or may not have taken effect. It was not repeated."
)
_KINDS_OF_PAUSE = ("requires_confirmation", "requires_user_input", "external_execution_required")
_NO_LONGER_PAUSED = dict.fromkeys((*_KINDS_OF_PAUSE, "expires_at", "parameters", "answer_error"))


def at_limit(agent: Definition, state: RunState) -> bool:
    return agent.tool_call_limit is not None and state.tool_calls >= agent.tool_call_limit


def begin(decision: Decision, calls: list[Call]) -> None:
    """Enters the tools phase with a reply's calls. Refused calls end here, and calls that need a person wait."""
    state = decision.state
    # The calls are copied, because the same outcome is fed in again if its commit fails.
    state.calls = calls = [call.model_copy() for call in calls]
    # At the limit the model gets one last request. If it still asks for tools, the run ends after this reply.
    state.stopping = at_limit(decision.agent, state)
    for call in calls:
        if at_limit(decision.agent, state):
            call.refusal = f"Not run: the limit of {decision.agent.tool_call_limit} tool calls has been reached."
        state.tool_calls += 1
        if call.refusal:
            finish(decision, call, call.refusal, error=True)
        elif call.tool.is_paused:
            await_answer(state, call)
    enter(decision, "tools")


def await_answer(state: RunState, call: Call) -> None:
    call.status = "waiting"
    if call.tool.expires_at:
        state.enable_waits()


def proceed(decision: Decision, answered_call: str | None) -> None:
    """Starts the calls that can start, and leaves the tools phase once all are done.

    Calls that may change the session's state run one at a time, in call order. `answered_call` is the id of the call
    whose outcome this decision has noted, if any. In that case only the next serial call can start.
    """
    state = decision.state
    if answered_call is None:
        _start_all(decision)
    else:
        _start_next_serial(decision, state.position(answered_call))
    if not state.pending and all(call.status == "done" for call in state.calls):
        for text in filter(None, (call.shown for call in state.calls)):
            content.show(decision, text)
        state.calls = []
        enter(decision, "remember" if state.stopping else "answer")


def excerpt_sufficed(state: RunState, next_call: Call | None) -> bool:
    """Whether a decision made on an excerpt of the reply's calls would have been the same on all of them.

    The excerpt held the call whose outcome was noted, another running call if there was one, and `next_call`, which is
    the first call that hadn't started.
    """
    still_in_tools = state.status is RunStatus.running and state.phase == "tools" and bool(state.pending)
    return still_in_tools and (next_call is None or next_call.status != "done")


def _start_all(decision: Decision) -> None:
    state = decision.state
    serial_running = any(call.is_at_work and _is_serial(state, call) for call in state.calls)
    for call in state.calls:
        if call.status == "new" and not (serial_running and _is_serial(state, call)):
            serial_running |= _start(decision, call) and _is_serial(state, call)


def _start_next_serial(decision: Decision, position: int) -> None:
    calls = decision.state.calls
    if calls[position].is_at_work or not _is_serial(decision.state, calls[position]):
        return
    first = position + 1 if decision.state.waits is None else 0  # an earlier call may have ended its wait
    for call in map(calls.__getitem__, range(first, len(calls))):
        if call.status == "new" and _start(decision, call):
            return


def go_one_by_one(state: RunState, calls: list[Call]) -> bool:
    return len(calls) == 1 or all(_is_serial(state, call) for call in calls)


def may_stream(state: RunState, call: Call) -> bool:
    """When any other step of the run commits, readers drop the pieces that they have seen. So it must be alone."""
    return bool(call.live and state.spec.stream and not state.waits and len(state.pending) == 1)


def _is_serial(state: RunState, call: Call) -> bool:
    return call.serial or not state.spec.parallel


def _start(decision: Decision, call: Call) -> bool:
    """Issues the call's effect. Returns False if the call ended at once instead."""
    call.status = "running"
    if not call.announced:
        call.announced = True
        decision.emit(RunEvent.tool_call_started, tool=call.tool.model_copy(update=_NO_LONGER_PAUSED))
    if call.member and call.member not in members(decision.agent):  # a deploy has removed the member
        finish(decision, call, f"The team no longer has the member {call.member!r}.", error=True)
        return False
    if call.member:
        children.hand_off(decision, call, call.member)
    elif call.edits_memory:
        decision.issue(CallModel(purpose="remember", call_id=call.tool.tool_call_id))
    else:
        decision.issue(CallTool(call_id=call.tool.tool_call_id, failures=call.failures or 0))
    return True


def returned(decision: Decision, effect: CallTool, outcome: ToolReturned) -> None:
    call = decision.state.call(effect.call_id)
    decision.forgotten += [Memo(call_id=effect.call_id, name=name) for name in outcome.failed_steps]
    if outcome.retryable and retry_tool(decision, effect, call, outcome.result):
        return
    if call.is_workflow and outcome.error:
        workflows.fail(decision, outcome.result, outcome.failure)
        return
    if outcome.changes:
        decision.state.change(outcome.changes)
    if call.is_workflow:
        workflows.finish(decision, call, outcome.result)
        return
    decision.state.stopping |= outcome.stop
    if outcome.seconds is not None:
        call.tool = call.tool.model_copy(update={"metrics": Metrics(time=outcome.seconds)})
    decision.records += [Found(references=found) for found in outcome.references]
    try:
        files.count(decision.state, outcome.files, decision.limits)
    except LimitExceeded as error:
        finish(decision, call, without_files(outcome.result, error), error=True)
        return
    produced = files.name(decision.state, outcome.files, effect.call_id)
    named = produced.infos if produced else []
    finish(
        decision,
        call,
        outcome.result,
        error=outcome.error,
        named=named,
        messages=outcome.messages,
        pieces=outcome.pieces,
    )
    decision.records += [produced] if produced else []


def delegated(decision: Decision, call: Call, outcome: Delegated) -> None:
    assert call.child is not None
    if children.is_unfinished(decision, call.child, call.tool.tool_call_id, outcome):
        call.status = "new" if outcome.status is RunStatus.pending else "running"
    elif outcome.status is RunStatus.paused:
        call.status = "waiting"
    elif outcome.status is RunStatus.completed:
        answer = as_text(outcome.content)
        if outcome.cut_off and call.show:  # it is the leader's answer too
            decision.state.cut_off = True
        elif outcome.cut_off:
            answer += CUT_OFF
        finish(decision, call, answer + decision.agent.team_response_separator, named=call.child.files)
    else:
        finish(decision, call, f"The team member failed: {outcome.problem}", error=True, named=call.child.files)


def finish(
    decision: Decision,
    call: Call,
    result: str,
    *,
    error: bool = False,
    messages: list[Message] | None = None,
    named: list[FileInfo] | None = None,
    pieces: list[str] | None = None,
) -> None:
    """Ends the call with this result, which the model will see with a line for each of the files in `named`."""
    ending = {"result": with_listing(result, named or ()), "tool_call_error": error}
    tool = call.tool.model_copy(update=ending | _NO_LONGER_PAUSED)
    call.status, call.child = "done", None
    if not error:
        if call.live:  # before any other event, which would make readers drop the text that they have seen
            content.show(decision, result, pieces)
        elif call.show:
            call.shown = result
        decision.state.stopping |= call.stop
    decision.records.append(ToolDone(tool=tool, messages=messages or None))
    decision.emit(RunEvent.tool_call_completed, tool=tool, files=named or None)


def restart(decision: Decision) -> None:
    """For a retried run: makes the interrupted calls start again, except those that are `at_most_once`."""
    for call in decision.state.calls:
        if call.is_at_work and call.at_most_once:
            finish(decision, call, OUTCOME_UNKNOWN, error=True)
        elif call.is_at_work:
            call.status, call.failures = "new", None if call.is_workflow else call.failures
