"""The `agent-workers` program.

Each command is the module or folder of its name, and `shared/` has the helpers that several of them use. Only the
command that is asked for gets imported, so `--help` is quick, and a worker doesn't keep the others in memory.
"""

from __future__ import annotations

import gc
import io
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager, nullcontext
from pkgutil import resolve_name
from typing import NoReturn

import typer

# Where each command is, and its line in the list of commands.
_COMMANDS = {
    "demo": ("demo.command:demo", "See a run on workers, with nothing to set up."),
    "dev": ("dev.command:dev", "Run the whole stack here, and reload on change."),
    "worker": ("worker:worker", "Run one worker process."),
    "run": ("run:run", "Run an agent or a workflow, and stream its answer."),
    "batch": ("batch.command:batch", "Run an agent on each line or row of a file."),
    "signal": ("signal:signal", "Wake the runs that wait for a key."),
    "usage": ("usage:usage", "Show the runs, tokens and cost of a period."),
    "serve": ("serve:serve", "Run the HTTP gateway, with its web pages."),
    "flower": ("flower:flower", "Watch the workers and their tasks in Flower."),
    "doctor": ("doctor.command:doctor", "Check the settings, servers, workers, queues and models."),
    "migrate": ("migrate:migrate", "Create or upgrade the ledger's tables."),
    "import-agno": ("import_agno.command:import_agno", "Copy Agno 1.7's sessions and memories."),
    "runs": ("runs.command:app", "Find runs, and steer them."),
    "tenants": ("tenants:app", "Set tenants' shares and caps."),
    "keys": ("keys:app", "Create, list and revoke the gateway's API keys."),
}


def create_app(loaded: Container[str] = _COMMANDS) -> typer.Typer:
    """Imports the commands in `loaded`. The others are only listed, for the help and for hints about a misspelling."""
    app = typer.Typer(
        help="LLM agents that run as durable work on a Celery fleet.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, (place, summary) in _COMMANDS.items():
        command = resolve_name(f"{__name__}.{place}") if name in loaded else lambda: None
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary)
        else:
            app.command(name, short_help=summary)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Runs a command. A user's mistake is reported in one line, so a traceback always means a bug in this program."""
    owns_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        _print_version()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # don't fail on a character that the terminal can't encode
    name = next((word for word in arguments if not word.startswith("-")), "")
    if not arguments or (arguments == [name] and _is_group(name)):
        arguments = [*arguments, "--help"]
    with _without_collecting() if owns_process else nullcontext():
        app = create_app([name])
    try:
        sys.exit(app(arguments, prog_name="agent-workers", standalone_mode=False) or 0)
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except Exception as error:
        from agent_core.errors import AgentError

        if not isinstance(error, AgentError | OSError):
            raise
        _fail(str(error), 1)


def _is_group(name: str) -> bool:
    return name in _COMMANDS and _COMMANDS[name][0].endswith(":app")


@contextmanager
def _without_collecting() -> Iterator[None]:
    """What imports make lives for ever, so the garbage collector needn't walk it: meanwhile, later or at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _print_version() -> NoReturn:
    from importlib.metadata import version

    print(f"agent-workers {version('agent-core-workers')}")
    sys.exit(0)


def _fail(cause: str, exit_code: int) -> NoReturn:
    from agent_workers.cli.shared.output import remark

    remark(f"Error: {cause}", "red")
    sys.exit(exit_code)
