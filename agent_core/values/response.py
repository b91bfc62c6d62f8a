"""The result of a run."""

from __future__ import annotations

import json
from enum import StrEnum
from operator import not_
from typing import Any, TypeVar

from pydantic import BaseModel, Field
from pydantic_core import to_json

from agent_core.values.events import RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.messages import Message
from agent_core.values.reasoning import ReasoningStep
from agent_core.values.shape import Shape

CUT_SHORT = "The model reached its token limit, so the answer is cut short."
"""What a person is told of an answer whose `finish_reason` is "length"."""

_UNLESS_EMPTY: Any = Field([], exclude_if=not_)
"""A list that JSON leaves out while it is empty, as most runs' lists of files are."""


class RunStatus(StrEnum):
    pending = "PENDING"
    running = "RUNNING"
    paused = "PAUSED"
    completed = "COMPLETED"
    cancelled = "CANCELLED"
    error = "ERROR"


class References(Shape):
    query: str
    references: list[Any]
    time: float


class ExtraData(Shape):
    reasoning_steps: list[ReasoningStep] | None = None
    references: list[References] | None = None


class RunResponse(Shape):
    content: Any = None
    content_type: str = "str"
    status: RunStatus = RunStatus.running
    finish_reason: str | None = None
    """Set once the run has completed: "length" if the token limit cut its answer short, and otherwise "stop"."""
    run_id: str = ""
    session_id: str = ""
    user_id: str | None = None
    agent_id: str | None = None
    agent_name: str | None = None
    model: str | None = None
    """The id of the model that answered last."""
    model_provider: str | None = None
    created_at: int = 0
    messages: list[Message] = []
    tools: list[ToolExecution] = []
    formatted_tool_calls: list[str] = []
    files: list[File] = _UNLESS_EMPTY
    """The files that the run's tools and its members' returned. No two have the same `filename`, in all four lists."""
    images: list[Image] = _UNLESS_EMPTY
    audio: list[Audio] = _UNLESS_EMPTY
    videos: list[Video] = _UNLESS_EMPTY
    metrics: dict[str, list[Any]] = {}
    """For each metric, such as `input_tokens`, a list with one value for each model call."""
    cost: float | None = None
    """The dollars for all of the run's model requests, its members' included. None if a price is unknown."""
    reasoning_content: str | None = None
    """The steps of `reasoning=True`, and then the model's own reasoning for each of its replies."""
    events: list[RunResponseEvent] | None = None
    extra_data: ExtraData | None = None

    @property
    def is_paused(self) -> bool:
        return self.status is RunStatus.paused

    @property
    def is_cancelled(self) -> bool:
        return self.status is RunStatus.cancelled

    @property
    def tools_requiring_confirmation(self) -> list[ToolExecution]:
        return [tool for tool in self.tools if tool.requires_confirmation]

    @property
    def tools_requiring_user_input(self) -> list[ToolExecution]:
        return [tool for tool in self.tools if tool.requires_user_input]

    @property
    def tools_awaiting_external_execution(self) -> list[ToolExecution]:
        return [tool for tool in self.tools if tool.external_execution_required]

    def get_content_as_string(self) -> str:
        return as_text(self.content)

    def __repr__(self) -> str:
        return f"RunResponse(run_id={self.run_id!r}, status={self.status.value}, content={self.content!r})"

    __str__ = __repr__


def as_text(content: object) -> str:
    """Text as it is, and structured content as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    return to_json(content).decode()


Carrier = TypeVar("Carrier", RunResponse, RunResponseEvent)


def typed(carrier: Carrier, response_model: type[BaseModel] | None) -> Carrier:
    """Turns structured content, which is stored and sent as JSON, into an instance of the caller's `response_model`."""
    if response_model is None or carrier.content_type != response_model.__name__:
        return carrier
    return carrier.model_copy(update={"content": response_model.model_validate_json(json.dumps(carrier.content))})
