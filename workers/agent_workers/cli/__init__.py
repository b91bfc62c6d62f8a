"""The `agent-workers` program.

Each command is the module or folder of its name, and `shared/` has the helpers that several of them use. Only the
command that is asked for gets imported, because a worker keeps everything that it imports in memory.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pkgutil import resolve_name
from typing import NoReturn

import typer

from agent_core.errors import AgentError

_COMMANDS = {
    "demo": "demo.command:demo",
    "dev": "dev.command:dev",
    "worker": "worker:worker",
    "run": "run:run",
    "batch": "batch.command:batch",
    "signal": "signal:signal",
    "usage": "usage:usage",
    "serve": "serve:serve",
    "flower": "flower:flower",
    "doctor": "doctor.command:doctor",
    "migrate": "migrate:migrate",
    "import-agno": "import_agno.command:import_agno",
    "runs": "runs:app",
    "tenants": "tenants:app",
    "keys": "keys:app",
}


def create_app(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="LLM agents that run as durable work on a Celery fleet.",
        callback=lambda: None,  # without a callback, Typer would treat a single command as the whole program
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in names:
        command = resolve_name(f"{__name__}.{_COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Runs a command. A user's mistake is reported in one line, so a traceback always means a bug in this program."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or (len(arguments) == 1 and _COMMANDS.get(arguments[0], "").endswith(":app")):
        arguments = [*arguments, "--help"]
    if arguments == ["--version"]:
        print(f"agent-workers {version('agent-core-workers')}")
        sys.exit(0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # don't fail on a character that the terminal can't encode
    app = create_app(arguments[:1] if arguments[0] in _COMMANDS else _COMMANDS)
    try:
        sys.exit(app(arguments, prog_name="agent-workers", standalone_mode=False) or 0)
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except (AgentError, OSError) as error:
        _fail(str(error), 1)


def _fail(cause: str, exit_code: int) -> NoReturn:
    from agent_workers.cli.shared.output import remark

    remark(f"Error: {cause}", "red")
    sys.exit(exit_code)
