"""`debug_mode`: the only place where messages and tool calls are logged."""

from __future__ import annotations

import logging

from agent_core.definition.fields import Definition
from agent_core.models.base import ModelRequest
from agent_core.values.executions import ToolExecution
from agent_core.values.messages import Message

log = logging.getLogger("agent_core.debug")  # the manual gives this name
log.setLevel(logging.DEBUG)


def request(agent: Definition, sent: ModelRequest) -> None:
    for each in sent.messages if agent.debug_mode else ():
        message(agent, each)


def message(agent: Definition, said: Message) -> None:
    if agent.debug_mode:
        _write(agent, f"{said.role}: {said.text!r}" + (f" {said.tool_calls!r}" if said.tool_calls else ""))


def tool_call(agent: Definition, tool: ToolExecution, result: str) -> None:
    if agent.debug_mode:
        _write(agent, f"called {tool.tool_name} with {tool.tool_args!r}: {result!r}")


def _write(agent: Definition, line: str) -> None:
    if not log.hasHandlers():
        log.addHandler(logging.StreamHandler())
    log.debug("%s %s", agent.name or "agent", line)
