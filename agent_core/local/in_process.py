"""Starts and continues an agent's runs in the caller's own process."""

from __future__ import annotations

import asyncio
import copy
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from typing import Any

from agent_core.definition.binding import bind
from agent_core.definition.checks import check_context
from agent_core.definition.fields import Definition, is_workflow
from agent_core.definition.team import check_team
from agent_core.errors import Conflict
from agent_core.local import blocking, concurrent
from agent_core.local.launch import Launch
from agent_core.local.remembered import LocalAgent
from agent_core.local.run import LocalRun
from agent_core.local.sessions import require_owner
from agent_core.observability import monitoring
from agent_core.run.answers import read_answers
from agent_core.support.ids import new_id
from agent_core.values.events import RunResponseEvent
from agent_core.values.exact import require_storable
from agent_core.values.executions import ToolExecution
from agent_core.values.inputs import read_input
from agent_core.values.limits import Limits, from_environment
from agent_core.values.options import ContinueOptions, RunOptions
from agent_core.values.outcomes import Resume
from agent_core.values.request import RunSpec, StateChanges
from agent_core.values.response import RunResponse
from agent_core.values.snapshot import Snapshot
from agent_core.values.state import RunState

_Filter = Callable[[RunResponseEvent], list[RunResponseEvent]]


def start(agent: LocalAgent, message: Any, stream: bool | None, options: RunOptions) -> Launch:
    limits = _checked_limits(agent, options)
    given = read_input(limits, message, options, for_workflow=is_workflow(agent))
    check_team(agent, limits)
    check_context(agent.context or (), options.get("context"), limits)
    state = _checked_state(options.get("session_state"), limits)
    spec = RunSpec.of(
        options,
        run_id=new_id(),
        session_id=options.get("session_id") or "",
        user_id=options.get("user_id") or agent.user_id,
        stream=_streams(agent, stream),
        trace=monitoring.current_context() if agent.monitoring else None,
    )
    with agent._local.lock:
        spec.session_id = agent._local.session.enter(agent, spec.session_id, spec.user_id)
        given.state_changes = agent._local.state.take_edits(agent, spec.session_id)
        bound = _bind_here(agent)
    if state:
        edits = given.state_changes or StateChanges()
        given.state_changes = StateChanges(values=edits.values | state, deleted=sorted({*edits.deleted} - {*state}))
    return _launch(agent, bound, Snapshot(state=RunState.begin(spec, given), records=[]), limits, spec.stream, options)


def resume(
    agent: LocalAgent, run_id: str, tools: Sequence[ToolExecution], stream: bool | None, options: ContinueOptions
) -> Launch:
    limits = _checked_limits(agent, {"run_id": run_id, **options})
    bound = _bind_here(agent)
    assert bound.storage is not None
    paused = bound.storage.paused(options.get("session_id"), run_id)
    if paused is None:
        raise _already_continued(run_id)
    spec = paused.state.spec
    require_owner(run_id, spec.session_id, spec.user_id, options)
    launch = _launch(agent, bound, paused, limits, _streams(agent, stream), options)
    answers = read_answers(paused.state, tools, time.time(), limits)
    launch.resume = Resume.from_dict({"answers": answers, **launch.resume_options(options)})
    launch.user_id = spec.user_id or options.get("user_id")
    with agent._local.lock:
        agent._local.session.enter(agent, spec.session_id, launch.user_id)
    return launch


@dataclass(kw_only=True)
class _LocalLaunch(Launch):
    """A run that is checked and ready. It starts when the caller waits for it or reads its first event."""

    agent: LocalAgent
    bound: Definition
    start: Snapshot
    limits: Limits
    resume: Resume | None = None
    user_id: str | None = None
    """The user of a continued run. A run that had none takes the user who continues it."""

    def wait(self) -> RunResponse:
        deque(self._drive(_hidden), maxlen=0)
        assert self.response is not None
        return self.response

    async def await_(self) -> RunResponse:
        async for _ in self._adrive(_hidden):
            pass
        assert self.response is not None
        return self.response

    def events(self) -> Generator[RunResponseEvent]:
        return self._drive(self.visible)

    def aevents(self) -> AsyncGenerator[RunResponseEvent]:
        return self._adrive(self.visible)

    def _drive(self, visible: _Filter) -> Generator[RunResponseEvent]:
        run = self._open()
        try:
            with closing(blocking.drive(run, self.resume)) as events:
                for event in events:
                    if event.is_closing:
                        self._update_agent(run)
                    yield from visible(event)
        finally:
            self._update_agent(run)
        if run.state.error:
            raise run.state.error.exception()

    async def _adrive(self, visible: _Filter) -> AsyncGenerator[RunResponseEvent]:
        run = await asyncio.to_thread(self._open) if self.resume else self._open()
        try:
            async with aclosing(concurrent.Drive(run, self.resume)) as events:
                async for event in events:
                    if event.is_closing:
                        self._update_agent(run)
                    for shown in visible(event):
                        yield shown
        finally:
            self._update_agent(run)
        if run.state.error:
            raise run.state.error.exception()

    def _open(self) -> LocalRun:
        if self.resume:
            self._take_pause()
        self.agent.run_id = self.start.state.spec.run_id
        return LocalRun(self.bound, self.start, self.limits)

    def _take_pause(self) -> None:
        """Marks the stored pause as taken, so that only one of two callers continues the run."""
        state, storage, local = self.start.state, self.bound.storage, self.agent._local
        assert storage is not None
        with local.lock:
            edits = local.state.take_edits(self.agent, state.spec.session_id) or StateChanges()
        if storage.holds_only_json:
            self.limits.check_depth("session_state", edits.values)
            require_storable("session_state", edits.values)
        if not storage.take_pause(self.start):
            raise _already_continued(state.spec.run_id)
        state.spec.user_id = self.user_id
        state.change(edits)

    def _update_agent(self, run: LocalRun) -> None:
        """Copies the run's id, response and session state to the agent.

        Only the first call does so, since by the second the caller may have continued the run.
        """
        if self.response is None:
            self.response, agent = run.response(), self.agent
            with agent._local.lock:
                agent.run_id, agent.run_response = self.response.run_id, self.response
                if run.state.input is None:  # otherwise the run ended before it had read its session
                    agent._local.state.show(agent, run.state.spec.session_id, run.state.session_state)


def _launch(
    agent: LocalAgent, bound: Definition, start: Snapshot, limits: Limits, stream: bool, options: ContinueOptions
) -> _LocalLaunch:
    asked = options.get("stream_intermediate_steps")
    return _LocalLaunch(
        agent=agent,
        bound=bound,
        start=start,
        limits=limits,
        stream=stream,
        all_events=bound.stream_intermediate_steps if asked is None else asked,
        response_model=bound.response_model,
        markdown=bound.markdown,
        show_tool_calls=bound.show_tool_calls,
    )


def _hidden(_: RunResponseEvent) -> list[RunResponseEvent]:
    return []


def _bind_here(agent: LocalAgent) -> Definition:
    """Binds the agent to this process's stores.

    If it has no id, memory or model, the defaults are set on the agent itself, so that later runs use the same ones.
    """
    with agent._local.lock:
        agent.agent_id = agent.agent_id or new_id()
        agent.memory = agent.memory or agent._default_memory
        agent._show_sessions_to_memory()
        bound = bind(agent, agent.agent_id, agent._local.storage)
        agent.model = bound.model
    return bound


def _checked_limits(agent: Definition, options: Mapping[str, Any]) -> Limits:
    """Returns the agent's limits, after checking the ids and filters among `options` against them."""
    limits = from_environment().overridden_by(agent.limits)
    for name in ("run_id", "session_id", "user_id", "knowledge_filters"):
        limits.check_value(name, options.get(name))
    return limits


def _checked_state(state: object, limits: Limits) -> dict[str, Any]:
    """A copy of a run's `session_state`, so that the run and its caller can't change each other's."""
    if state is not None and not (isinstance(state, dict) and all(isinstance(key, str) for key in state)):
        raise TypeError("A run's session_state must be a dict whose keys are text.")
    limits.check_depth("session_state", state)
    return copy.deepcopy(state or {})


def _streams(agent: Definition, stream: bool | None) -> bool:
    return bool(agent.stream if stream is None else stream)


def _already_continued(run_id: str) -> Conflict:
    return Conflict(
        f"Run {run_id} isn't paused here: it has ended, has been continued already, "
        "or paused on workers, where Client().get(run_id).resume() continues it."
    )
