"""The form with which a person answers a paused call: its fields, and how a posted form becomes an answer."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from agent_core import ToolExecution
from agent_core.models.portable_schema import choices_of, types_of
from agent_core.run.answers import wrong_values
from agent_core.support.ids import short_hash
from agent_core.tools.answer_checks import converted
from agent_core.tools.parameters import with_defaults
from agent_core.values.state import Child, RunState
from agent_workers.gateway.user_input import Input, inputs_of
from agent_workers.ui import formats

_TIME = r"\d\d:\d\d(:\d\d)?"
_PICKERS = {"date": r"\d{4}-\d\d-\d\d", "time": _TIME, "date-time": rf"\d{{4}}-\d\d-\d\dT{_TIME}"}
"""The values that a browser's pickers can hold. They would silently drop any other, such as one with a time zone."""


@dataclass
class InputBox:
    """The form field for one value that a tool asks of a person."""

    name: str
    """The name of the form field."""
    asked: Input

    @cached_property
    def value(self) -> Any:
        """What the box starts with."""
        return self.asked.default if self.asked.field.value is None else to_jsonable_python(self.asked.field.value)

    @property
    def shown(self) -> str:
        return "" if self.value is None else formats.text(self.value)

    @property
    def is_ticked(self) -> bool:
        return converted(self.value, {"type": "boolean"}) is True

    @cached_property
    def choices(self) -> list[Any]:
        """All the values that it takes, if they can be listed."""
        listed = [[True, False] if types_of(each) == ["boolean"] else choices_of(each) for each in self.asked.options]
        return [] if None in listed else [value for each in listed for value in each or () if value is not None]

    @property
    def control(self) -> str:
        """A checkbox can't be left empty, so it is only for a field that must be yes or no."""
        if self.choices:
            is_yes_or_no = list(map(repr, self.choices)) == ["True", "False"]
            return "checkbox" if is_yes_or_no and (self.asked.is_required or self.value is not None) else "select"
        match self.asked.options:
            case [{"format": str(format)}] if format in _PICKERS and re.fullmatch(f"|{_PICKERS[format]}", self.shown):
                return "datetime-local" if format == "date-time" else format
            case [{"type": "integer" | "number"}]:
                return "text"  # a browser's own box for numbers would post nothing for "two"
        return "textarea"

    def read(self, text: str | None) -> Any:
        """The value that the posted text stands for. Unchanged text keeps the exact value that the model gave.

        This mustn't depend on `control`: if the call has paused again, the page may have drawn another.
        """
        if text is None or text == self.shown:
            return self.asked.field.value
        return self.asked.value_of(text) if text.strip() else None


@dataclass
class PausedCall:
    """A tool call that waits for a person.

    The names of its form fields derive from the call's id, so a stale form can't answer a later call.
    """

    tool: ToolExecution
    member: str | None = None
    """The name of the member or child directly below this run from which the call came."""
    child: Child | None = None

    @property
    def name(self) -> str:
        return short_hash(self.tool.tool_call_id)

    @property
    def arguments(self) -> dict[str, Any]:
        return with_defaults(self.tool)

    @property
    def left_out(self) -> list[str]:
        """The parameters that the tool fills in by itself, with values that aren't known beforehand."""
        return [name for name in (self.tool.parameters or {}).get("properties", ()) if name not in self.arguments]

    @property
    def boxes(self) -> list[InputBox]:
        return [InputBox(f"{self.name}.{index}", asked) for index, asked in enumerate(inputs_of(self.tool))]

    def answer(self, form: dict[str, str], by: str | None) -> tuple[ToolExecution, list[str]]:
        """A copy of the call with the answer from the posted form filled in, and all that is wrong with it."""
        tool, wrong = self.tool.model_copy(update={"confirmed_by": by}, deep=True), list[str]()
        if f"{self.name}.decision" in form and not tool.requires_confirmation:  # a deploy has changed its tool
            wrong = [f"{tool.tool_name} no longer asks for approval. Reload the page to see what it asks for."]
        elif tool.external_execution_required:
            tool.result, tool.tool_call_error = form.get(f"{self.name}.result", ""), f"{self.name}.failed" in form
            wrong = [] if tool.result.strip() else [f"{tool.tool_name}: its result is required."]
        elif tool.requires_user_input:
            for box, field in zip(self.boxes, tool.user_input_schema or (), strict=True):
                field.value = box.read(form.get(box.name))
            wrong = wrong_values(self.tool, tool)
        elif (decision := form.get(f"{self.name}.decision")) in ("approve", "reject"):
            tool.confirmed = decision == "approve"
            tool.confirmation_note = form.get(f"{self.name}.note", "").strip() or None
        else:
            asked = tool.tool_name if tool.question is None else f"“{tool.question}”"
            wrong = [f"Choose whether to approve or reject {asked}."]
        return tool, wrong


def paused_calls(state: RunState) -> list[PausedCall]:
    below = [(call.member, call.child) for call in state.calls if call.child]
    for wait in (call.wait for call in state.calls if call.wait):
        below += [(wait.about, child) for child in wait.fan.reported.values()] if wait.fan else []
    below += [(None, state.reasoning.child)] if state.reasoning and state.reasoning.child else []
    sources = {tool.tool_call_id: (name, child) for name, child in below for tool in child.waiting}
    return [PausedCall(tool, *sources.get(tool.tool_call_id, ())) for tool in state.waiting]
