"""The `agent-workers` command. Each command imports what it needs when it runs, so that all start quickly."""

from __future__ import annotations

import sys

import typer

from agent_core.errors import AgentError
from agent_core.terminal import printable
from agent_workers.cli import worker

app = typer.Typer(
    help="LLM agents that run as durable work on a Celery fleet.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def _commands() -> None:
    pass


app.command()(worker.worker)


def main() -> None:
    try:
        app(prog_name="agent-workers")
    except AgentError as error:
        sys.exit(f"Error: {printable(error)}")
