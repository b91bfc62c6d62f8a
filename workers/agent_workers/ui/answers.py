"""The form with which a person answers a pause: its fields, and what a filled one means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from agent_core import ToolExecution
from agent_core.values.executions import UserInputField
from agent_core.values.state import RunState
from agent_workers.gateway import typed
from agent_workers.ui import formats


@dataclass
class Blank:
    """One value that a tool asks of a person."""

    name: str
    """In the form."""
    field: UserInputField

    @property
    def hint(self) -> str:
        return typed.hint(self.field)

    @property
    def shown(self) -> str:
        return "" if self.field.value is None else formats.text(self.field.value)

    def read(self, text: str) -> Any:
        if text == self.shown:
            return self.field.value
        return typed.value_of(self.field, text) if text.strip() else None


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
