"""`agent-workers dev`: everything on one machine, with nothing to install."""

from __future__ import annotations

import os
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from agent_workers.child import LOOPBACK, free_port
from agent_workers.cli.dev.supervisor import Supervisor
from agent_workers.cli.shared import dev_file
from agent_workers.cli.shared.children import server_variables
from agent_workers.cli.shared.options import Agents
from agent_workers.cli.shared.output import one_line, out, say
from agent_workers.cli.shared.signals import treat_signals_as_ctrl_c
from agent_workers.errors import SetupError
from agent_workers.registry import check_named
from agent_workers.settings import DEV_FILE, PREFIX, Settings
from agent_workers.transport.embedded_redis import embedded_redis


def dev(
    agents: Agents = None,
    workers: Annotated[int, typer.Option(min=1, max=32, metavar="N", help="How many worker processes.")] = 2,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="The gateway's port. Default: 8000, or a free one."),
    ] = None,
    flower_port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="Default: 5555, or a free port.")
    ] = None,
) -> None:
    """Run the whole stack here, and reload on change. It starts Redis, SQLite, workers, the gateway and Flower."""
    treat_signals_as_ctrl_c()
    check_named(Settings(agents=agents).agents)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if stack.enter_context(dev_file.claim_folder()):
            say(f"The last `dev` here was killed, and left {DEV_FILE}. This one takes over its runs.", "yellow")
        settings = Settings(agents=agents)
        ports = {"serve": _port(port, 8000, "--port"), "flower": _port(flower_port, 5555, "--flower-port")}
        say("Starting…", "dim")
        changes = stack.enter_context(closing(_changes(settings.agents)))
        next(changes)  # begins the watch, so that an edit made during the start isn't missed

        redis_name, redis = embedded_redis()
        servers = server_variables(DEV_FILE.parent, stack.enter_context(redis))
        supervisor = Supervisor({**os.environ, **servers, f"{PREFIX}AGENTS": ",".join(settings.agents)}, workers)
        stack.callback(supervisor.close)
        offered = supervisor.open(ports)
        dev_file.publish(servers)

        _row("Agents", offered)
        _row("Gateway", f"http://{LOOPBACK}:{ports['serve']} (pages at /ui)")
        _row("Flower", f"http://{LOOPBACK}:{ports['flower']}")
        _row("Servers", f"{redis_name}, and SQLite in {DEV_FILE.parent}")
        if settings.database_url or settings.redis_url:
            say("The environment or .env names other servers. Other commands and Client() use those.", "yellow")
        say("Everything is ready. Workers reload when a file changes. Ctrl-C stops it all.", "green")
        try:
            for changed in changes:
                if changed:
                    supervisor.reload(f"{', '.join(changed[:3])} changed")
                supervisor.poll()
        except KeyboardInterrupt:
            say("Stopping, once the running steps are done. Ctrl-C again stops at once.", "dim")
            supervisor.drain(settings.drain_seconds + 5)


def _changes(modules: list[str]) -> Generator[list[str]]:
    """Yields the Python and .env files that have changed, or an empty list several times a second if none has."""
    from watchfiles import PythonFilter, watch

    here = Path.cwd()
    elsewhere = {Path(name).resolve().parent for name in modules if name.endswith(".py") and Path(name).is_file()}
    folders = [here, *(folder for folder in elsewhere if not folder.is_relative_to(here))]
    wanted = PythonFilter(extra_extensions=[".env"], ignore_paths=[here / DEV_FILE.parent])
    for found in watch(
        *folders, watch_filter=wanted, rust_timeout=200, yield_on_timeout=True, ignore_permission_denied=True
    ):
        paths = sorted({path for _, path in found})
        # Python would reuse stale bytecode if an edit kept the file's size and fell in the same second.
        for path in paths:
            with suppress(OSError):
                Path(cache_from_source(path)).unlink()
        yield [os.path.relpath(path) for path in paths]


def _port(given: int | None, usual: int, option: str) -> int:
    try:
        return free_port(usual if given is None else given)
    except OSError as error:
        if given is None:
            return free_port()
        raise SetupError(
            f"Can't listen on port {given}: {os.strerror(error.errno or 0)}. Try another {option}."
        ) from None


def _row(label: str, text: str) -> None:
    out.print(Text.assemble((f"  {label:<9}", "bold"), one_line(text)), soft_wrap=True)
