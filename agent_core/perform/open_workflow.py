"""What Prepare makes of a workflow's message: the one call of its function."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from agent_core.perform.read_calls import apply_options
from agent_core.perform.scope import Scope
from agent_core.perform.toolbox import Toolbox
from agent_core.tools.function import Function
from agent_core.tools.signature import BadArguments
from agent_core.values.executions import ToolExecution
from agent_core.values.messages import Message
from agent_core.values.request import RunInput
from agent_core.values.response import as_text
from agent_core.values.shape import as_json
from agent_core.values.state import Call


def open_workflow(scope: Scope, function: Function, given: RunInput) -> tuple[list[Message], Call]:
    """Returns the message for the transcript, and the call. Raises if the message doesn't fit its annotation."""
    if isinstance(given.message, Message):  # it was taken for an agent's message, and has lost its other keys
        raise ValueError("The run was submitted before any worker had this workflow, with a `role`. Submit it again.")
    message = as_json("A workflow's message", given.message) if given.data is None else json.loads(given.data)
    tool = ToolExecution(tool_call_id=scope.state.spec.run_id, tool_name=function.name)
    tool.tool_args = _arguments(function, message)
    apply_options(call := Call(tool=tool, is_workflow=True), function, Toolbox(scope.agent), scope)
    return [Message(role="user", content=as_text(message))], call


def _arguments(function: Function, message: Any) -> dict[str, Any]:
    signature = function.signature
    name = next(iter(signature.types), None)
    if name is None or (message is None and name in signature.defaults):
        return {}
    candidates = [message]
    with suppress(TypeError, ValueError, RecursionError):  # a team's leader and the command line can give only text
        candidates.append(as_json("The message", json.loads(message)))
    problem = None
    for candidate in candidates:
        try:
            signature.validate({name: candidate})
        except BadArguments as error:
            problem = str(error).removeprefix("Bad arguments: ")
        else:
            return {name: candidate}
    raise ValueError(f"The message doesn't fit workflow {function.name!r}: {problem}")
