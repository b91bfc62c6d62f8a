"""`replay(live="tools")`: today's tools run, and each model's replies come from the recording."""

from __future__ import annotations

import glob
import json
from collections import Counter
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from agent_core.errors import ModelProviderError
from agent_core.local.host import LocalHost
from agent_core.local.run import LocalRun
from agent_core.models.base import Model, ModelRequest, Reply, ToolCall
from agent_core.models.price import Price
from agent_core.perform import builtin_tools
from agent_core.perform.read_calls import wire_form
from agent_core.perform.scope import Scope
from agent_core.perform.toolbox import Toolbox, update_user_memory
from agent_core.run import fans
from agent_core.support.credentials import HIDDEN
from agent_core.testing.replay_run import ReplayRun, quoted, spelt
from agent_core.tools.host import ChildAgent, Runnable
from agent_core.values.effects import Await, CallModel, CallTool, Delegate
from agent_core.values.events import RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.failure import Failure
from agent_core.values.outcomes import (
    Halt,
    ModelFailed,
    ModelReplied,
    Outcome,
    Suspended,
    ToolChanged,
    ToolReturned,
    Woke,
)
from agent_core.values.recording import RecordedCall, RecordedRun, RecordedWait
from agent_core.values.records import ToolDone
from agent_core.values.response import RunStatus, as_text
from agent_core.values.state import Call, Wait
from agent_core.values.waits import child_name

MOST_NEW_SLEEPS = 1000
"""Sleeps take no time, so a tool that polls until some real time would otherwise spin until then."""

_NOT_REPEATABLE = (
    update_user_memory,
    builtin_tools.get_chat_history,
    builtin_tools.get_tool_call_history,
    builtin_tools.get_previous_session_messages,
)
"""The built-in tools that need the memory model or earlier runs, which no recording has."""


class RecordedModel(Model):
    provider = "Recorded"
    reply = Reply()

    async def respond(self, request: ModelRequest) -> Reply:
        return self.reply


class _Host(LocalHost):
    has_signals = True
    caches_results = False  # a cached result would hide a fix to a function that the tool calls
    recorded_metadata: dict[str, Any]
    named_child: str | None = None

    def metadata(self) -> dict[str, Any]:
        return self.recorded_metadata

    def child_agent(self, agent: Runnable | str, call_id: str, wait_name: str) -> ChildAgent:
        self.named_child = agent if isinstance(agent, str) else self.named_child
        return super().child_agent(agent, call_id, wait_name)


class LiveTools(ReplayRun):
    host: _Host

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.host = _Host(self.host.stored, self.limits, self.parent.host if self.parent else None)
        self.host.recorded_metadata = self.playback.top.metadata
        self._new_waits: Counter[str] = Counter()
        agent = self.agent
        self._model = RecordedModel(id=self.state.model or "recorded", max_retries=0, price=Price(0, 0))
        agent.model, agent.fallback_models = agent.model and self._model, None
        agent.parser_model = agent.parser_model and self._model
        agent.compaction = False
        if self.recorded.workflow:
            self.playback.calls[self.state.spec.run_id] = self.recorded.workflow

    def ask_model(self, effect: CallModel, scope: Scope) -> Outcome:
        replies, at = self.recorded.replies, self.state.replies
        if effect.purpose == "parse" and self.recorded.status is RunStatus.completed:
            self._model.reply = Reply(as_text(self.recorded.content))
        elif effect.purpose == "answer" and at < len(replies):
            reply = replies[at]
            calls = [ToolCall(call.name, json.dumps(call.arguments)) for call in reply.calls]
            self._model.id = reply.model
            self._model.reply = Reply(reply.text, calls, reply.usage, reply.cut_off, reasoning=reply.reasoning)
        else:
            return self._end_as_recorded(f"request {at + 1}", "the run asks its model again")
        outcome = LocalRun.perform(self, effect, scope)
        if isinstance(outcome, ModelFailed):
            where = "the parser's request" if effect.purpose == "parse" else f"request {at + 1}"
            text, now = quoted(self._model.reply.content), outcome.failure.message
            raise self.leaves(where, "the recorded reply no longer fits.", text, now)
        if isinstance(outcome, ModelReplied) and outcome.calls:
            toolbox = Toolbox.of(scope)
            for call, recorded in zip(outcome.calls, replies[at].calls, strict=True):
                self._pair(call, recorded, toolbox)
            outcome.message.tool_calls = list(map(wire_form, outcome.calls))
        return outcome

    def call_tool(self, effect: CallTool, scope: Scope) -> Outcome:
        if effect.call_id in self.playback.not_run:
            return self.recorded_result(effect)
        recorded, outcome = self.playback.calls.get(effect.call_id), LocalRun.perform(self, effect, scope)
        if name := self.host.named_child:
            problem = "a child run that is started by its name can't be replayed. Give the tool the Agent itself."
            raise self.leaves(self._place(effect.call_id), problem, f"a run of {name!r}", "there is no such agent")
        if recorded and isinstance(outcome, ToolReturned) and outcome.bad_arguments:
            self._require_taken(recorded, outcome.result)
        if recorded and isinstance(outcome, ToolChanged) and outcome.paused:
            self._require_taken(recorded, outcome.paused.answer_error)
        if recorded and isinstance(outcome, Suspended):
            self._note_question(recorded, outcome.wait)
        return outcome

    def feed(self, outcome: Outcome) -> list[RunResponseEvent]:
        before = len(self.transcript.records)
        events = super().feed(outcome)
        for record in self.transcript.records[before:] if self.playback.strict else ():
            if isinstance(record, ToolDone):
                self._require_same_result(record.tool)
        made, recorded = self.state.replies, len(self.recorded.replies)
        if self.playback.strict and self.state.status is RunStatus.completed and made < recorded:
            raise self.leaves(f"request {made}", "the run ends sooner.", f"{recorded} replies", f"it ends after {made}")
        return events

    def due(self, effect: Await) -> float:
        return 0

    def wake(self, effect: Await) -> Outcome:
        if (wait := fans.wait_of(self.state, effect)) is None or effect.call_id is None:
            return super().wake(effect)
        if recorded := self._waits.get((effect.call_id, wait.name)):
            signalled = wait.kind == "signal" and not recorded.timed_out
            return Woke(effect=effect.id, signalled=signalled, value=recorded.value)
        self._new_waits[effect.call_id] += 1
        if wait.kind == "sleep" and self._new_waits[effect.call_id] <= MOST_NEW_SLEEPS:
            return Woke(effect=effect.id)
        where, call = self._place(effect.call_id), self.playback.calls.get(effect.call_id)
        now = f"it waits for {wait.about!r}" if wait.about else f"it has slept {MOST_NEW_SLEEPS:,} times more"
        if call and call.result is None and self.recorded.status is not RunStatus.completed:
            return self._end_as_recorded(where, now)
        waits = quoted([each.about or "a sleep" for each in call.waits] if call else [])
        raise self.leaves(where, "this wait isn't in the recording.", f"it waited for {waits}", now)

    def recording_of(self, effect: Delegate | Await) -> RecordedRun | None:
        if effect.call_id is None:
            assert self.state.reasoning is not None
            return next(iter(self.recorded.reasoning[self.state.reasoning.rounds :]), None)
        if isinstance(effect, Delegate) or (wait := fans.wait_of(self.state, effect)) is None:
            return self._children.get((effect.call_id, None))
        found = self._children.get((effect.call_id, child_name(wait.name, effect.index or 0)))
        if found and found.agent != wait.about:
            raise self.leaves(self._place(effect.call_id), "the tool starts another agent.", found.agent, wait.about)
        return found

    @cached_property
    def _children(self) -> dict[tuple[str, str | None], RecordedRun]:
        return {(call.id, run.started_by): run for call in self.recorded.calls for run in call.runs}

    @cached_property
    def _waits(self) -> dict[tuple[str, str], RecordedWait]:
        return {(call.id, wait.name): wait for call in self.recorded.calls for wait in call.waits}

    def _pair(self, call: Call, recorded: RecordedCall, toolbox: Toolbox) -> None:
        """Checks a call before any of its reply's calls has run."""
        call.tool.tool_call_id = recorded.id  # so its idempotency key and its children's ids are the recorded ones too
        function = toolbox.functions.get(recorded.name)
        reads_a_cut = recorded.name == toolbox.reader and bool(self.recorded.cuts)
        if recorded.refused == "before the tool":  # as for arguments that weren't JSON
            call.refusal = recorded.result
        elif reads_a_cut or (function and function.entrypoint in _NOT_REPEATABLE):
            call.refusal, call.edits_memory = None, False
            self.playback.not_run.add(recorded.id)
        else:
            self._require_taken(recorded, call.refusal)
        if recorded.lacks_consent and not call.tool.is_paused:
            problem = "the tool would run a call that nobody approved."
            before = "it awaited an answer" if recorded.result is None else quoted(recorded.result)
            raise self.leaves(self._place(recorded.id), problem, before, "it doesn't pause")
        self.note_call(call.tool, recorded)

    def _note_question(self, recorded: RecordedCall, wait: Wait) -> None:
        if wait.question and (answered := self._waits.get((recorded.id, wait.name))):
            answer = {"confirmed": answered.value is True, "confirmed_by": recorded.answer and recorded.answer.by}
            self.playback.answers[wait.question.tool_call_id] = wait.question.model_copy(update=answer)

    def _require_taken(self, recorded: RecordedCall, refusal: str | None) -> None:
        if refusal and not recorded.refused and refusal != recorded.result:
            problem = "is gone" if refusal.startswith("There is no tool") else "no longer takes these arguments"
            before = f"it gave {quoted(recorded.result)}"
            raise self.leaves(self._place(recorded.id), f"the tool {problem}.", before, refusal)

    def _require_same_result(self, tool: ToolExecution) -> None:
        recorded = self.playback.calls[tool.tool_call_id]
        if recorded.result is None:
            return
        result, failed = tool.result or "", bool(tool.tool_call_error)
        pattern = "*".join(map(glob.escape, recorded.result.split(HIDDEN)))
        if failed != recorded.failed or not (result == recorded.result or fnmatchcase(result, pattern)):
            where = self._place(tool.tool_call_id)
            raise self.leaves(where, "the result has changed.", quoted(recorded.result), quoted(result))

    def _place(self, call_id: str) -> str:
        for number, reply in enumerate(self.recorded.replies, 1):
            for position, recorded in enumerate(reply.calls, 1):
                if recorded.id == call_id:
                    return f"request {number}, call {position}, {spelt(recorded)}"
        return "its function"

    def _end_as_recorded(self, where: str, now: str) -> Halt:
        """Where the recording stops, repeats what stopped it. The top run's failure counts only if it was a model's."""
        recorded, error = self.recorded, self.recorded.error
        if recorded.status is RunStatus.cancelled:
            return Halt(reason=recorded.cancel_reason)
        failure = Failure(code=error.code, message=error.message) if error else None
        if failure and (self.parent or isinstance(failure.exception(), ModelProviderError)):
            self.failed_as_recorded = True
            return Halt(failure=failure)
        if not recorded.replies and recorded.status is RunStatus.completed:
            raise self.leaves(where, "this run isn't in the recording.", "it never started", now)
        ending = f"it failed: {error.message}" if error else f"its status was {recorded.status.name.lower()}"
        count = f"{len(recorded.replies)} {'reply' if len(recorded.replies) == 1 else 'replies'}"
        raise self.leaves(where, "the recording ends before this.", f"{count}, and then {ending}", now)
