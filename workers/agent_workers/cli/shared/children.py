"""What `dev` and `demo` share: commands of ours as child processes, on the embedded servers."""

from __future__ import annotations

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
