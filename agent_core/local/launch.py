"""From an `Agent`'s method to a run, and back to what the agent then shows."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agent_core.definition.binding import bind
from agent_core.definition.checks import check_context
from agent_core.definition.fields import Definition
from agent_core.definition.team import check_team
from agent_core.errors import Conflict, UnknownRun
from agent_core.local import blocking, concurrent
from agent_core.local.remembered import LocalAgent
from agent_core.local.run import LocalRun
from agent_core.observability import monitoring
from agent_core.run.decision import streams
from agent_core.run.pauses import read_answers
from agent_core.support.ids import new_id
from agent_core.values.events import RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.limits import Limits, from_environment
from agent_core.values.outcomes import Resume
from agent_core.values.request import RunSpec, StateChanges, read_input
from agent_core.values.response import RunResponse, typed
from agent_core.values.shape import require_json
from agent_core.values.snapshot import Snapshot
from agent_core.values.state import RunState

if TYPE_CHECKING:
    from agent_core.local.printing import Printing

_INPUT = ("message", "messages", "images", "audio", "videos", "files")


@dataclass
class Launch:
    """A run that is checked and ready. Nothing has happened until it is turned."""

    agent: LocalAgent
    bound: Definition
    start: Snapshot
    spec: RunSpec
    """With this call's options. A paused run gets them only once its pause is taken."""
    limits: Limits
    resume: Resume | None = None
    unfiltered: bool = False
    """Yields every event, whatever the options ask for."""
    response: RunResponse | None = field(default=None, init=False)
    """Set once the run has ended or paused."""

    def run(self) -> Any:
        if self.spec.stream:
            return self.events()
        deque(self.events(), maxlen=0)
        return self.response

    async def arun(self) -> Any:
        if self.spec.stream:
            return self.aevents()
        async for _ in self.aevents():
            pass
        return self.response

    def events(self) -> Generator[RunResponseEvent]:
        run = self._open()
        try:
            with closing(blocking.drive(run, self.resume)) as events:
                for event in events:
                    yield from self._for_the_caller(run, event)
        finally:
            self._close(run)
        if run.state.error:
            raise run.state.error.exception()

    async def aevents(self) -> AsyncGenerator[RunResponseEvent]:
        run = await asyncio.to_thread(self._open) if self.resume else self._open()
        try:
            async with aclosing(concurrent.Drive(run, self.resume)) as events:
                async for event in events:
                    for shown in self._for_the_caller(run, event):
                        yield shown
        finally:
            self._close(run)
        if run.state.error:
            raise run.state.error.exception()

    def _open(self) -> LocalRun:
        if self.resume:
            self._take_pause()
        self.start.state.spec, self.agent.run_id = self.spec, self.spec.run_id
        return LocalRun(self.bound, self.start, self.limits)

    def _take_pause(self) -> None:
        state, storage, local = self.start.state, self.bound.storage, self.agent._local
        assert storage is not None
        with local.lock:
            edits = local.state.take_edits(self.agent, state.spec.session_id) or StateChanges()
        if storage.holds_only_json:
            self.limits.check_depth("session_state", edits.values)
            require_json("session_state", edits.values)
        if not storage.take_pause(self.start):
            raise _already_continued(state.spec.run_id)
        state.change(edits)

    def _for_the_caller(self, run: LocalRun, event: RunResponseEvent) -> list[RunResponseEvent]:
        if event.is_closing:
            response = self._close(run)
            if event.is_paused:
                event.tools = response.tools  # the same objects, so that an answer on either one counts
        if not (self.unfiltered or (self.spec.stream and streams(run.agent, run.state, event.event))):
            return []
        return [event if event.parent_run_id else typed(event, run.agent.response_model)]

    def _close(self, run: LocalRun) -> RunResponse:
        """Shows the run on its agent, once: the caller may continue it before this stream is exhausted."""
        if self.response is None:
            self.response, agent = run.response(), self.agent
            with agent._local.lock:
                agent.run_id, agent.run_response = self.response.run_id, self.response
                if run.state.input is None:  # else it ended before it had read its session
                    agent._local.state.show(agent, run.state.spec.session_id, run.state.session_state)
        return self.response


def start(agent: LocalAgent, arguments: dict[str, Any]) -> Launch:
    """`arguments` are those of `Agent.run`."""
    limits = _limits_for(agent, arguments)
    given = read_input(limits, **{name: arguments[name] for name in _INPUT})
    check_team(agent, limits)
    check_context(agent.context or (), arguments["context"], limits)
    user_id, local = arguments["user_id"] or agent.user_id, agent._local
    spec = RunSpec(
        run_id=new_id(),
        session_id=arguments["session_id"] or "",
        user_id=user_id,
        context=arguments["context"],
        trace=monitoring.current_context() if agent.monitoring else None,
        retries=arguments["retries"],
        knowledge_filters=arguments["knowledge_filters"],
        **_streaming(agent, arguments),
    )
    with local.lock:
        spec.session_id = local.session.enter(agent, arguments["session_id"], user_id)
        given.state_changes = local.state.take_edits(agent, spec.session_id)
        bound = bound_here(agent)
    return Launch(agent, bound, Snapshot(state=RunState.begin(spec, given), records=[]), spec, limits)


def resume(agent: LocalAgent, arguments: dict[str, Any]) -> Launch:
    """`arguments` are those of `Agent.continue_run`."""
    limits = _limits_for(agent, arguments)
    run_id, session_id, tools = _which_run(agent, arguments)
    bound = bound_here(agent)
    assert bound.storage is not None
    paused = bound.storage.paused(session_id, run_id)
    if paused is None:
        raise _already_continued(run_id)
    spec = _continued(paused.state.spec, arguments | _streaming(agent, arguments))
    answers = read_answers(paused.state, tools, int(time.time()), limits)
    answer = Resume(answers=answers, retries=arguments["retries"], knowledge_filters=arguments["knowledge_filters"])
    with agent._local.lock:
        agent._local.session.enter(agent, spec.session_id, spec.user_id)
    return Launch(agent, bound, paused, spec, limits, answer)


async def aresume(agent: LocalAgent, arguments: dict[str, Any]) -> Launch:
    return await asyncio.to_thread(resume, agent, arguments)


def start_printing(agent: LocalAgent, arguments: dict[str, Any]) -> Printing:
    """`arguments` are those of `Agent.print_response`."""
    from agent_core.local.printing import Printing

    launch = start(agent, arguments | {"retries": None})
    launch.bound.markdown |= arguments["markdown"]
    launch.unfiltered = True
    settings = {"markdown": launch.bound.markdown, "stream": launch.spec.stream}
    return Printing(launch.events, launch.aevents, arguments | settings, show_tool_calls=agent.show_tool_calls)


def bound_here(agent: LocalAgent) -> Definition:
    """Also fills in, once, what the agent shows as its own from then on."""
    with agent._local.lock:
        agent.agent_id = agent.agent_id or new_id()
        agent.memory = agent.memory or agent._default_memory
        bound = bind(agent, agent.agent_id, agent._local.storage)
        agent.model = bound.model
    return bound


def _limits_for(agent: LocalAgent, arguments: dict[str, Any]) -> Limits:
    """Also checks the arguments that starting and continuing a run have in common."""
    limits = from_environment().overridden_by(agent.limits)
    for name in ("run_id", "session_id", "user_id", "knowledge_filters"):
        limits.check_value(name, arguments.get(name))
    return limits


def _continued(spec: RunSpec, arguments: dict[str, Any]) -> RunSpec:
    if spec.user_id and arguments["user_id"] not in (None, spec.user_id):
        raise UnknownRun(f"User {arguments['user_id']!r} has no run {spec.run_id!r}.")
    changed = {
        "user_id": spec.user_id or arguments["user_id"],
        "stream": arguments["stream"],
        "stream_intermediate_steps": arguments["stream_intermediate_steps"],
    }
    return RunSpec.model_validate(dict(spec) | changed)


def _streaming(agent: LocalAgent, arguments: dict[str, Any]) -> dict[str, Any]:
    stream = agent.stream if arguments["stream"] is None else arguments["stream"]
    return {"stream": bool(stream), "stream_intermediate_steps": arguments["stream_intermediate_steps"]}


def _which_run(agent: LocalAgent, arguments: dict[str, Any]) -> tuple[str, str | None, Sequence[ToolExecution]]:
    response: RunResponse | None = arguments["run_response"]
    tools = arguments["updated_tools"]
    if response is None and arguments["run_id"] is not None:
        if tools is None:
            raise ValueError("To continue by run_id, pass updated_tools: the run's tools with their answers.")
        return arguments["run_id"], arguments["session_id"], tools
    if (response := response or agent.run_response) is None:
        raise UnknownRun("This agent has no run to continue. Pass run_response, or run_id and updated_tools.")
    if arguments["session_id"] not in (None, response.session_id):
        raise UnknownRun(f"Run {response.run_id} isn't in session {arguments['session_id']!r}. Pass the run that is.")
    return response.run_id, response.session_id, response.tools if tools is None else tools


def _already_continued(run_id: str) -> Conflict:
    return Conflict(
        f"Run {run_id} isn't paused here: it has ended, has been continued already, "
        "or paused on workers, where Client().get(run_id).resume() continues it."
    )
