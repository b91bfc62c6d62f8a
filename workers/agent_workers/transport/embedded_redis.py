"""A throwaway Redis on a free loopback port. It saves nothing to disk, since the ledger holds all that matters."""

from __future__ import annotations

import shutil
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from agent_workers.child import LOOPBACK, Child, free_port


def embedded_redis() -> tuple[str, AbstractContextManager[str]]:
    """Picks Redis, Valkey or else fakeredis.

    Returns its name, and a context manager that runs it and yields its URL.
    """
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    return (Path(program).name, _real_redis(Path(program).absolute())) if program else ("fakeredis", fake_redis())


@contextmanager
def _real_redis(program: Path) -> Iterator[str]:
    port = free_port()
    command = [str(program), "--bind", LOOPBACK, "--port", str(port), "--save", ""]
    # Redis starts in an empty folder, or it would load any dump.rdb in the user's.
    with tempfile.TemporaryDirectory() as folder, Child(program.name, command, folder=Path(folder)) as server:
        server.wait_for_line("Ready to accept connections")
        yield f"redis://{LOOPBACK}:{port}/0"


@contextmanager
def fake_redis() -> Iterator[str]:
    """Runs fakeredis in threads of this process, and yields its URL."""
    from fakeredis import TcpFakeServer

    server = TcpFakeServer((LOOPBACK, 0))
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each pipeline waits 40 ms for an ACK
    server.daemon_threads, server.block_on_close = True, False
    threading.Thread(target=server.serve_forever, args=(0.02,), name="fakeredis", daemon=True).start()
    try:
        yield f"redis://{LOOPBACK}:{server.server_address[1]}/0"
    finally:
        server.shutdown()
        server.server_close()
