"""`agent-workers worker`."""

from __future__ import annotations

import os
import socket
from typing import Annotated, Literal

import typer

from agent_core.terminal import printable
from agent_workers.cli.dev_file import load_settings
from agent_workers.cli.options import Agents

READY = " is ready with "
"""In the line that a worker prints once it takes work."""


def worker(
    agents: Agents = None,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="How many steps it runs at once.")] = 64,
    queues: Annotated[
        str | None,
        typer.Option(metavar="Q,Q", help="Default: its agents' own. '*' adds those of their members and tools."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Default: the host's name and the process id.")] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"] | None,
        typer.Option(case_sensitive=False, help="Default: warning."),
    ] = None,
) -> None:
    """Run one worker process. SIGTERM drains it."""
    from celery import signals

    from agent_workers.app import create_node

    settings = load_settings(agents=agents, log_level=log_level)
    node = create_node(settings)
    registry = node.registry
    name = name or f"{socket.gethostname()}-{os.getpid()}"
    chosen = [queue.strip() for queue in (queues or "").split(",") if queue.strip()]
    if "*" in chosen:
        chosen = sorted({*chosen, *registry.all_queues} - {"*"})

    def say_ready(**_: object) -> None:
        lines = [f"Worker {name}{READY}agents {', '.join(registry.agents)} on queues {', '.join(node.queues)}."]
        if unserved := [queue for queue in registry.all_queues if queue not in node.queues]:
            lines.append(f"It doesn't serve {', '.join(unserved)}. Steps there need a worker with those in --queues.")
        _write(*lines)

    def say_draining(**_: object) -> None:
        _write(f"Worker {name} is draining, for at most {settings.drain_seconds:g} s.")

    signals.worker_ready.connect(say_ready)
    signals.worker_shutting_down.connect(say_draining)
    celery_worker = node.app.Worker(
        hostname=f"celery@{name}",
        concurrency=concurrency,
        queues=chosen or None,
        loglevel="WARNING",
        quiet=True,
        redirect_stdouts=False,  # or what a tool prints would be logged as a warning
        # Workers share nothing but the ledger, and listening to each other costs CPU for every event.
        without_gossip=True,
        without_mingle=True,
    )
    celery_worker.start()
    raise typer.Exit(celery_worker.exitcode or 0)


def _write(*lines: str) -> None:
    """Unbuffered, and safe in a signal handler."""
    os.write(1, "".join(f"{printable(line)}\n" for line in lines).encode())
