"""`agent-workers worker`."""

from __future__ import annotations

import os
import socket
from typing import Annotated, Literal

import typer

from agent_core.support.terminal import printable
from agent_workers.celery_app.app import create_node
from agent_workers.celery_app.launch import run_worker
from agent_workers.cli.shared.children import READY
from agent_workers.cli.shared.dev_file import load_settings
from agent_workers.cli.shared.options import Agents


def worker(
    agents: Agents = None,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="How many steps it runs at once.")] = 64,
    queues: Annotated[
        str | None,
        typer.Option(metavar="Q,Q", help="Default: its agents' own. '*' adds those of their members and tools."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Default: the host's name and the process id.")] = None,
    version: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Runs record it, so that they can be found by it.")
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"] | None,
        typer.Option(case_sensitive=False, help="Default: warning."),
    ] = None,
) -> None:
    """Run one worker process. SIGTERM drains it."""
    node = create_node(load_settings(agents=agents, version=version, log_level=log_level))
    registry = node.registry
    name = name or f"{socket.gethostname()}-{os.getpid()}"
    chosen = [queue.strip() for queue in (queues or "").split(",") if queue.strip()]
    if "*" in chosen:
        chosen = sorted({*chosen, *registry.all_queues} - {"*"})

    def say_ready() -> None:
        lines = [f"Worker {name}{READY}agents {', '.join(registry.agents)} on queues {', '.join(node.queues)}."]
        if unserved := [queue for queue in registry.all_queues if queue not in node.queues]:
            lines.append(f"It doesn't serve {', '.join(unserved)}. Steps there need a worker with those in --queues.")
        print(printable("\n".join(lines)), flush=True)

    raise typer.Exit(run_worker(node, name=name, concurrency=concurrency, queues=chosen, on_ready=say_ready))
