"""`agent-workers serve`."""

from __future__ import annotations

import socket
from typing import Annotated

import typer

from agent_workers.errors import SetupError
from agent_workers.settings import PREFIX, Settings


def serve(
    host: Annotated[str, typer.Option(help="An address other than loopback needs API keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
) -> None:
    """Run the HTTP gateway, with its web pages."""
    import uvicorn

    from agent_workers.gateway.app import create_app
    from agent_workers.gateway.auth import is_loopback

    settings = Settings()
    if not settings.api_keys and not is_loopback(host):
        raise SetupError(f"""To serve on {host}, set {PREFIX}API_KEYS, as in '{{"my-tenant": "a-long-random-key"}}'.""")
    app = create_app(settings)
    with _listen(host, port) as listener:
        shown = f"[{host}]" if ":" in host else host
        print(f"The gateway is ready at http://{shown}:{listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5, timeout_keep_alive=75)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Can't listen on {host}, port {port}: {error.strerror}. Try another --port.") from None
