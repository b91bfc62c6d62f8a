"""What both kinds of replay share: a `LocalRun` that starts as the recorded one did, and is answered as it was."""

from __future__ import annotations

import copy
import json
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, Self

from agent_core.definition.fields import Definition
from agent_core.local.run import LocalRun
from agent_core.memory.db import InProcessMemoryDb
from agent_core.perform.scope import Scope
from agent_core.prompts.system import shows_memories, shows_summary
from agent_core.run.pauses import declined
from agent_core.storage.in_process import InProcessStorage
from agent_core.storage.session import AgentSession
from agent_core.support.credentials import HIDDEN
from agent_core.values.effects import Await, CallModel, CallTool, Delegate, Effect, Prepare
from agent_core.values.events import RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.files import Attachment, split_listing
from agent_core.values.limits import Limits
from agent_core.values.memories import DEFAULT_USER, UserMemory
from agent_core.values.messages import MEDIA_FIELDS
from agent_core.values.outcomes import ModelReplied, Outcome, ToolReturned
from agent_core.values.recording import RecordedCall, RecordedRun
from agent_core.values.response import RunStatus
from agent_core.values.snapshot import Snapshot

_LONGEST_QUOTE = 500


class ReplayError(AssertionError):
    """A replayed run has left its recording. The message says where, and how."""


class Sessions(InProcessStorage):
    """The sessions of one replay. Until one is stored, it has only its recorded summary and `extra_data`."""

    def __init__(self) -> None:
        super().__init__()
        self.recorded: dict[str, AgentSession] = {}

    def head(self, session_id: str) -> AgentSession | None:
        return super().head(session_id) or self.recorded.get(session_id)


@dataclass
class Playback:
    """What the runs of one replay share. A child that has paused is built anew, so its own attributes don't last."""

    top: RecordedRun
    strict: bool
    sessions: Sessions = field(default_factory=Sessions)
    runs: dict[str, RecordedRun] = field(default_factory=dict)
    """The recording of each run, by today's run id."""
    calls: dict[str, RecordedCall] = field(default_factory=dict)
    """The recording of each call, by today's id."""
    answers: dict[str, ToolExecution] = field(default_factory=dict)
    """The answers for the next pause, by call id."""
    not_run: set[str] = field(default_factory=set)
    """The ids of the calls that get their recorded results even while tools are live."""
    unused: dict[tuple[str, ...], dict[str, deque[RecordedCall]]] = field(default_factory=dict)
    """For a live model: each agent's recorded calls that it hasn't made yet, by what they match."""


class ReplayRun(LocalRun, ABC):
    """It raises `ReplayError` around an effect and never inside one, where that would count as the effect's failure."""

    def __init__(
        self,
        agent: Definition,
        start: Snapshot,
        limits: Limits,
        playback: Playback,
        parent: Self | None = None,
        member: str = "",
    ) -> None:
        super().__init__(agent, start, limits, parent=parent)
        self.playback, self.recorded = playback, playback.runs[start.state.spec.run_id]
        self.path: tuple[str, ...] = (*parent.path, member) if parent else ()
        """The members and children from the top down to this run."""
        self.failed_as_recorded = False
        self._mail = deque((at, reply) for at, reply in enumerate(self.recorded.replies) if reply.messages_after)
        self._keep_from_stores()
        self._start_as_recorded()

    @property
    def searches_for_references(self) -> bool:
        return False

    @abstractmethod
    def ask_model(self, effect: CallModel, scope: Scope) -> Outcome: ...

    @abstractmethod
    def call_tool(self, effect: CallTool, scope: Scope) -> Outcome: ...

    @abstractmethod
    def recording_of(self, effect: Delegate | Await) -> RecordedRun | None:
        """The recording of the child run that the effect starts, if there is one."""

    def perform(self, effect: Effect, scope: Scope) -> Outcome:
        if isinstance(effect, CallModel):
            return self.ask_model(effect, scope)
        if isinstance(effect, CallTool):
            return self.call_tool(effect, scope)
        if isinstance(effect, Prepare) and self.agent.add_references and not self.searches_for_references:
            scope.agent = copy.copy(self.agent)
            scope.agent.retriever = lambda: self.recorded.references
        return super().perform(effect, scope)

    def feed(self, outcome: Outcome) -> list[RunResponseEvent]:
        if isinstance(outcome, ModelReplied) and self.state.phase == "answer":
            self._deliver_mail(is_answer=not outcome.calls)
        events = super().feed(outcome)
        if isinstance(outcome, ToolReturned):
            for effect in self.state.pending.values():
                effect.delay = 0
        return events

    def new_child(self, agent: Definition, start: Snapshot, effect: Delegate | Await) -> Self:
        spec, playback = start.state.spec, self.playback
        member = effect.member if isinstance(effect, Delegate) else agent.name or "child"
        if spec.run_id not in playback.runs:
            about = {"run_id": spec.run_id, "session_id": spec.session_id, "created_at": spec.created_at}
            never_ran = {"agent": member, "status": "COMPLETED", **about}
            playback.runs[spec.run_id] = self.recording_of(effect) or RecordedRun.from_dict(never_ran)
        return type(self)(agent, start, self.limits, playback, self, member)

    def leaves(self, where: str, what: str, recorded: str, now: str) -> ReplayError:
        agents = " > ".join([self.playback.top.agent, *(name.removeprefix("@") for name in self.path)])
        return ReplayError(f"{agents}, {where}: {what}\n  recorded: {recorded}\n  now:      {now}")

    def note_call(self, tool: ToolExecution, recorded: RecordedCall) -> None:
        """Pairs today's call with its recording, and has the recorded answer ready if it pauses."""
        self.playback.calls[tool.tool_call_id] = recorded
        if tool.is_paused and (answer := _answer(tool, recorded)):
            self.playback.answers[tool.tool_call_id] = answer

    def take_answers(self) -> list[ToolExecution]:
        """The recorded answers to the calls on which the run is paused."""
        waiting, answers = self.state.waiting if self.state.status is RunStatus.paused else [], self.playback.answers
        return [answers.pop(tool.tool_call_id) for tool in waiting if tool.tool_call_id in answers]

    def recorded_result(self, effect: CallTool) -> ToolReturned:
        call = self.playback.calls[effect.call_id]
        if call.result is None:
            status = self.recorded.status.name.lower()
            problem = f"the call has no recorded result. The run was exported with the status {status}."
            raise self.leaves(f"request {self.state.replies}", problem, f"{spelt(call)} never ended", "it is to run")
        files = [Attachment.of(each) for name in MEDIA_FIELDS for each in getattr(call.media, name) or ()]
        text, listing = split_listing(call.result) if files else (call.result, "")
        return ToolReturned(
            effect=effect.id,
            result=text,
            error=call.failed,
            stop=call.stopped_the_run,
            files=sorted(files, key=lambda file: listing.find(f"[File: {file.filename},")),
            messages=[message.as_message() for message in call.messages],
            changes=call.session_state.changes_to(self.state.session_state) if call.session_state else None,
        )

    def _keep_from_stores(self) -> None:
        """Changes the bound agent, which is a copy, so that the run writes nothing outside this replay."""
        agent = self.agent
        assert agent.memory is not None
        agent.storage = self.playback.sessions.for_tenant(self.state.spec.tenant)
        agent.memory = replace(agent.memory, db=InProcessMemoryDb())
        agent.memory.read_sessions_from(agent.storage)
        agent.add_memory_references, agent.add_session_summary_references = shows_memories(agent), shows_summary(agent)
        agent.enable_user_memories = agent.enable_session_summaries = agent.monitoring = agent.telemetry = False
        agent.save_response_to_file = None

    def _start_as_recorded(self) -> None:
        agent, recorded, spec, given = self.agent, self.recorded, self.state.spec, self.state.input
        if spec.parent and spec.parent.is_reasoner:  # its leader gives it all of this
            return
        assert agent.memory is not None
        for memory in recorded.memories:
            agent.memory.add_user_memory(UserMemory(memory), spec.user_id)
        summaries = {spec.user_id or DEFAULT_USER: {"summary": recorded.summary}} if recorded.summary else {}
        self.playback.sessions.recorded[spec.session_id] = AgentSession(
            session_id=spec.session_id, extra_data=recorded.extra_data, memory={"summaries": summaries}
        )
        own, state = agent.session_state or {}, recorded.session_state.set if recorded.session_state else {}
        known = {key: value for key, value in state.items() if not (key in own and is_hidden(value))}
        agent.session_state = own | copy.deepcopy(known)
        if given and recorded.history:
            history = [message.as_message(from_history=True) for message in recorded.history]
            given.messages, agent.add_history_to_messages = [*history, *(given.messages or ())], False

    def _deliver_mail(self, *, is_answer: bool) -> None:
        """Hands over the messages that followed this reply. A model that answers sooner gets the next ones early."""
        if self._mail and (is_answer or self._mail[0][0] <= self.state.replies):
            messages = [message.as_message() for message in self._mail.popleft()[1].messages_after]
            self.state.unread = [*(self.state.unread or ()), *messages]


def is_hidden(value: object) -> bool:
    return HIDDEN in repr(value)


def spelt(call: RecordedCall | ToolExecution) -> str:
    name, given = (call.name, call.arguments) if isinstance(call, RecordedCall) else (call.tool_name, call.tool_args)
    return f"{name}({', '.join(f'{key}={quoted(value)}' for key, value in (given or {}).items())})"


def quoted(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def _answer(asked: ToolExecution, recorded: RecordedCall) -> ToolExecution | None:
    """None if the recorded call had no pause of this kind, or that pause was still open."""
    answer, given = recorded.answer, asked.model_copy(deep=True)
    given.confirmed_by = answer.by if answer else None
    if answer and answer.decision == "unanswered":
        return declined(asked, recorded.result or "")
    if asked.external_execution_required:
        given.result, given.tool_call_error = recorded.result, recorded.failed
        return None if recorded.result is None else given
    if answer is None or answer.decision not in (
        ("filled in",) if asked.requires_user_input else ("approved", "rejected")
    ):
        return None
    given.confirmed, given.confirmation_note = answer.decision == "approved", answer.note
    given.tool_args = recorded.arguments if answer.arguments is None else answer.arguments
    for each in given.user_input_schema or ():
        each.value = given.tool_args.get(each.name)
    return given
