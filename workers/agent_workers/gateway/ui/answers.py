"""The form with which a person answers a pause: its fields, and what a filled one means."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from agent_core import ToolExecution
from agent_core.executions import UserInputField
from agent_core.run.state import RunState
from agent_workers.gateway.ui import formats

_HINTS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    Decimal: "a number",
    bool: "yes or no",
    list: "a list in JSON",
    dict: "an object in JSON",
    date: "a date, such as 2030-01-31",
    time: "a time, such as 14:30",
    datetime: "a date and time, such as 2030-01-31 14:30",
}


@dataclass
class Blank:
    """One value that a tool asks of a person."""

    name: str
    """In the form."""
    field: UserInputField

    @property
    def hint(self) -> str:
        return _HINTS.get(self.field.field_type) or f"{self.field.field_type}, as text or JSON"

    @property
    def shown(self) -> str:
        return "" if self.field.value is None else formats.text(self.field.value)

    def read(self, text: str) -> Any:
        kind = self.field.field_type
        if text == self.shown:
            return self.field.value
        if not text.strip():
            return None
        if kind not in _HINTS:  # only the worker knows this type, and checks the value against it
            return text if str(kind).startswith("str") else _json_or_text(text)
        try:
            adapter = TypeAdapter[Any](kind)
            return adapter.validate_json(text) if kind in (list, dict) else adapter.validate_python(text)
        except ValidationError:
            raise ValueError(f"{self.field.name} must be {self.hint}.") from None


@dataclass
class Question:
    """A call that awaits a person. Its fields are named for it, so a stale form can't answer a later call."""

    tool: ToolExecution
    member: str | None
    """The member under which the call was made."""

    @property
    def name(self) -> str:
        return formats.handle(self.tool.tool_call_id)

    @property
    def blanks(self) -> list[Blank]:
        return [Blank(f"{self.name}.{index}", field) for index, field in enumerate(self.tool.user_input_schema or ())]

    def answer(self, form: dict[str, str], by: str) -> ToolExecution:
        tool = self.tool.model_copy(deep=True)
        if tool.external_execution_required:
            tool.result, tool.tool_call_error = form.get(f"{self.name}.result"), f"{self.name}.failed" in form
        elif tool.requires_user_input:
            for blank, field in zip(self.blanks, tool.user_input_schema or (), strict=True):
                field.value = blank.read(form.get(blank.name, blank.shown))
        elif (decision := form.get(f"{self.name}.decision")) in ("approve", "reject"):
            tool.confirmed, tool.confirmed_by = decision == "approve", by
            tool.confirmation_note = form.get(f"{self.name}.note", "").strip() or None
        else:
            raise ValueError(f"Choose whether to approve or reject {tool.tool_name}.")
        return tool


def questions(state: RunState) -> list[Question]:
    members = {tool.tool_call_id: call.member for call in state.calls if call.child for tool in call.child.waiting}
    return [Question(tool, members.get(tool.tool_call_id)) for tool in state.waiting]


def _json_or_text(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
