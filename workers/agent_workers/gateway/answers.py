"""What a key's role or a token allows in an answer to a pause, and whose answer it is recorded as."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_core import ToolExecution
from agent_workers.client.direct import DirectBackend
from agent_workers.gateway.roles import Caller
from agent_workers.ledger import keys, reads

_APPROVERS_OPTIONS = ("stream", "stream_intermediate_steps")
"""They change only how the run is shown, and `continue_run` always sends them."""


def resume_as(
    caller: Caller, backend: DirectBackend, run_id: str, tools: Sequence[ToolExecution], **options: Any
) -> None:
    for name in options:
        if name not in _APPROVERS_OPTIONS:
            caller.require("admin", f"Changing a run's {name}")
    if not caller.may("admin"):
        tools = _with_arguments_as_asked(caller, backend, run_id, tools)
    taken = set() if caller.key and not caller.grant else keys.names(backend.ledger, caller.tenant)
    signed = [tool.model_copy(update={"confirmed_by": _signature(caller, tool.confirmed_by, taken)}) for tool in tools]
    for tool in signed if caller.key or caller.grant else ():
        tool.confirmed_at = None  # the ledger's time is recorded instead of the caller's
    backend.resume(run_id, signed, **options)


def _signature(caller: Caller, added: str | None, taken: set[str]) -> str | None:
    """The key's name or the token's user, and in parentheses what the caller added.

    A key in `API_KEYS` has no name, so its caller's text stands alone. Nothing may pass for a name that is `taken`.
    """
    name = caller.grant.user_id if caller.grant else caller.key and caller.key.name
    text = f"{name} ({added})" if name and added and added != name else name or added
    if text and text.partition("(")[0].strip() in taken:
        return f"{'a token' if caller.grant else keys.FROM_SETTINGS} ({text})"
    return text


def _with_arguments_as_asked(
    caller: Caller, backend: DirectBackend, run_id: str, tools: Sequence[ToolExecution]
) -> list[ToolExecution]:
    """Refuses edited arguments, with which an approver could make any call of the tool.

    The unedited ones are left out, so that none reaches a call for which the run pauses after this check.
    """
    waiting = reads.state(backend.ledger, backend.run(run_id)).waiting
    if caller.grant:
        tools = _with_fields_as_filled(caller, waiting, tools)
    asked = {tool.tool_call_id: tool.tool_args or {} for tool in waiting if tool.requires_confirmation}
    for tool in tools:
        if tool.tool_call_id in asked and tool.tool_args not in (None, asked[tool.tool_call_id]):
            caller.require("admin", "Editing a call's arguments")
    return [tool.model_copy(update={"tool_args": None}) for tool in tools]


def _with_fields_as_filled(
    caller: Caller, waiting: Sequence[ToolExecution], tools: Sequence[ToolExecution]
) -> list[ToolExecution]:
    """A form has every parameter of its tool, but a token's user may fill in only those that the model left open."""
    filled = {
        tool.tool_call_id: {
            each.name: each.value for each in tool.user_input_schema or () if each.name in (tool.tool_args or {})
        }
        for tool in waiting
    }
    for tool in tools:
        for field in tool.user_input_schema or ():
            if filled.get(tool.tool_call_id, {}).get(field.name) not in (None, field.value):
                caller.require("admin", f"Changing the argument {field.name!r}")
    return [
        each if each.tool_call_id in filled else each.model_copy(update={"user_input_schema": None}) for each in tools
    ]
