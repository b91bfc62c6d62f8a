"""`replay`: runs an exported run again, with either its tools or its models live."""

from __future__ import annotations

import json
import os
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Literal

from agent_core.agent import Agent
from agent_core.definition.binding import bind
from agent_core.definition.fields import is_workflow
from agent_core.definition.team import check_team
from agent_core.local.blocking import drive
from agent_core.support.ids import new_id
from agent_core.testing.live_model import LiveModel
from agent_core.testing.live_tools import LiveTools
from agent_core.testing.replay_run import Playback, ReplayError, is_hidden
from agent_core.values.limits import from_environment
from agent_core.values.outcomes import Resume
from agent_core.values.recording import RecordedRun, Recording
from agent_core.values.request import RunInput, RunSpec
from agent_core.values.response import RunResponse
from agent_core.values.snapshot import Snapshot
from agent_core.values.state import RunState

_KINDS = {"tools": LiveTools, "model": LiveModel}
_SPEC_FIELDS = ("run_id", "session_id", "user_id", "tenant", "knowledge_filters", "markdown", "retries")


def replay(
    agent: Agent, path: str | os.PathLike[str], live: Literal["tools", "model"] = "tools", *, strict: bool = False
) -> RunResponse:
    """Runs the file from `agent-workers runs export` again, and raises `ReplayError` where the run leaves it.

    With `live="tools"` today's tools get the recorded replies' calls, and no model is asked. `strict` then also raises
    for a changed result or an earlier end. With `live="model"` today's models get the recorded results,
    and no tool runs.
    """
    __tracebackhide__ = True  # pytest then shows the user's line, and not ours
    _check(agent, live, strict)
    recorded, limits = Recording.read(path).run, from_environment().overridden_by(agent.limits)
    check_team(agent, limits)
    if is_workflow(agent) != bool(recorded.workflow) and (recorded.workflow or recorded.replies):
        kinds = (
            ("a workflow", "an agent with a model") if recorded.workflow else ("an agent with a model", "a workflow")
        )
        raise ValueError(f"{os.fspath(path)} is a run of {kinds[0]}, and {agent.name!r} is {kinds[1]}.")
    if lacking := _lacking(agent, recorded):
        warnings.warn(f"{os.fspath(path)} lacks {', '.join(lacking)}, so the replay may differ.", stacklevel=2)

    playback = Playback(recorded, strict, runs={recorded.run_id: recorded})
    bound = bind(agent, new_id(), playback.sessions)
    if recorded.message is None:  # its messages are recorded as they were sent
        bound.user_message = None
    if recorded.fork:  # it goes straight on with the conversation
        bound.reasoning, bound.reasoning_model, bound.add_references = False, None, False
    run = _KINDS[live](bound, Snapshot(state=_first_state(agent, recorded), records=[]), limits, playback)
    try:
        deque(drive(run), maxlen=0)
        while answers := run.take_answers():
            deque(drive(run, Resume(answers=answers)), maxlen=0)
    except ReplayError as error:
        raise error.with_traceback(None) from None
    if run.state.error and not run.failed_as_recorded:
        raise run.state.error.exception()
    return run.response()


def _check(agent: Agent, live: str, strict: bool) -> None:
    if not isinstance(agent, Agent):
        raise TypeError(f"replay() takes the Agent first and then the path, not a {type(agent).__name__}.")
    if live not in tuple(_KINDS):
        raise ValueError(f'live must be "tools" or "model", not {live!r}.')
    if live == "model" and strict:
        raise ValueError('strict compares the results of tools, so it needs live="tools".')
    if live == "model" and is_workflow(agent):
        raise ValueError(f'Workflow {agent.name!r} has no model. Replay it with live="tools".')


def _lacking(agent: Agent, recorded: RecordedRun) -> list[str]:
    """What the run had that neither the export nor the agent has."""
    lacking = [f"context[{key!r}]" for key in recorded.context_keys if key not in (agent.context or ())]
    lacking += [f"an argument of {name}" for name in dict.fromkeys(_with_hidden_arguments(recorded))]
    if recorded.session_state is None:
        return [*lacking, "the session state, of which an earlier release kept no record"]
    hidden = (key for key, value in recorded.session_state.set.items() if is_hidden(value))
    return lacking + [f"session_state[{key!r}]" for key in hidden if key not in (agent.session_state or ())]


def _with_hidden_arguments(recorded: RecordedRun) -> Iterator[str]:
    """The tool's name for each call, here or below, of which the export has hidden an argument."""
    for call in recorded.calls:
        if is_hidden([call.arguments, call.answer and call.answer.arguments]):
            yield call.name
        for run in call.runs:
            yield from _with_hidden_arguments(run)


def _first_state(agent: Agent, recorded: RecordedRun) -> RunState:
    # Members get the run's context, and not their leader's own.
    context = {key: value for key, value in (agent.context or {}).items() if key in recorded.context_keys}
    spec = RunSpec(**{name: getattr(recorded, name) for name in _SPEC_FIELDS}, context=context or None)
    if is_workflow(agent):
        return RunState.begin(spec, RunInput(data=json.dumps(recorded.message)))
    messages = [message.as_message() for message in recorded.messages]
    return RunState.begin(spec, RunInput(message=recorded.message, messages=messages or None, **dict(recorded.media)))
