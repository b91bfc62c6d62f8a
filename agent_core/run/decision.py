"""What one call of `advance` produces: the changed state, and the effects, events and records that follow."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.values.effects import Await, Effect, Persist, call_of
from agent_core.values.events import ALWAYS_STREAMED, RunEvent, RunResponseEvent
from agent_core.values.failure import Failure
from agent_core.values.limits import Limits
from agent_core.values.records import Kept, Record
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState
from agent_core.values.waits import Memo

_NOT_FROM_MEMBERS = {RunEvent.run_response_content, RunEvent.run_paused, RunEvent.run_waiting}
"""Events that a member doesn't send.

Its text becomes its leader's tool result, and the caller sees its pause or its wait as the leader's.
"""

_NEVER_STORED = {RunEvent.run_compacted, RunEvent.run_waiting, RunEvent.reasoning_content}
"""Release 0.1.0 reads stored responses too, and raises on a kind of event that it doesn't know."""


@dataclass
class Decision:
    agent: Definition
    state: RunState
    limits: Limits
    now: int
    """The Unix time to put on new events and messages."""
    effects: list[Effect] = field(default_factory=list)
    events: list[RunResponseEvent] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    awaits: list[Await] = field(default_factory=list)
    memos: list[Memo] = field(default_factory=list)
    """Each replaces any memo of the same call and name."""
    forgotten: list[Memo] = field(default_factory=list)
    """Memos to delete. Only their call and name count."""
    given_up: list[str] = field(default_factory=list)
    """The ids of the children that have failed, and will get no retry. What they have kept for one must be stopped."""
    abandoned: bool = False
    """Effects and waits that were issued earlier are no longer wanted."""
    settled: bool = False
    """The run has ended or paused with this decision, and Persist is done."""
    rested: bool = False
    """The run has begun to rest with this decision, and Persist is done."""
    woke: bool = False
    """The run's rest has ended. Its Prepare must wait until it has its session again."""

    def issue(self, effect: Effect) -> None:
        self.state.last_effect += 1
        effect.id = self.state.last_effect
        self.state.pending[effect.id] = effect
        self.effects.append(effect)

    def wait(self, effect: Await) -> None:
        self.state.last_effect += 1
        effect.id = self.state.last_effect
        self.state.enable_waits()[effect.id] = effect
        self.awaits.append(effect)

    def emit(self, kind: RunEvent, **fields: Any) -> None:
        self.publish(RunResponseEvent(event=kind, created_at=self.now, **fields))

    def emit_text(self, text: str, pieces: list[str] | None = None) -> None:
        """Sends the text as one event. If content events are stored, stores one for each of the streamed `pieces`."""
        kind = RunEvent.run_response_content
        if text:
            self._send(RunResponseEvent(event=kind, created_at=self.now, content=text, content_type="str"))
        if text and stores_event(self.agent, self.state, kind):
            for piece in pieces or [text]:
                self._keep(RunResponseEvent(event=kind, created_at=self.now, content=piece, content_type="str"))

    def publish(self, event: RunResponseEvent) -> None:
        """Sends the event to the caller, and also records it if `store_events` asks for that."""
        self._send(event)
        if stores_event(self.agent, self.state, event.event):
            self._keep(event)

    def _send(self, event: RunResponseEvent) -> None:
        parent = self.state.spec.parent
        if parent is None or not (parent.is_reasoner or event.event in _NOT_FROM_MEMBERS):
            self.events.append(with_run_ids(event, self.state))

    def _keep(self, event: RunResponseEvent) -> None:
        self.records.append(Kept(event=with_run_ids(event, self.state)))

    def close(self, status: RunStatus) -> None:
        """Ends or pauses the run, and issues Persist. An ending abandons all else, while waits go on in a pause."""
        if status is not RunStatus.paused:
            self.abandon()
            self.abandoned |= bool(self.state.waits)
        self.state.status, self.state.resting, self.rested = status, None, False
        self.issue(Persist())

    def fail(self, failure: Failure) -> None:
        self.state.error = failure
        self.close(RunStatus.error)

    def abandon(self) -> None:
        self.abandoned |= bool(self.state.pending)
        effects = {call_of(effect): effect.id for effect in self.state.pending.values()}
        for call in self.state.calls:
            if effect := effects.get(call.tool.tool_call_id):
                call.abandoned = [*(call.abandoned or ()), effect]
            elif call.is_at_work and not call.abandoned:
                call.has_begun = True
        self.state.pending.clear()
        self.effects.clear()
        self.awaits.clear()


def with_run_ids(event: RunResponseEvent, state: RunState) -> RunResponseEvent:
    """Fills in the ids of the run, its session and its agent, and returns the event."""
    event.run_id, event.session_id = state.spec.run_id, state.spec.session_id
    event.agent_id, event.agent_name = state.agent_id, state.agent_name
    event.parent_run_id = state.spec.parent.run_id if state.spec.parent else None
    return event


def _is_streamed(agent: Definition, state: RunState, kind: RunEvent) -> bool:
    """Whether `run(stream=True)` yields events of this kind."""
    asked = state.spec.stream_intermediate_steps
    return kind in ALWAYS_STREAMED or (agent.stream_intermediate_steps if asked is None else asked)


def stores_event(agent: Definition, state: RunState, kind: RunEvent) -> bool:
    """Whether `store_events` asks for events of this kind to be stored with the run."""
    if not agent.store_events or kind in _NEVER_STORED:
        return False
    skipped = [RunEvent.run_response_content] if agent.events_to_skip is None else agent.events_to_skip
    return kind not in skipped and _is_streamed(agent, state, kind)
