"""What a run tells its caller as it goes."""

from __future__ import annotations

import time
from enum import StrEnum
from typing import Any, Self

from pydantic import Field, model_validator

from agent_core.values.executions import ToolExecution
from agent_core.values.files import FileInfo
from agent_core.values.reasoning import ReasoningStep, ReasoningSteps
from agent_core.values.shape import Shape
from agent_core.values.waits import WaitInfo


class RunEvent(StrEnum):
    run_started = "RunStarted"
    run_continued = "RunContinued"
    reasoning_started = "ReasoningStarted"
    reasoning_step = "ReasoningStep"
    reasoning_completed = "ReasoningCompleted"
    reasoning_content = "ReasoningContent"
    reasoning_content_reset = "ReasoningContentReset"
    run_response_content = "RunResponseContent"
    run_content_reset = "RunContentReset"
    run_retrying = "RunRetrying"
    run_compacted = "RunCompacted"
    run_waiting = "RunWaiting"
    tool_call_started = "ToolCallStarted"
    tool_call_progress = "ToolCallProgress"
    tool_call_completed = "ToolCallCompleted"
    memory_update_started = "MemoryUpdateStarted"
    memory_update_completed = "MemoryUpdateCompleted"
    run_completed = "RunCompleted"
    run_paused = "RunPaused"
    run_error = "RunError"
    run_cancelled = "RunCancelled"


ALWAYS_STREAMED = {
    RunEvent.run_response_content,
    RunEvent.run_content_reset,
    RunEvent.tool_call_started,
    RunEvent.tool_call_completed,
    RunEvent.run_paused,
    RunEvent.run_error,
    RunEvent.run_cancelled,
}
"""The kinds that every stream has. The other kinds need `stream_intermediate_steps`.

A model's reasoning isn't among them, because a caller may join the `content` of these events to get the answer.
"""

RESET_OF = {
    RunEvent.reasoning_content: RunEvent.reasoning_content_reset,
    RunEvent.run_response_content: RunEvent.run_content_reset,
}
"""The kinds that stream a text in pieces, in a reply's order, each with the kind that takes pieces back."""

CLOSING = {RunEvent.run_completed, RunEvent.run_paused, RunEvent.run_error, RunEvent.run_cancelled}

_CONTENT: dict[RunEvent, type[Shape]] = {
    RunEvent.reasoning_step: ReasoningStep,
    RunEvent.reasoning_completed: ReasoningSteps,
}


class RunResponseEvent(Shape):
    """One class for every kind of event. Fields that a kind doesn't carry are None."""

    event: RunEvent
    id: str | None = None
    """Set on workers. Pass it to `events(after=)` to continue after this event."""
    run_id: str | None = None
    parent_run_id: str | None = None
    """Set on the events of a team member, or of a tool's child."""
    session_id: str | None = None
    agent_id: str | None = None
    agent_name: str | None = None
    created_at: int = Field(default_factory=lambda: int(time.time()))

    content: Any = None
    content_type: str | None = None
    finish_reason: str | None = None
    """On `run_completed`: "stop", or "length" if the token limit cut the answer short."""
    reasoning_content: str | None = None
    """On `reasoning_step`, the step as text. On `run_completed`, all of the run's reasoning."""
    model: str | None = None
    model_provider: str | None = None
    tool: ToolExecution | None = None
    tools: list[ToolExecution] | None = None
    files: list[FileInfo] | None = None
    """The files that the completed call returned."""
    tokens_before: int | None = None
    """The estimated size of the request before a cut."""
    tokens_after: int | None = None
    reason: str | None = None
    """Why the run was cancelled."""
    code: str | None = None
    """The kind of error that ended the run."""
    cause: str | None = None
    """The failure that is being retried."""
    http_status: int | None = None
    """The status with which a model's provider reported that failure."""
    attempt: int | None = None
    """The attempt that comes next, counted from 1."""
    delay: float | None = None
    """The minimum number of seconds before that attempt."""
    waiting_for: list[WaitInfo] | None = None
    """What the run has begun to wait for."""

    @model_validator(mode="after")
    def _type_content(self) -> Self:
        if isinstance(self.content, dict) and self.event in _CONTENT:
            self.content = _CONTENT[self.event].from_dict(self.content)
        if self.event is RunEvent.reasoning_step and self.content:
            self.reasoning_content = str(self.content)
        return self

    @property
    def is_paused(self) -> bool:
        return self.event is RunEvent.run_paused

    @property
    def is_closing(self) -> bool:
        """Whether the caller's run, not a member's, ends or pauses here."""
        return self.event in CLOSING and self.parent_run_id is None
