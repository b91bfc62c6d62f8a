"""The form with which a person answers a pause: its fields, and how a posted form becomes answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from agent_core import ToolExecution
from agent_core.support.ids import short_hash
from agent_core.values.executions import UserInputField
from agent_core.values.state import RunState
from agent_workers.gateway.user_input import Input, inputs_of
from agent_workers.ui import formats


@dataclass
class InputBox:
    """The form field for one value that a tool asks of a person."""

    name: str
    """The name of the form field."""
    asked: Input

    @property
    def field(self) -> UserInputField:
        return self.asked.field

    @property
    def hint(self) -> str:
        return self.asked.hint

    @property
    def shown(self) -> str:
        """The text that the box starts with."""
        return "" if self.field.value is None else formats.text(self.field.value)

    def read(self, text: str) -> Any:
        """The value that the posted text stands for. Unchanged text keeps the exact value that the model gave."""
        if text == self.shown:
            return self.field.value
        return self.asked.value_of(text) if text.strip() else None


@dataclass
class PausedCall:
    """A tool call that waits for a person.

    The names of its form fields derive from the call's id, so a stale form can't answer a later call.
    """

    tool: ToolExecution
    member: str | None
    """The member or child directly below this run from which the call came."""

    @property
    def name(self) -> str:
        return short_hash(self.tool.tool_call_id)

    @property
    def boxes(self) -> list[InputBox]:
        return [InputBox(f"{self.name}.{index}", field) for index, field in enumerate(inputs_of(self.tool))]

    def answer(self, form: dict[str, str], by: str | None) -> ToolExecution:
        """A copy of the call, with the answer from the posted form filled in."""
        tool = self.tool.model_copy(update={"confirmed_by": by}, deep=True)
        if tool.external_execution_required:
            tool.result, tool.tool_call_error = form.get(f"{self.name}.result"), f"{self.name}.failed" in form
        elif tool.requires_user_input:
            for box, field in zip(self.boxes, tool.user_input_schema or (), strict=True):
                field.value = box.read(form.get(box.name, box.shown))
        elif (decision := form.get(f"{self.name}.decision")) in ("approve", "reject"):
            tool.confirmed = decision == "approve"
            tool.confirmation_note = form.get(f"{self.name}.note", "").strip() or None
        else:
            asked = tool.tool_name if tool.question is None else f"“{tool.question}”"
            raise ValueError(f"Choose whether to approve or reject {asked}.")
        return tool


def paused_calls(state: RunState) -> list[PausedCall]:
    below = [(call.member, call.child) for call in state.calls if call.child]
    for wait in (call.wait for call in state.calls if call.wait):
        below += [(wait.about, child) for child in wait.fan.reported.values()] if wait.fan else []
    members = {tool.tool_call_id: name for name, child in below for tool in child.waiting}
    return [PausedCall(tool, members.get(tool.tool_call_id)) for tool in state.waiting]
