"""Answering the calls that a paused run waits on."""

from __future__ import annotations

import getpass
import json
import time
from contextlib import suppress

import typer

from agent_core import ToolExecution
from agent_core.tools.parameters import with_defaults
from agent_core.values.shape import clean
from agent_workers.cli.shared.output import one_line, remark
from agent_workers.gateway.user_input import Input, inputs_of
from agent_workers.inspection.wording import deadline


def describe_pause(tool: ToolExecution) -> str:
    """The call and what it waits for. Arguments are never shortened, because someone may approve from this text."""
    if tool.requires_user_input:
        need = ", ".join(each.field.name for each in inputs_of(tool) if _has_no_value(each)) or "input"
    elif tool.question is not None:
        need = "an answer"
    else:
        need = "its result" if tool.external_execution_required else "approval"
    until = "" if tool.expires_at is None else f" until {deadline(tool.expires_at, time.time())}"
    refused = f" (the last answer was refused: {one_line(tool.answer_error)})" if tool.answer_error else ""
    return f"{_call(tool)} awaits {need}{until}{refused}"


def _has_no_value(asked: Input) -> bool:
    return asked.field.value is None and "default" not in asked.schema


def decide(tool: ToolExecution, confirmed: bool, note: str | None = None) -> None:
    tool.confirmed, tool.confirmation_note = confirmed, note
    _sign(tool)


def _sign(tool: ToolExecution) -> None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        tool.confirmed_by = getpass.getuser()


def fill(asked: Input, text: str) -> None:
    asked.field.value = asked.value_of(clean(text))  # an argument may hold bytes that aren't UTF-8


def ask(tool: ToolExecution) -> None:
    """Fills in the call from what the person at the terminal types."""
    if tool.expires_at is not None and not tool.requires_user_input:
        remark(f"Answer by {deadline(tool.expires_at, time.time())}.", "magenta")
    if tool.question is not None:
        tool.confirmed = typer.confirm(one_line(tool.question), err=True)
    elif tool.requires_user_input:
        remark(describe_pause(tool), "bold magenta")
        for each in inputs_of(tool):
            if each.field.value is None or tool.answer_error:
                _ask_for(each)
    elif tool.external_execution_required:
        tool.result = typer.prompt(f"The result of {_call(tool)}", err=True)
    else:
        tool.confirmed = typer.confirm(f"Approve {_call(tool)}?", err=True)
        tool.confirmation_note = None if tool.confirmed else _optional("Why not? (for the model; may be empty)")
    _sign(tool)


def _ask_for(asked: Input) -> None:
    """An empty answer leaves the field's value, or else the tool's default."""
    field, before = asked.field, asked.field.value
    label = one_line(f"{field.name} ({field.description})" if field.description else field.name)
    while True:
        if (text := _optional(label)) is not None:
            fill(asked, text)
            problem = asked.problem(field.value)
        else:
            field.value = before
            problem = f"{field.name} is required." if asked.is_required and before is None else None
        if problem is None:
            return
        remark(problem, "red")


def _optional(question: str) -> str | None:
    return typer.prompt(question, default="", show_default=False, err=True) or None


def _call(tool: ToolExecution) -> str:
    """The call with all that the tool will get."""
    if tool.question is not None:
        return f"“{one_line(tool.question)}”"
    arguments = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in with_defaults(tool).items())
    return one_line(f"{tool.tool_name}({', '.join(arguments)})")
