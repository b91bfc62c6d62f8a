"""`replay(live="model")`: today's models are asked, and each tool's results come from the recording.

A handoff is no tool's work, and no model words a task the same way twice. So the member runs, on its own model and
against its own recorded results.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from agent_core.definition.fields import is_workflow
from agent_core.definition.reasoner import REASONER
from agent_core.definition.team import TRANSFER
from agent_core.local.run import LocalRun
from agent_core.perform.scope import Scope
from agent_core.perform.toolbox import Toolbox
from agent_core.prompts.system import shown_in
from agent_core.testing.replay_run import ReplayRun, quoted, spelt
from agent_core.values.effects import Await, CallModel, CallTool, Delegate, Effect
from agent_core.values.executions import ToolExecution
from agent_core.values.outcomes import ModelReplied, Outcome, Prepared, ToolReturned
from agent_core.values.recording import RecordedCall, RecordedRun
from agent_core.values.response import RunStatus
from agent_core.values.waits import MESSAGE

_MOST_LISTED = 10


class LiveModel(ReplayRun):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # An agent with hooks may get arguments from them, so its calls are checked less before a pause.
        self.agent.tool_hooks = [_no_hook] if self.agent.tool_hooks else None
        self._members = tuple(name for name in self.path if name != REASONER)
        if self._members not in self.playback.unused:
            unused = self.playback.unused[self._members] = {}
            for call in self._recorded_calls():
                unused.setdefault(_match(call.name, call.arguments), deque()).append(call)
        self._unused = self.playback.unused[self._members]

    @property
    def searches_for_references(self) -> bool:
        """Only if none were recorded, since adding references may be the fix that is being tried."""
        return self.recorded.references is None

    def perform(self, effect: Effect, scope: Scope) -> Outcome:
        """Shows the model the recorded time, or a call about "yesterday" would match for only one day."""
        outcome = super().perform(effect, scope)
        system = outcome.messages[0] if isinstance(outcome, Prepared) and outcome.messages else None
        if system and self.recorded.time and (now := shown_in(system.text).time):
            system.content = system.text.replace(now, self.recorded.time)
        return outcome

    def ask_model(self, effect: CallModel, scope: Scope) -> Outcome:
        outcome = LocalRun.perform(self, effect, scope)
        for position, call in enumerate(outcome.calls if isinstance(outcome, ModelReplied) else (), 1):
            tool, call.gate = call.tool, None
            reads_a_cut = self.state.hides_results and tool.tool_name == Toolbox.of(scope).reader
            if call.member or call.edits_memory or reads_a_cut:
                continue
            if not (found := self._unused.get(_match(tool.tool_name, tool.tool_args or {}))):
                raise self._not_recorded(tool, f"request {self.state.replies + 1}, call {position}")
            self.note_call(tool, found.popleft())
        return outcome

    def call_tool(self, effect: CallTool, scope: Scope) -> Outcome:
        if is_workflow(self.agent):
            return self._recorded_workflow(effect)
        if effect.call_id in self.playback.calls:
            return self.recorded_result(effect)
        return LocalRun.perform(self, effect, scope)  # it reads back what today's cut has hidden

    def recording_of(self, effect: Delegate | Await) -> RecordedRun | None:
        """The member's run that had this very task, or else its next one. It gives the history and the state."""
        if effect.call_id is None:
            return None
        tool = self.state.call(effect.call_id).tool
        same = self._unused.get(_match(tool.tool_name, tool.tool_args or {}))
        others = (calls for calls in self._unused.values() if calls and calls[0].name == tool.tool_name)
        handoffs = same or next(others, None)
        return next(iter(handoffs.popleft().runs), None) if handoffs else None

    def _recorded_workflow(self, effect: CallTool) -> ToolReturned:
        recorded = self.recorded
        message = next(iter(self.host.memos(effect.call_id)[MESSAGE].value.values()), None)
        if recorded.workflow and recorded.message == message and recorded.status is RunStatus.completed:
            return ToolReturned(effect=effect.id, result=json.dumps(recorded.content))
        if recorded.workflow and recorded.message == message and recorded.error:
            return ToolReturned(effect=effect.id, result=recorded.error.message, error=True)
        before = quoted(recorded.message) if recorded.workflow else "it didn't run"
        raise self.leaves("its function", "this message has no recorded result.", before, quoted(message))

    def _recorded_calls(self) -> Iterator[RecordedCall]:
        """The calls of all of this agent's runs and its reasoner's, since today it may split its work otherwise."""
        runs = [self.playback.top]
        for member in self._members:
            runs = [run for call in _calls_of(runs) if call.name == TRANSFER + member for run in call.runs]
        return _calls_of(runs)

    def _not_recorded(self, tool: ToolExecution, where: str) -> Exception:
        calls = list(self._recorded_calls())
        is_repeat = _match(tool.tool_name, tool.tool_args or {}) in self._unused
        listed = [call for call in calls if call.name == tool.tool_name] or calls
        recorded = ", ".join(map(spelt, islice(listed, _MOST_LISTED))) + ", ..." * (len(listed) > _MOST_LISTED)
        problem = "this call is made more often than it was." if is_repeat else "this call has no recorded result."
        return self.leaves(where, problem, recorded or "no call", spelt(tool))


def _calls_of(runs: list[RecordedRun]) -> Iterator[RecordedCall]:
    return (call for run in runs for each in chain(run.reasoning, [run]) for call in each.calls)


def _match(name: str, arguments: dict[str, Any]) -> str:
    """The same for calls that differ only in the order of their keys, or as 5 does from 5.0."""
    plain = json.loads(json.dumps(arguments), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return json.dumps([name, plain], sort_keys=True)


def _no_hook(name: str, proceed: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    return proceed(**arguments)
