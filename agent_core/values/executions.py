"""A tool call as the caller sees it. The caller edits it to answer a pause."""

from __future__ import annotations

from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic import ConfigDict, Field, field_serializer, field_validator

from agent_core.values.metrics import Metrics
from agent_core.values.shape import Shape

COMMON_TYPES = {kind.__name__: kind for kind in (str, int, float, bool, list, dict, date, datetime, time, Decimal)}


class UserInputField(Shape):
    name: str
    field_type: Any = Field(default_factory=lambda: str)
    """The field's type. Read back from JSON, an uncommon type is only its name, since names are never evaluated."""
    description: str | None = None
    value: Any = None

    @field_validator("field_type")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return COMMON_TYPES.get(value, value) if isinstance(value, str) else value

    @field_serializer("field_type", when_used="json")
    def _to_name(self, value: Any) -> str:
        return value.__name__ if isinstance(value, type) else str(value)


class ToolExecution(Shape):
    tool_call_id: str = ""
    tool_name: str = ""
    tool_args: dict[str, Any] | None = None
    result: str | None = None
    tool_call_error: bool | None = None
    metrics: Metrics | None = None
    """`time` is the seconds of the attempt that gave the result. None if no function was called, as in a handoff."""

    requires_confirmation: bool | None = None
    confirmed: bool | None = None
    confirmation_note: str | None = None
    confirmed_by: str | None = None
    confirmed_at: int | None = None

    requires_user_input: bool | None = None
    user_input_schema: list[UserInputField] | None = None

    external_execution_required: bool | None = None

    question: str | None = None
    """Set if a tool asks this through `ToolContext.confirm`."""
    expires_at: float | None = None
    """The Unix time at which the call is declined, if it is still unanswered."""
    parameters: dict[str, Any] | None = None
    """In a run's state, the JSON Schema of a paused call. Callers don't get it: 0.1.0 refuses an answer that has it."""
    answer_error: str | None = None
    """Set if the call is paused again because the tool refused the values of an answer."""

    @property
    def is_paused(self) -> bool:
        return bool(self.requires_confirmation or self.requires_user_input or self.external_execution_required)

    def __str__(self) -> str:
        return f"{self.tool_name}({', '.join(f'{name}={value}' for name, value in (self.tool_args or {}).items())})"


class _FilledField(UserInputField):
    model_config = ConfigDict(extra="forbid")


class Answer(ToolExecution):
    """A paused call with its answer filled in. An unknown key is refused: a misspelt `confirmed` would decline it."""

    model_config = ConfigDict(extra="forbid")

    user_input_schema: list[_FilledField] | None = None  # type: ignore[assignment]
