"""Starting `agent-workers` commands as child processes on the embedded servers, for `dev` and `demo`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path

from agent_workers.child import Child
from agent_workers.ledger.urls import sqlite_url
from agent_workers.settings import PREFIX

READY = " is ready with "
"""Part of the line that a worker prints once it takes work."""


def server_variables(folder: Path, redis_url: str) -> dict[str, str]:
    """The environment variables that point a command at this Redis, and at a SQLite ledger in this folder."""
    return {f"{PREFIX}DATABASE_URL": sqlite_url(folder / "ledger.db"), f"{PREFIX}REDIS_URL": redis_url}


def start(name: str, *arguments: str, env: Mapping[str, str], folder: Path | None = None) -> Child:
    # -P keeps the current folder off `sys.path` during our imports, so a user's `redis.py` can't shadow the library.
    return Child(name, [sys.executable, "-P", "-u", "-m", "agent_workers", *arguments], env, folder)
