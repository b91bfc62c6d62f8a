"""A run held in memory. The blocking driver and the asyncio driver both work on one."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from agent_core.definition.binding import bind_member
from agent_core.definition.fields import Definition
from agent_core.observability import telemetry
from agent_core.perform.scope import Scope
from agent_core.run.budget import time_allowed, timed_out
from agent_core.run.children import report
from agent_core.run.draft import Draft
from agent_core.run.machine import advance
from agent_core.run.transcript import Transcript
from agent_core.values.effects import Delegate
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.limits import Limits
from agent_core.values.outcomes import Delegated, Halt, Outcome, Resume
from agent_core.values.response import RunResponse, RunStatus, typed
from agent_core.values.snapshot import Snapshot
from agent_core.values.state import RunState
from agent_core.values.usage import Bill

ABANDONED = Halt(reason="The caller stopped waiting for the run.")


class LocalRun:
    def __init__(self, agent: Definition, start: Snapshot, limits: Limits, *, parent: LocalRun | None = None) -> None:
        self.agent, self.state, self.parent = agent, start.state, parent
        self.limits = limits.overridden_by(agent.limits)
        self.transcript = Transcript(start.records)
        self._paused_children = dict(start.children)
        self._open_children: dict[int, LocalRun] = {}
        """The children that have yet to report, by effect."""
        self._reported = self._spending()
        self._began = time.monotonic() - start.seconds_used
        self._resolved: dict[str, Any] = {}
        self._draft = Draft()
        if isinstance(self.transcript.content, str):
            self._draft.set_committed(self.transcript.content)

    def feed(self, outcome: Outcome) -> list[RunResponseEvent]:
        """Advances the machine, and returns the events for the caller. The effects to do are in `state.pending`."""
        if isinstance(outcome, Delegated) and outcome.effect in self.state.pending:
            del self._open_children[outcome.effect]
        decision = advance(self.agent, self.state, outcome, self.limits, now=time.time())
        self.transcript.extend(decision.records)
        telemetry.count(decision)
        return [event for committed in decision.events for event in self._draft.reconcile(committed)]

    def relay(self, event: RunResponseEvent) -> RunResponseEvent:
        """Passes on an event from an effect that is still under way."""
        if event.event is RunEvent.run_response_content:
            self._draft.show(event.content)
        return event

    def scope(self, emit: Callable[[RunResponseEvent], None], loop: asyncio.AbstractEventLoop | None = None) -> Scope:
        return Scope(
            agent=self.agent,
            state=self.state,
            transcript=lambda: self.transcript,
            emit=emit,
            limits=self.limits,
            loop=loop,
            resolved=self._resolved,
            snapshot=None if self.parent else self.snapshot,
        )

    def snapshot(self) -> Snapshot:
        return Snapshot(
            state=self.state.model_copy(deep=True),
            records=self.transcript.records,
            seconds_used=time.monotonic() - self._began,
            children=self._paused_children,
        )

    def response(self) -> RunResponse:
        response = typed(self.transcript.response(self.state), self.agent.response_model)
        response.events = response.events and [typed(event, self.agent.response_model) for event in response.events]
        bill, tokens = self._spending()
        response.cost = bill.cost_of(tokens)
        return response

    def _spending(self) -> tuple[Bill, int]:
        """The bill and the tokens, with those of children that were stopped before they could report."""
        bill, tokens = self.state.bill or Bill(), self.state.tokens
        for child in self._open_children.values():
            (now, used), (before, reported) = child._spending(), child._reported
            bill, tokens = bill + now - before, tokens + used - reported
        return bill, tokens

    def open_child(self, effect: Delegate) -> tuple[LocalRun, Resume | None]:
        """Returns the effect's child run and, if that run is paused, the outcome that resumes it."""
        paused = self._paused_children.pop(effect.spec.run_id, None)
        start = paused or Snapshot(state=RunState.begin(effect.spec, effect.input), records=[])
        start.state.spec.parallel = self.state.spec.parallel
        child = LocalRun(bind_member(self.agent, effect.member), start, self.limits, parent=self)
        start.state.spec.user_id = start.state.spec.user_id or child.agent.user_id
        self._open_children[effect.id] = child
        return child, Resume(answers=effect.answers or []) if paused else None

    def close_child(self, child: LocalRun, effect: Delegate) -> Delegated:
        """Returns the outcome of a child that has ended or paused. A paused child is saved for later."""
        if child.state.status is RunStatus.paused:
            self._paused_children[effect.spec.run_id] = child.snapshot()
        return report(child.state, child.transcript.content, child.transcript.files, effect.id)

    def seconds_left(self) -> float | None:
        """The time until this run or a run above it times out. None if there is no timeout, or during Persist."""
        if self.state.status is not RunStatus.running:
            return None
        allowed = time_allowed(self.agent, self.state)
        own = None if allowed is None else max(0.0, self._began + allowed - time.monotonic())
        above = self.parent.seconds_left() if self.parent else None
        return min((seconds for seconds in (own, above) if seconds is not None), default=None)

    def timeout(self) -> Halt:
        """The outcome for a run that is out of time: a failure, or a cancellation if its leader's time ran out."""
        allowed = time_allowed(self.agent, self.state)
        if allowed is not None and (self.parent is None or self.parent.seconds_left() != 0):
            return timed_out(allowed)
        return Halt(reason="Its leader ran out of time.")
