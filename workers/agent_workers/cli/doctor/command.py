"""`agent-workers doctor`."""

from __future__ import annotations

from typing import Annotated

import typer

from agent_core.support.terminal import printable
from agent_workers.cli.doctor.checks import run_checks
from agent_workers.cli.shared.options import AsJson
from agent_workers.cli.shared.output import say_json


def doctor(
    agents: Annotated[str | None, typer.Option(help="Modules or .py files whose agents and models to check.")] = None,
    ask_model: Annotated[bool, typer.Option(help="Send each model one short request.")] = True,
    as_json: AsJson = False,
) -> None:
    """Check the settings, servers, workers, queues and models. It changes nothing, and exits with 1 on a failure."""
    findings = []
    for finding in run_checks(agents, ask_model=ask_model):
        findings.append(finding)
        if not as_json:
            colour = {"ok": "green", "warn": "yellow", "fail": "red"}[finding.level]
            text = " ".join(printable(finding.text).splitlines())
            typer.echo(f"{typer.style(f'{finding.level:4}', colour)}  {finding.subject:8}  {text}")
    if as_json:
        say_json([finding._asdict() for finding in findings])
    raise typer.Exit(int(any(finding.level == "fail" for finding in findings)))
