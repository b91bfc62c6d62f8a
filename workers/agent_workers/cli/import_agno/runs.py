"""Reads one of the runs in a session of Agno's."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from agent_core.storage.imports import Left
from agent_core.storage.session import AgentSession
from agent_core.values.executions import ToolExecution
from agent_core.values.messages import Message
from agent_core.values.metrics import OTHER_NAMES
from agent_core.values.reasoning import ReasoningStep
from agent_core.values.response import ExtraData, References, RunResponse, RunStatus, as_text
from agent_core.values.shape import Shape
from agent_workers.cli.import_agno.media import WithMedia
from agent_workers.cli.import_agno.messages import AgnoMessage, read_messages
from agent_workers.cli.import_agno.reading import Report

_STATUSES = {
    RunStatus.error: RunStatus.error,
    RunStatus.cancelled: RunStatus.cancelled,
    RunStatus.paused: RunStatus.cancelled,  # so it stays out of the history, as it does in Agno
}
"""Any other run has completed: Agno leaves a finished run's status at RUNNING."""
_NOT_KEPT = {
    "member_responses": "the members' own runs",
    "events": "the events",
    "citations": "the citations",
    "response_audio": "the spoken answer",
}


class _Tool(Shape):
    tool_name: str | None = None
    tool_args: dict[str, Any] | None = None
    result: Any = None
    tool_call_error: bool | None = None
    confirmed: bool | None = None
    confirmation_note: str | None = None


class _Search(Shape):
    query: str
    references: list[Any] | None = None
    time: float | None = None


class _Run(WithMedia):
    content: Any = None
    content_type: str = "str"
    status: RunStatus | None = None
    agent_id: str | None = Field(None, validation_alias=AliasChoices("agent_id", "team_id"))
    agent_name: str | None = Field(None, validation_alias=AliasChoices("agent_name", "team_name"))
    team_session_id: str | None = None
    model: str | None = None
    model_provider: str | None = None
    created_at: int = 0
    messages: list[AgnoMessage] = []
    add_messages: list[AgnoMessage] = Field([], validation_alias=AliasPath("extra_data", "add_messages"))
    tools: list[_Tool] = []
    reasoning_content: str | None = Field(None, validation_alias=AliasChoices("reasoning_content", "thinking"))
    reasoning_steps: list[ReasoningStep] = Field([], validation_alias=AliasPath("extra_data", "reasoning_steps"))
    searches: list[_Search] = Field([], validation_alias=AliasPath("extra_data", "references"))


def read_run(run_id: str, stored: Any, session: AgentSession, call_ids: set[str], leave: Report) -> RunResponse:
    """`call_ids` has the ids of the session's earlier tool calls, and gets this run's."""
    run = _Run.model_validate(stored)
    if run.team_session_id == session.session_id:
        raise Left("It is a team member's.")

    def leave_part(what: str, reason: str) -> None:
        leave(f"{what} of run {run_id!r}", reason)

    if run.status is RunStatus.paused:
        leave_part("the pause", "It can't be continued here, so the run is stored as cancelled.")
    for name, what in _NOT_KEPT.items():
        if stored.get(name):
            leave_part(what, "A stored run has no place for that here.")

    messages = read_messages(run_id, run.messages, run.add_messages, call_ids, leave_part)
    if run.model_provider == "Anthropic":
        _count_cached_as_input(messages)
    tools = _executions(run.tools, messages)
    status = _STATUSES.get(run.status or RunStatus.completed, RunStatus.completed)
    response = RunResponse(
        content=run.content,
        content_type=run.content_type,
        run_id=run_id,
        session_id=session.session_id,
        user_id=session.user_id,
        agent_id=run.agent_id,
        agent_name=run.agent_name,
        model=run.model,
        model_provider=run.model_provider,
        status=status,
        finish_reason="stop" if status is RunStatus.completed else None,
        # Agno's time of a run is often the time at which its process started.
        created_at=next((each.created_at for each in messages if each.keep_in_history), run.created_at),
        messages=messages,
        tools=tools,
        formatted_tool_calls=[str(tool) for tool in tools],
        metrics=_metrics(messages),
        reasoning_content=run.reasoning_content,
        extra_data=_extra_data(run),
        **run.media(leave_part),
    )
    return RunResponse.model_validate_json(response.to_json())  # a run that can't be read back would fail its session


def _executions(tools: list[_Tool], messages: list[Message]) -> list[ToolExecution]:
    """The calls that have a result, under the ids that the messages now use."""
    ids = defaultdict[str, deque[str]](deque)
    for message in messages:
        for call in message.tool_calls or ():
            ids[call["function"]["name"]].append(call["id"])
    return [
        ToolExecution(**dict(tool, result=as_text(tool.result)), tool_call_id=ids[tool.tool_name].popleft())
        for tool in tools
        if tool.tool_name and tool.result is not None and ids[tool.tool_name]
    ]


def _extra_data(run: _Run) -> ExtraData | None:
    found = [
        References(query=each.query, references=each.references or [], time=each.time or 0) for each in run.searches
    ]
    if not (found or run.reasoning_steps):
        return None
    return ExtraData(reasoning_steps=run.reasoning_steps or None, references=found or None)


def _count_cached_as_input(messages: list[Message]) -> None:
    """Agno keeps Anthropic's own count, which leaves the cached tokens out. Here they are part of the input."""
    for metrics in filter(None, (message.metrics for message in messages)):
        for name in ("input_tokens", "total_tokens"):
            metrics[name] += metrics["cached_tokens"] + metrics["cache_write_tokens"]


def _metrics(messages: list[Message]) -> dict[str, list[Any]]:
    calls = [message.metrics for message in messages if message.metrics]
    found = {name: [call[name] for call in calls] for name in next(iter(calls), ())}
    return found | {alias: found[name] for alias, name in OTHER_NAMES.items() if found}
