"""A run held in memory. The blocking driver and the asyncio driver both work on one."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from agent_core.definition.binding import bind, bind_member
from agent_core.definition.fields import Definition
from agent_core.errors import RunFailed
from agent_core.local.host import LocalHost
from agent_core.observability import telemetry
from agent_core.perform.effect import perform
from agent_core.perform.scope import Scope
from agent_core.run import fans
from agent_core.run.budget import time_allowed, timed_out
from agent_core.run.children import report
from agent_core.run.draft import Draft
from agent_core.run.guards import accepts
from agent_core.run.machine import advance
from agent_core.run.transcript import Transcript
from agent_core.support.ids import derived_id
from agent_core.values.effects import Await, CallTool, Delegate, Effect
from agent_core.values.events import RESET_OF, RunEvent, RunResponseEvent
from agent_core.values.failure import Failure
from agent_core.values.limits import Limits
from agent_core.values.outcomes import Delegated, Failed, Halt, Outcome, Persisted, Resume, ToolReturned, Woke
from agent_core.values.request import RunInput, RunSpec
from agent_core.values.response import RunResponse, RunStatus, typed
from agent_core.values.snapshot import Snapshot
from agent_core.values.state import RunState
from agent_core.values.usage import Bill
from agent_core.values.waits import child_name

ABANDONED = Halt(reason="The caller stopped waiting for the run.")


class LocalRun:
    def __init__(self, agent: Definition, start: Snapshot, limits: Limits, *, parent: LocalRun | None = None) -> None:
        self.agent, self.state, self.parent = agent, start.state, parent
        self.limits = limits.overridden_by(agent.limits)
        self.transcript = Transcript(start.records)
        memos = {call_id: dict(of_call) for call_id, of_call in start.memos.items()}
        self.host: LocalHost = LocalHost(memos, self.limits, parent.host if parent else None)
        self._dues: dict[int, float] = {}
        self._saved_children = dict(start.children)
        """The children that are paused or resting, by run id."""
        self._stored: Persisted | None = None
        self._open_children: dict[int, LocalRun] = {}
        """The children that have yet to report, by effect."""
        self._reported = self._spending()
        self._seconds_used, self._counted_until = start.seconds_used, time.monotonic()
        self._resolved: dict[str, Any] = {}
        self._drafts = {kind: Draft(kind) for kind in RESET_OF}
        self._drafts[RunEvent.reasoning_content].set_committed(self.transcript.models_reasoning)
        if isinstance(self.transcript.content, str):
            self._drafts[RunEvent.run_response_content].set_committed(self.transcript.content)

    def feed(self, outcome: Outcome) -> list[RunResponseEvent]:
        """Advances the machine, and returns the events for the caller. The work to do is then in the state."""
        if isinstance(outcome, Delegated) and accepts(self.state, outcome):
            self._open_children.pop(outcome.effect, None)
        self._stored = outcome if isinstance(outcome, Persisted) else self._stored
        self._seconds_used, self._counted_until = self._used(), time.monotonic()
        decision = advance(self.agent, self.state, outcome, self.limits, now=time.time())
        self.host.apply(decision)
        self.transcript.extend(decision.records)
        telemetry.count(decision)
        events = decision.events
        for draft in self._drafts.values():
            events = [event for committed in events for event in draft.reconcile(committed)]
        return events

    def relay(self, event: RunResponseEvent) -> RunResponseEvent:
        """Passes on an event from an effect that is still under way."""
        if event.event in self._drafts and event.parent_run_id is None:
            self._drafts[event.event].show(event.content)
        return event

    def scope(self, emit: Callable[[RunResponseEvent], None], loop: asyncio.AbstractEventLoop | None = None) -> Scope:
        return Scope(
            agent=self.agent,
            state=self.state,
            transcript=lambda: self.transcript,
            emit=emit,
            host=self.host,
            limits=self.limits,
            loop=loop,
            resolved=self._resolved,
            snapshot=None if self.parent else self.snapshot,
        )

    def perform(self, effect: Effect, scope: Scope) -> Outcome:
        """Performs an effect for the blocking driver. A replay takes some outcomes from its recording instead."""
        return perform(effect, scope)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            state=self.state.model_copy(deep=True),
            records=self.transcript.records,
            seconds_used=self._used(),
            children=self._saved_children,
            memos=self.host.stored,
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

    @property
    def live_waits(self) -> list[Await]:
        is_live = self.state.status in (RunStatus.running, RunStatus.paused)
        return list((self.state.waits or {}).values()) if is_live else []

    def due(self, effect: Await) -> float:
        """The Unix time from which there is something to do for this wait."""
        if effect.id not in self._dues:
            self._dues[effect.id] = _due(self.state, self._saved_children, effect)
        return self._dues[effect.id]

    @property
    def children_before_pause(self) -> list[Await]:
        """In a pause, the tool's children that can go on now. They must stop first, since nothing runs after it."""
        now, waits = time.time(), self.live_waits if self.state.status is RunStatus.paused else []
        return [effect for effect in waits if effect.index is not None and self.due(effect) <= now]

    @property
    def has_work(self) -> bool:
        """Whether its driver must go on. A top-level run waits out its timers. A child leaves them to its parent."""
        state = self.state
        if state.pending or not state.resting:
            return bool(state.pending)
        return self.parent is None or any(self.due(effect) <= time.time() for effect in self.live_waits)

    def wake(self, effect: Await) -> Outcome:
        """The outcome of a wait that is due, and isn't for a tool's child."""
        is_timer = fans.wait_of(self.state, effect) is not None
        return Woke(effect=effect.id) if is_timer else Delegated(effect=effect.id, status=RunStatus.pending)

    def entry_to_find_agent(self, effect: Await) -> CallTool | None:
        """An entry into the tool to perform before `open_child`, if the run was continued from a snapshot.

        Only the tool's function knows its children's agent. It passes its stored steps, and unwinds at the same wait.
        """
        return CallTool(id=effect.id, call_id=effect.call_id or "") if self.missing_agent(effect) else None

    def missing_agent(self, effect: Await, entry: Outcome | None = None) -> Failed | None:
        """The failure, if even that entry hasn't given the agent."""
        wait = fans.wait_of(self.state, effect)
        if wait is None or (effect.call_id, wait.name) in self.host.agents:
            return None
        cause = f" It gave: {entry.result}" if isinstance(entry, ToolReturned) else ""
        error = RunFailed(f"The tool didn't come to its wait {wait.name!r} again, so its children can't go on.{cause}")
        return Failed(effect=effect.id, failure=Failure.of(error))

    def open_child(self, effect: Delegate | Await) -> tuple[LocalRun, Resume | None]:
        """Returns the effect's child run and, if that run is paused, the outcome that resumes it."""
        if isinstance(effect, Delegate):
            agent, spec, given = bind_member(self.agent, effect.member), effect.spec, effect.input
        else:
            agent, spec, given = self._tools_child(effect)
        start = self._saved_children.pop(spec.run_id, None) or Snapshot(state=RunState.begin(spec, given), records=[])
        start.state.spec.parallel = self.state.spec.parallel
        start.state.spec.user_id = start.state.spec.user_id or agent.user_id
        child = self.new_child(agent, start, effect)
        self._open_children[effect.id] = child
        return child, Resume(answers=effect.answers or []) if start.state.status is RunStatus.paused else None

    def new_child(self, agent: Definition, start: Snapshot, effect: Delegate | Await) -> LocalRun:
        return LocalRun(agent, start, self.limits, parent=self)

    def close_child(self, child: LocalRun, effect: Delegate | Await) -> Delegated:
        """Returns the outcome of a child that has come to a stop. One that is paused or resting is saved for later."""
        if child.state.status in (RunStatus.paused, RunStatus.running):
            self._saved_children[child.state.spec.run_id] = child.snapshot()
        return report(child.state, child._stored, effect.id)

    def _tools_child(self, effect: Await) -> tuple[Definition, RunSpec, RunInput]:
        wait, spec = fans.wait_of(self.state, effect), fans.spec_of(self.agent, self.state, effect)
        assert wait and effect.call_id and effect.index is not None and self.agent.storage
        agent = self.host.agents[effect.call_id, wait.name]
        given = RunInput.from_dict(self.host.memos(effect.call_id)[child_name(wait.name, effect.index)].value)
        return bind(agent, derived_id(wait.about), self.agent.storage, tenant=spec.tenant), spec, given

    def _used(self) -> float:
        return self._seconds_used + (time.monotonic() - self._counted_until if self.state.is_working else 0)

    def seconds_left(self) -> float | None:
        """The time until this run or a run above it times out. None if there is none, or the clock is stopped."""
        if not self.state.is_working:
            return None
        allowed = time_allowed(self.agent, self.state)
        own = None if allowed is None else max(0.0, allowed - self._used())
        above = self.parent.seconds_left() if self.parent and self.state.spec.is_member else None
        return min((seconds for seconds in (own, above) if seconds is not None), default=None)

    def timeout(self) -> Halt:
        """The outcome for a run that is out of time: a failure, or a cancellation if its leader's time ran out."""
        allowed = time_allowed(self.agent, self.state)
        if allowed is not None and not (self.parent and self.state.spec.is_member and self.parent.seconds_left() == 0):
            return timed_out(allowed)
        return Halt(reason="Its leader ran out of time.")


def _due(state: RunState, saved: dict[str, Snapshot], effect: Await) -> float:
    wait = fans.wait_of(state, effect)
    if wait and wait.until is not None:
        return wait.until
    child = saved.get(fans.run_id_of(state, effect)) if saved else None
    if child is None or not child.state.resting:
        return 0
    return min(_due(child.state, child.children, each) for each in (child.state.waits or {}).values())
