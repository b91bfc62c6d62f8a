"""Answering the calls that a paused run waits on."""

from __future__ import annotations

import getpass
import json
import time
from contextlib import suppress

import typer

from agent_core import ToolExecution, UserInputField
from agent_core.values.shape import clean
from agent_workers.cli.shared.output import one_line, remark
from agent_workers.gateway import user_input
from agent_workers.inspection.wording import deadline


def describe_pause(tool: ToolExecution) -> str:
    """The call and what it waits for. Arguments are never shortened, because someone may approve from this text."""
    if tool.requires_user_input:
        need = ", ".join(field.name for field in empty_fields(tool)) or "input"
    elif tool.question is not None:
        need = "an answer"
    else:
        need = "its result" if tool.external_execution_required else "approval"
    until = "" if tool.expires_at is None else f" until {deadline(tool.expires_at, time.time())}"
    return f"{_call(tool)} awaits {need}{until}"


def empty_fields(tool: ToolExecution) -> list[UserInputField]:
    return [field for field in tool.user_input_schema or () if field.value is None]


def decide(tool: ToolExecution, confirmed: bool, note: str | None = None) -> None:
    tool.confirmed, tool.confirmation_note = confirmed, note
    with suppress(KeyError, OSError):  # a container's user may have no name
        tool.confirmed_by = getpass.getuser()


def fill(field: UserInputField, text: str) -> None:
    try:
        field.value = user_input.value_of(field, clean(text))  # an argument may hold bytes that aren't UTF-8
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def ask(tool: ToolExecution) -> None:
    """Fills in the call from what the person at the terminal types."""
    if tool.expires_at is not None and not tool.requires_user_input:
        remark(f"Answer by {deadline(tool.expires_at, time.time())}.", "magenta")
    if tool.question is not None:
        decide(tool, typer.confirm(one_line(tool.question), err=True))
    elif tool.requires_user_input:
        remark(describe_pause(tool), "bold magenta")
        for field in empty_fields(tool):
            _ask_for(field)
    elif tool.external_execution_required:
        tool.result = typer.prompt(f"The result of {_call(tool)}", err=True)
    elif typer.confirm(f"Approve {_call(tool)}?", err=True):
        decide(tool, True)
    else:
        decide(tool, False, _optional("Why not? (for the model; may be empty)"))


def _ask_for(field: UserInputField) -> None:
    label = one_line(f"{field.name} ({field.description})" if field.description else field.name)
    while (text := _optional(label)) is not None:  # an empty answer leaves the tool's default
        try:
            fill(field, text)
            return
        except typer.BadParameter as error:
            remark(error.message, "red")


def _optional(question: str) -> str | None:
    return typer.prompt(question, default="", show_default=False, err=True) or None


def _call(tool: ToolExecution) -> str:
    if tool.question is not None:
        return f"“{one_line(tool.question)}”"
    given = {name: value for name, value in (tool.tool_args or {}).items() if value is not None}
    arguments = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in given.items())
    return one_line(f"{tool.tool_name}({', '.join(arguments)})")
