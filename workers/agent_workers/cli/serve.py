"""`agent-workers serve`."""

from __future__ import annotations

import logging
import socket
import threading
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer
import uvicorn

from agent_core.support.concurrency import in_thread
from agent_workers import logs, os_tuning
from agent_workers.addresses import is_loopback
from agent_workers.cli.shared.dev_file import load_settings
from agent_workers.errors import SetupError, Unavailable
from agent_workers.gateway.stored_keys import StoredKeys
from agent_workers.settings import PREFIX
from agent_workers.ui.app import create_app

log = logging.getLogger(__name__)

_MANY_FILES = 10_240
"""Enough for 10,000 streams."""
_IDLE_SECONDS = 75
"""Longer than load balancers keep idle connections, so they never send a request on one that we are closing."""


def serve(
    host: Annotated[str, typer.Option(help="An address other than loopback needs API keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
) -> None:
    """Run the HTTP gateway, with its web pages."""
    os_tuning.share_one_heap()
    settings = load_settings()
    app = create_app(settings)
    if not is_loopback(host):
        _require_keys(app.state.stored_keys, host)
    app.state.backend.broker.check_once()
    with _listen(host, port) as listener:
        logs.configure(settings)
        if (allowed := os_tuning.allow_open_files(_MANY_FILES)) < _MANY_FILES:
            log.warning("The gateway may open only %d files, and each stream takes one. Raise `ulimit -Hn`.", allowed)
        shown = f"[{host}]" if ":" in host else host
        print(f"The gateway is ready at http://{shown}:{listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, timeout_graceful_shutdown=5, timeout_keep_alive=_IDLE_SECONDS
        )
        in_thread(partial(app.state.stored_keys.keep_on_record, stopping := threading.Event()))
        server = uvicorn.Server(config)
        app.state.refusals.is_stopping = lambda: server.should_exit
        try:
            server.run([listener])
        finally:
            stopping.set()


def _require_keys(keys: StoredKeys, host: str) -> None:
    """Raises if there has never been a key. If the database is away, the gateway starts, and stays closed."""
    with suppress(Unavailable):
        if not keys.required:
            keys.read().result()
        if not keys.required:
            raise SetupError(
                f"To serve on {host}, the gateway needs a key. Run `agent-workers keys create NAME --tenant T "
                f"""--role admin`, or set {PREFIX}API_KEYS, as in '{{"my-tenant": "a-long-random-key"}}'."""
            )
    keys.required = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Can't listen on {host}, port {port}: {error.strerror}. Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # sends each token without waiting for an ACK
    return listener
