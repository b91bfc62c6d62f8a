"""CallTool: one tool call with its hooks. Whatever the tool raises becomes its result."""

from __future__ import annotations

import asyncio
import copy
import inspect
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from agent_core.errors import LimitExceeded, SteerAgentRun, StopAgentRun
from agent_core.observability import debug, monitoring
from agent_core.perform.agent_copy import private_copy, unsaved_edits
from agent_core.perform.invoke import Invocation
from agent_core.perform.live_text import LiveText
from agent_core.perform.pausing import describe_parameters, with_pause
from agent_core.perform.scope import Scope
from agent_core.perform.toolbox import Toolbox
from agent_core.run import deploys
from agent_core.run.calls import may_stream
from agent_core.run.decision import with_run_ids
from agent_core.support.concurrency import Abort
from agent_core.support.ids import derived_id
from agent_core.support.interrupts import must_propagate
from agent_core.tools import foreign
from agent_core.tools.context import ToolContext
from agent_core.tools.entry import ABANDONED, Entry
from agent_core.tools.function import Function
from agent_core.tools.results import ToolResult
from agent_core.tools.signature import BadArguments
from agent_core.values.effects import CallTool
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.failure import Failure, describe
from agent_core.values.inputs import read_input
from agent_core.values.limits import Limits
from agent_core.values.messages import Message
from agent_core.values.outcomes import Suspended, ToolChanged, ToolReturned
from agent_core.values.shape import clean
from agent_core.values.waits import MESSAGE, as_limit

log = logging.getLogger(__name__)

ToolEnding = ToolReturned | Suspended


def call_tool(effect: CallTool, scope: Scope) -> ToolEnding | ToolChanged:
    tool = scope.state.call(effect.call_id).tool
    try:
        function = Toolbox.of(scope).find(tool.tool_name)
    except BadArguments as error:  # a deploy has removed the tool since the model called it
        return ToolReturned(effect=effect.id, result=str(error), error=True)
    if changed := _changed_by_deploy(effect, scope, function):
        return changed
    with monitoring.tool_span(scope.agent, scope.state, effect) as record_outcome:
        if as_limit(function.timeout) is None:
            outcome = _call(effect, scope, function, _context(effect, scope))
        else:
            outcome = _call_with_timeout(effect, scope, function)
        record_outcome(outcome)
    return _concluded(outcome, effect, scope, function)


async def await_tool(effect: CallTool, scope: Scope) -> ToolEnding | ToolChanged:
    """Like `call_tool`, for an async tool that needs no thread.

    The tool runs in a separate task, so that a run can end without waiting for it.
    """
    tool = scope.state.call(effect.call_id).tool
    function = Toolbox.of(scope).find(tool.tool_name)
    if changed := _changed_by_deploy(effect, scope, function):
        return changed
    with monitoring.tool_span(scope.agent, scope.state, effect) as record_outcome:
        call = _Call(effect, scope, function, _context(effect, scope))
        task = asyncio.create_task(call.invocation.call_async(call.arguments))
        scope.abort.then(task.cancel)
        await asyncio.wait([task])
        record_outcome(outcome := call.outcome(task.result))
    return _concluded(outcome, effect, scope, function)


def _changed_by_deploy(effect: CallTool, scope: Scope, function: Function) -> ToolChanged | ToolReturned | None:
    """A `ToolChanged` outcome if a deploy has made the tool's options stricter since the call was recorded."""
    call = scope.state.call(effect.call_id)
    try:
        paused = with_pause(call.tool, function, scope) if deploys.lacks_answer(function, call) else None
    except BadArguments as error:
        return ToolReturned(effect=effect.id, result=clean(str(error)), error=True)
    paused = paused if paused and paused.is_paused else None  # a condition may not give the same answer twice
    if paused is None and (call.at_most_once or not function.at_most_once):
        return None
    return ToolChanged(
        effect=effect.id, paused=paused, at_most_once=function.at_most_once, interrupted=scope.repeats > 0
    )


def _concluded(outcome: ToolEnding, effect: CallTool, scope: Scope, function: Function) -> ToolEnding | ToolChanged:
    """Logs the call. If the tool has refused a person's values, it pauses again, since only they can mend them."""
    call = scope.state.call(effect.call_id)
    debug.tool_call(scope.agent, call.tool, outcome.result if isinstance(outcome, ToolReturned) else "(waits)")
    if not (isinstance(outcome, ToolReturned) and outcome.bad_arguments and call.edited_from is not None):
        return outcome
    unanswered = dict.fromkeys(("confirmed", "confirmation_note", "confirmed_by", "confirmed_at"))
    paused = call.tool.model_copy(update=unanswered | {"tool_args": call.edited_from, "answer_error": outcome.result})
    describe_parameters(paused, function, scope)
    paused.user_input_schema = call.tool.user_input_schema  # the person's values stay
    return ToolChanged(effect=effect.id, paused=paused)


def _call_with_timeout(effect: CallTool, scope: Scope, function: Function) -> ToolEnding:
    abort = Abort()
    scope.abort.then(abort.set)
    context = _context(effect, timed := replace(scope, abort=abort))
    call: Future[ToolEnding] = scope.in_thread(partial(_call, effect, timed, function, context))
    if abort.wait_for(call, function.timeout):
        return call.result()
    if abort.is_set:
        return ToolReturned(effect=effect.id, result=ABANDONED, error=True)
    abort.set()
    problem = f"The call timed out after {function.timeout:g} s. It may still take effect."
    # A sync tool or step can't be stopped, and a retry would run beside it.
    stopped = inspect.iscoroutinefunction(function.entrypoint) and context._steps.can_be_cancelled
    return ToolReturned(effect=effect.id, result=problem, error=True, retryable=stopped and not function.at_most_once)


def _call(effect: CallTool, scope: Scope, function: Function, context: ToolContext) -> ToolEnding:
    call = _Call(effect, scope, function, context)
    return call.outcome(partial(scope.watch_tool, partial(call.invocation, call.arguments), context._entry))


class _Call:
    def __init__(self, effect: CallTool, scope: Scope, function: Function, context: ToolContext) -> None:
        call = scope.state.call(effect.call_id)
        self._effect, self._scope, self._name = effect, scope, function.name
        sees_agent = function.sees_agent(scope.agent.tool_hooks)
        has_context = function.signature.takes_context
        self._is_workflow = call.is_workflow
        self._view = view = scope.view() if sees_agent or has_context else None
        self._before = private_copy(view) if view and sees_agent else None
        self._entry = entry = context._entry
        entry.memos = scope.host.memos(effect.call_id) if has_context or self._is_workflow else {}
        entry.agent = view if sees_agent else None
        context.context = (view.context or {}) if view else {}
        hooks = scope.agent.tool_hooks or []
        self.invocation = Invocation(function, hooks, view, context, [scope], scope.wait, scope.in_thread, scope.limits)
        self.arguments = copy.deepcopy(entry.memos[MESSAGE].value if self._is_workflow else call.tool.tool_args or {})
        if self._is_workflow:
            self.invocation.read_result = ToolResult.as_json
        self._live, self._began = LiveText(scope), time.perf_counter()
        is_hooked = hooks or function.tool_hooks or function.post_hook  # a hook may yet redact the result
        if may_stream(scope.state, call) and not is_hooked:
            self.invocation.on_text = self._live.send

    def outcome(self, result: Callable[[], ToolResult]) -> ToolEnding:
        scope, outcome = self._scope, self._result_of(result)
        if isinstance(ending := self._entry.ending, Suspended):
            return ending
        if isinstance(ending, Exception):
            raise ending
        if ending is not None:
            return ToolReturned(effect=outcome.effect, result=ending, error=True)
        outcome.references, outcome.pieces = scope.found, self._live.to_store
        outcome.seconds = round(time.perf_counter() - self._began, 4)
        try:
            scope.limits.check("max_tool_result_bytes", "The result's size in bytes", len(outcome.result.encode()))
        except LimitExceeded as error:
            outcome.result = f"The tool ran, but its result was dropped. {error}"
            outcome.error, outcome.retryable = True, False
        for name in unsaved_edits(self.invocation.function, fc.function) if (fc := self.invocation.call) else ():
            log.warning("A hook of tool %s changed fc.function.%s, which has no effect.", self._name, name)
        if self._view and self._before:
            for name in unsaved_edits(self._before, self._view):
                log.warning("Tool %s changed agent.%s, which isn't kept. Use agent.session_state.", self._name, name)
            outcome.changes = scope.changes(scope.state.session_state, self._view)
        return outcome

    def _result_of(self, result: Callable[[], ToolResult]) -> ToolReturned:
        try:
            given = result()
        except BaseException as error:
            if must_propagate(error):
                raise
            outcome = _failed(self._effect, foreign.as_our_error(error), self._scope.limits)
            outcome.failed_steps = self.invocation.context._steps.uncaught(error)
            outcome.failure = Failure.of(error) if self._is_workflow and isinstance(error, Exception) else None
            return outcome
        if given.problem:
            stop = self.invocation.function.stop_after_tool_call  # the tool has done its work all the same
            return ToolReturned(effect=self._effect.id, result=given.problem, error=True, stop=stop)
        return ToolReturned(effect=self._effect.id, result=given.text, files=given.files)


def _failed(effect: CallTool, error: BaseException, limits: Limits) -> ToolReturned:
    failed = partial(ToolReturned, effect=effect.id, error=True)
    if isinstance(error, BadArguments):
        return failed(result=clean(str(error)), bad_arguments=True)
    if not isinstance(error, SteerAgentRun):
        return failed(result=describe(error), retryable=_is_worth_a_retry(error))
    steered = partial(failed, stop=isinstance(error, StopAgentRun))
    try:
        return steered(result=clean(str(error)), messages=_messages(error, limits))
    except LimitExceeded as excess:
        return steered(result=f"The tool ran, but its result and messages were dropped. {excess}")


def _is_worth_a_retry(error: BaseException) -> bool:
    """False for an unusual `BaseException`, such as a Rust extension's panic.

    When a coroutine raises one, it arrives as the cause of a `RuntimeError`, so the cause is checked too.
    """
    raised = (error, error.__cause__ or error)
    return all(isinstance(each, Exception | SystemExit | asyncio.CancelledError) for each in raised)


def _entry(effect: CallTool, scope: Scope) -> Entry:
    parent = scope.state.spec.parent
    return Entry(
        host=scope.host,
        call_id=effect.call_id,
        effect=effect.id,
        retries=effect.failures,
        depth=(parent.depth or 0) if parent else 0,
        limits=scope.limits,
        abort=scope.abort,
    )


def _context(effect: CallTool, scope: Scope) -> ToolContext:
    spec, tool = scope.state.spec, scope.state.call(effect.call_id).tool

    def report(text: str) -> None:
        event = RunResponseEvent(event=RunEvent.tool_call_progress, tool=tool, content=clean(str(text)))
        scope.emit(with_run_ids(event, scope.state))

    return ToolContext(
        run_id=spec.run_id,
        root_run_id=spec.root_run_id,
        tenant=spec.tenant,
        session_id=spec.session_id,
        user_id=spec.user_id,
        attempt=1 + effect.failures + scope.repeats,
        idempotency_key=derived_id(spec.tenant, spec.run_id, tool.tool_call_id),
        _abort=scope.abort,
        _entry=_entry(effect, scope),
        _report=None if spec.parent and spec.parent.is_reasoner else report,
    )


def _messages(signal: SteerAgentRun, limits: Limits) -> list[Message]:
    given = [("user", signal.user_message), ("assistant", signal.agent_message)]
    messages = [each if isinstance(each, Message) else {"role": role, "content": each} for role, each in given if each]
    return read_input(limits, None, {"messages": [*messages, *(signal.messages or ())]}).messages or []
