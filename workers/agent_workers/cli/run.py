"""`agent-workers run`, and following a run to its end."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Annotated

import typer

from agent_core import Conflict, RunStatus
from agent_workers.cli.narration import RunText, narrate
from agent_workers.cli.options import AgentName, Tenant, connect
from agent_workers.cli.shared.fleet_check import check_fleet
from agent_workers.cli.shared.output import remark, runs_command, say
from agent_workers.cli.shared.pauses import ask, awaited
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import RunRequest
from agent_workers.ledger.rows import ACTIVE

PAUSED_EXIT = 3


def run(
    agent: AgentName,
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="- reads it from standard input.")],
    session: Annotated[str | None, typer.Option(metavar="ID", help="Go on with this session.")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="The user whom the run is for.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id, and don't wait.")] = False,
    tenant: Tenant = "",
) -> None:
    """Run an agent and stream its answer. Ctrl-C cancels the run."""
    if message == "-":
        message = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    try:
        request = RunRequest.of(message, {"session_id": session, "user_id": user, "stream": True})
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    if not message.strip():
        raise typer.BadParameter("The message is empty.")
    with connect(tenant) as backend:
        check_fleet(backend, agent)
        run_id = backend.submit(agent, request).run_id
        if detach:
            say(run_id)
            return
        try:
            remark(f"Run {run_id}", "dim")
            follow(backend, run_id)
        except KeyboardInterrupt:
            backend.cancel(run_id)
            remark("The run is cancelled.", "yellow")
            raise


def follow(backend: DirectBackend, run_id: str) -> None:
    """Returns if the run completes. Any other ending, and a pause that nobody is there to answer, ends the command."""
    answer, last = RunText(), None
    while True:
        last = narrate(backend.events(run_id, last), answer) or last
        result = backend.wait(run_id, 0)
        if result.response.status in ACTIVE:  # someone else has just resumed or retried it
            continue
        if result.failure:
            raise result.failure.exception()
        if result.response.is_cancelled:
            remark("The run was cancelled.", "yellow")
            raise typer.Exit(1)
        if result.response.status is RunStatus.completed:
            return
        waiting = [tool for tool in result.response.tools if tool.is_paused]
        if sys.stdin.isatty():
            with suppress(typer.Abort):
                for tool in waiting:
                    ask(tool)
                try:
                    backend.resume(run_id, waiting)
                except Conflict:
                    remark("Someone else answered first.", "yellow")
                continue
            remark("")
        for tool in waiting:
            remark(f"Paused: {awaited(tool)}.", "magenta")
        remark(f"To go on: {runs_command('approve', run_id, backend.tenant)}")
        raise typer.Exit(PAUSED_EXIT)
