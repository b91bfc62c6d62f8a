"""What `dev` and `demo` share: commands of ours as child processes, on the embedded servers."""

from __future__ import annotations

import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from agent_workers.child import Child
from agent_workers.ledger.urls import sqlite_url
from agent_workers.settings import PREFIX


def server_variables(folder: Path, redis_url: str) -> dict[str, str]:
    return {f"{PREFIX}DATABASE_URL": sqlite_url(folder / "ledger.db"), f"{PREFIX}REDIS_URL": redis_url}


def start(name: str, *arguments: str, env: Mapping[str, str], folder: Path | None = None) -> Child:
    # -P keeps the user's folder off the path until we are imported, so that their `redis.py` isn't taken for ours.
    return Child(name, [sys.executable, "-P", "-u", "-m", "agent_workers", *arguments], env, folder)


def stop_as_on_ctrl_c() -> None:
    """Makes SIGTERM, and the closing of the terminal, unwind the stack too. `nohup` is respected."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
