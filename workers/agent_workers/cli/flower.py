"""`agent-workers flower`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from agent_workers.celery_app.app import create_node
from agent_workers.celery_app.flower import run
from agent_workers.cli.shared.dev_file import load_settings


def flower(
    host: Annotated[
        str | None, typer.Option(help="Default: 127.0.0.1. Another address needs FLOWER_BASIC_AUTH=user:password.")
    ] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 5555.")] = None,
    conf: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A Python file of Flower's settings.")
    ] = None,
) -> None:
    """Watch the workers and their tasks in Flower."""
    run(create_node(load_settings()).app, {"address": host, "port": port, "conf": conf})
