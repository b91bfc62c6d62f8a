"""`agent-workers run`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from agent_workers.cli.shared.connection import check_fleet, connect
from agent_workers.cli.shared.following import follow
from agent_workers.cli.shared.options import AgentName, Tenant, refusing_bad_values
from agent_workers.cli.shared.output import remark, say
from agent_workers.cli.shared.saving import OutputDir, make_folder, save_files
from agent_workers.client.request import RunRequest


def run(
    agent: AgentName,
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="- reads it from standard input.")],
    session: Annotated[str | None, typer.Option(metavar="ID", help="Go on with this session.")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="The user whom the run is for.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id, and don't wait.")] = False,
    output_dir: OutputDir = None,
    tenant: Tenant = "",
) -> None:
    """Run an agent or a workflow, and stream its answer. Ctrl-C cancels the run."""
    if message == "-":
        message = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    with refusing_bad_values():
        request = RunRequest.of(message, {"session_id": session, "user_id": user, "stream": True})
    if not message.strip():
        raise typer.BadParameter("The message is empty.")
    if output_dir and detach:
        raise typer.BadParameter(
            "--detach waits for no files. Save them later, with: runs show RUN_ID --output-dir DIR"
        )
    if output_dir:
        make_folder(output_dir)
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
        finally:  # a run that failed or paused may have files too
            if output_dir:
                save_files(backend, run_id, output_dir)
