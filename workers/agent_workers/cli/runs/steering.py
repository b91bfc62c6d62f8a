"""The `runs` commands that act on one run."""

from __future__ import annotations

from typing import Annotated

import typer

from agent_workers.cli.runs.answers import chosen_calls, give_inputs, give_result, send_answers
from agent_workers.cli.shared.connection import check_fleet, connect
from agent_workers.cli.shared.options import RunId, Tenant, refusing_bad_values
from agent_workers.cli.shared.output import remark, runs_command, say
from agent_workers.cli.shared.pauses import decide
from agent_workers.client.request import RunRequest
from agent_workers.ledger.rows import UNFINISHED

Call = Annotated[str | None, typer.Option(metavar="ID", help="Answer only this tool call. Default: all that wait.")]
Note = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Stored with the call. The model reads it if you reject.")
]


def cancel(run_id: RunId, tenant: Tenant = "") -> None:
    """End a run, its members and its children."""
    with connect(tenant) as backend:
        if (status := backend.info(run_id).status) not in UNFINISHED:
            say(f"Run {run_id} had already ended: {status.name}.")
            return
        backend.cancel(run_id)
    say(f"Cancelled run {run_id}.")


def approve(
    run_id: RunId,
    call: Call = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME=VALUE", help="A value that a tool asks for. Repeatable."),
    ] = None,
    result: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The result of a tool run outside the agent.")
    ] = None,
    note: Note = None,
    tenant: Tenant = "",
) -> None:
    """Let a paused run go on."""
    with connect(tenant) as backend:
        tools = chosen_calls(backend, run_id, call, lambda tool: tool.is_paused)
        give_inputs([tool for tool in tools if tool.requires_user_input], inputs or [])
        give_result([tool for tool in tools if tool.external_execution_required], result)
        for tool in tools:
            decide(tool, True, note)
        send_answers(backend, run_id, tools, "Approved")


def reject(run_id: RunId, call: Call = None, note: Note = None, tenant: Tenant = "") -> None:
    """Decline the calls that await approval. The run goes on without them."""
    with connect(tenant) as backend:
        tools = chosen_calls(backend, run_id, call, lambda tool: bool(tool.requires_confirmation))
        for tool in tools:
            decide(tool, False, note)
        send_answers(backend, run_id, tools, "Rejected")


def send(run_id: RunId, message: Annotated[str, typer.Argument(metavar="MESSAGE")], tenant: Tenant = "") -> None:
    """Put a message into an unfinished run. A paused run declines its open calls, and goes on."""
    if not message.strip():
        raise typer.BadParameter("The message is empty.")
    with connect(tenant) as backend, refusing_bad_values():
        backend.send(run_id, RunRequest.of(message, {}))
    say(f"The model reads it in its next request. To follow the run: {runs_command('watch', run_id, tenant)}")


def retry(run_id: RunId, tenant: Tenant = "") -> None:
    """Continue a failed run from its last committed step."""
    with connect(tenant) as backend:
        backend.retry(run_id)
    say(f"The run goes on. To follow it: {runs_command('watch', run_id, tenant)}")


def fork(
    run_id: RunId,
    at: Annotated[int, typer.Option(metavar="N", help="Start just before the request that `runs show` marks #N.")],
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Go on with this agent instead.")] = None,
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="Add this to the conversation there.")] = None,
    tenant: Tenant = "",
) -> None:
    """Start a new run from one of a run's model requests, and print its id. Later tools really run."""
    with connect(tenant) as backend, refusing_bad_values():
        if not (original := backend.info(run_id)).parent_run_id:  # a member's agent may be none of the fleet's
            check_fleet(backend, original.agent if agent is None else agent)
        forked = backend.fork(run_id, at, agent, RunRequest.of(message, {}))
    say(forked.run_id)
    remark(f"To follow it: {runs_command('watch', forked.run_id, tenant)}", "dim")
