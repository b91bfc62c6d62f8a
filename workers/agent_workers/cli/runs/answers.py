"""The answers that `runs approve` and `runs reject` make of their options."""

from __future__ import annotations

import time
from collections.abc import Callable

import typer

from agent_core import Conflict, ToolExecution
from agent_core.run.pauses import has_expired
from agent_core.tools.parameters import with_defaults
from agent_workers.cli.shared.options import refusing_bad_values
from agent_workers.cli.shared.output import one_line, remark, runs_command, say
from agent_workers.cli.shared.pauses import describe_pause, fill
from agent_workers.client.direct import DirectBackend
from agent_workers.gateway.user_input import inputs_of


def chosen_calls(
    backend: DirectBackend, run_id: str, call: str | None, fits: Callable[[ToolExecution], bool]
) -> list[ToolExecution]:
    """The run's calls that `fits` accepts, narrowed to the id `call` if given. Raises if there are none."""
    if not (paused := backend.paused_calls(run_id)):
        raise Conflict(f"Run {run_id} isn't paused: its status is {backend.info(run_id).status.name}.")
    if tools := [tool for tool in paused if fits(tool) and call in (None, tool.tool_call_id)]:
        return tools
    waiting = "; ".join(f"{describe_pause(tool)} (call {tool.tool_call_id})" for tool in paused)
    raise Conflict(f"No such call awaits approval. In this run, {waiting}.")


def give_inputs(tools: list[ToolExecution], inputs: list[str]) -> None:
    for each in inputs:
        name, equals, text = each.partition("=")
        fields = [asked for tool in tools for asked in inputs_of(tool) if asked.field.name == name]
        if not equals or not fields:
            raise typer.BadParameter(f"{each!r} isn't NAME=VALUE for a field that waits.", param_hint="--input")
        for field in fields:
            fill(field, text)
    for tool in () if inputs else tools:
        # A call that a worker of 0.1.0 has paused doesn't say which of its fields are required.
        for asked in (each for each in inputs_of(tool) if each.is_required or not tool.parameters):
            if asked.field.value is None:
                raise typer.BadParameter(f"{describe_pause(tool)}. Pass --input {asked.field.name}=VALUE.")


def give_result(tools: list[ToolExecution], result: str | None) -> None:
    if result is None and tools:
        raise typer.BadParameter(f"{describe_pause(tools[0])}. Pass --result TEXT.")
    if result is not None:
        if len(tools) != 1:
            raise typer.BadParameter(f"It is for one call, and {len(tools)} await a result.", param_hint="--result")
        tools[0].result = result


def send_answers(backend: DirectBackend, run_id: str, tools: list[ToolExecution], verb: str) -> None:
    with refusing_bad_values():
        backend.resume(run_id, tools)
    for tool in tools:
        typed = {field.name: field.value for field in tool.user_input_schema or () if field.value is not None}
        tool.tool_args = with_defaults(tool) | typed
        shown = one_line(tool if tool.question is None else f"“{tool.question}”")
        is_late = has_expired(tool, time.time())
        say(f"Too late: {shown} had expired, and is declined." if is_late else f"{verb} {shown}.")
    remark(f"To follow the run: {runs_command('watch', run_id, backend.tenant)}", "dim")
