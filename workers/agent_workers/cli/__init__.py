"""The `agent-workers` command. Celery, FastAPI and Flower are imported only by the commands that need them."""

from __future__ import annotations

import io
import sys
from importlib.metadata import version

import typer

from agent_core.errors import AgentError
from agent_workers.cli import batch, demo, dev, doctor, flower, run, runs, serve, worker
from agent_workers.cli.output import remark

app = typer.Typer(
    help="LLM agents that run as durable work on a Celery fleet.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for command in (
    demo.demo,
    dev.dev,
    worker.worker,
    run.run,
    batch.batch,
    serve.serve,
    flower.flower,
    doctor.doctor,
    doctor.migrate,
):
    app.command()(command)
app.add_typer(runs.app, name="runs")


def main(arguments: list[str] | None = None) -> None:
    """A mistake gets one line, and a traceback means a fault of ours."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments in ([], ["runs"]):
        arguments = [*arguments, "--help"]
    if arguments == ["--version"]:
        print(f"agent-workers {version('agent-core-workers')}")
        sys.exit(0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character still gets the rest
    try:
        sys.exit(app(arguments, prog_name="agent-workers", standalone_mode=False) or 0)
    except typer.TyperException as error:
        remark(f"Error: {error.format_message()}", "red")
        sys.exit(error.exit_code)
    except (AgentError, OSError) as error:
        remark(f"Error: {error}", "red")
        sys.exit(1)
