"""Runs and usage as callers see them. Both kinds of client return these shapes, and the gateway sends them as JSON."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from agent_core import Message, RunResponse, RunStatus
from agent_core.values.failure import Failure
from agent_core.values.shape import Shape


class RequestSummary(Shape):
    """The request's message, metadata and tags, as the caller gave them."""

    message: Any = None
    metadata: dict[str, Any] = {}
    tags: list[str] = []

    @field_validator("message")
    @classmethod
    def _read_message(cls, value: Any, info: ValidationInfo) -> Any:
        is_message = isinstance(value, dict) and "role" in value and "keep_in_history" in value
        return Message.model_validate(value, context=info.context) if is_message else value


class RunInfo(RequestSummary):
    run_id: str
    agent: str
    session_id: str
    user_id: str | None = None
    parent_run_id: str | None = None
    status: RunStatus
    created_at: int
    version: str | None = None
    """The label of the last worker that worked on the run."""
    forked_from: str | None = None
    """For a fork, the original's id, until that run is deleted."""
    forked_at: int | None = None
    """The original's model request before which the fork started."""
    forks: list[str] = []
    """The ids of this run's forks, oldest first."""


class RunResult(Shape):
    """A run's response so far. `failure` is set if its status is ERROR."""

    response: RunResponse
    failure: Failure | None = None

    @property
    def is_settled(self) -> bool:
        """Whether the run has ended or paused."""
        return self.response.status not in (RunStatus.pending, RunStatus.running)


class StepInfo(Shape):
    kind: str
    """The kind of step: "model", "tool", "member", "reasoning" or "compact".

    A tool that waits adds "step", "sleep", "signal" and "child". A "rest" is a member's wait, an "expiry" the
    time left to answer a pause, and an "ask" a further question from below a paused child.

    The runtime adds "prepare", "persist", "resume", "retry", "halt", "errand" (a notification) and "measure" (a model
    step that sent nothing, since a cut or a new message had to come first).
    """
    name: str
    status: str
    attempt: int
    worker: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    not_before: datetime | None = None
    """When a backoff ends, or a wait at the latest."""
    error: str | None = None
    child_run_id: str | None = None
    queue: str | None = None
    """Set while the step is open."""
    reason: str | None = None
    """Why a worker has parked the step, while it is still open."""
    request: int | None = None
    """For the latest attempt at a model request that `fork` can start from, the number to give as `at`."""


UsageBy = Literal["agent", "user", "model", "tag", "day"]


class UsageRow(Shape):
    """What the model requests of one agent, user, model, tag or day used."""

    key: str | None
    """A day is written as "2026-12-30". None for runs with no tag or no user, and for forgotten users."""
    runs: int
    """The top-level runs, each counted when its first request is answered."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    """In dollars. None unless the cost of all these requests is known."""
    known_cost: float | None = Field(None, exclude_if=lambda value: value is None)
    """Set only if `cost` is None: the dollars for those requests whose cost is known."""
