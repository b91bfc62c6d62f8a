"""`agent-workers serve`."""

from __future__ import annotations

import resource
import socket
from contextlib import suppress
from typing import Annotated

import typer

from agent_workers.cli.shared.dev_file import load_settings
from agent_workers.errors import SetupError
from agent_workers.settings import PREFIX

_IDLE_SECONDS = 75
"""Longer than load balancers keep idle connections, so they never send a request on one that we are closing."""


def serve(
    host: Annotated[str, typer.Option(help="An address other than loopback needs API keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
) -> None:
    """Run the HTTP gateway, with its web pages."""
    import uvicorn

    from agent_workers import logs
    from agent_workers.addresses import is_loopback
    from agent_workers.ui.app import create_app

    settings = load_settings()
    if not settings.api_keys and not is_loopback(host):
        raise SetupError(f"""To serve on {host}, set {PREFIX}API_KEYS, as in '{{"my-tenant": "a-long-random-key"}}'.""")
    app = create_app(settings)
    app.state.backend.broker.check_once()
    with _listen(host, port) as listener:
        logs.configure(settings)
        _allow_many_sockets()
        shown = f"[{host}]" if ":" in host else host
        print(f"The gateway is ready at http://{shown}:{listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, timeout_graceful_shutdown=5, timeout_keep_alive=_IDLE_SECONDS
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Can't listen on {host}, port {port}: {error.strerror}. Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # sends each token without waiting for an ACK
    return listener


def _allow_many_sockets() -> None:
    """Raises the limit on open files. The usual soft limit of 1,024 would allow only about a thousand streams."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses its own hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
