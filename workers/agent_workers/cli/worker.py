"""`agent-workers worker`."""

from __future__ import annotations

import os
import socket
from typing import Annotated

import typer

from agent_workers.settings import Settings


def worker(
    agents: Annotated[str | None, typer.Option(help="Modules or .py files, separated by commas.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="How many steps it runs at once.")] = 64,
    queues: Annotated[str | None, typer.Option(help="Separated by commas. Default: its agents' own.")] = None,
    name: Annotated[str | None, typer.Option(help="Default: the host's name and the process id.")] = None,
) -> None:
    """Run one worker process. SIGTERM drains it."""
    from celery import signals

    from agent_workers.app import create_node

    node = create_node(Settings(agents=agents))
    name = name or f"{socket.gethostname()}-{os.getpid()}"

    def say_ready(**_: object) -> None:
        line = (
            f"Worker {name} is ready with agents {', '.join(node.registry.agents)} on queues {', '.join(node.queues)}"
        )
        os.write(1, f"{line}\n".encode())

    signals.worker_ready.connect(say_ready)
    celery_worker = node.app.Worker(
        hostname=f"celery@{name}",
        concurrency=concurrency,
        queues=[queue.strip() for queue in queues.split(",")] if queues else None,
        loglevel="WARNING",
        quiet=True,
        # Workers share nothing but the ledger, and listening to each other costs CPU for every event.
        without_gossip=True,
        without_mingle=True,
    )
    celery_worker.start()
    raise typer.Exit(celery_worker.exitcode or 0)
