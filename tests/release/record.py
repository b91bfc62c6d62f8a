"""Keeps what this release stores, for every later one to open: `python -m tests.release.record`.

Run it once for each release. The files of earlier releases are never rewritten.
"""

import sqlite3
import subprocess
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from agent_core import PostgresStorage, SqliteStorage
from agent_workers.testing import embedded
from tests.release import agents
from tests.support.services import Postgres
from tests.support.waiting import wait_until

STORED = Path(__file__).with_name("stored")


def own_storage(url):
    return (SqliteStorage if url.startswith("sqlite") else PostgresStorage)("own_sessions", db_url=url)


def record(url, dump):
    """Dumps the database while it holds a finished, a paused and a running run, and a run paused in one process."""
    agents.refunds(storage=own_storage(url)).run("Refund me", session_id="local")
    agents.may_finish.clear()
    with embedded(agents.on_workers(), database_url=url, lease_seconds=2) as client:
        about = {"session_id": "chat", "user_id": "ann", "tags": ["kept"], "metadata": {"page": 1}}
        client.submit("chat", "I like tea", run_id="finished", images=[agents.PICTURE], **about).result(60)
        client.submit("refunds", "Refund me", run_id="paused").result(60)
        running = client.submit("shipping", "Ship it", run_id="running")
        wait_until(lambda: ("ship", "running") in [(step.name, step.status) for step in running.steps()])
        text = dump()
        agents.may_finish.set()
    return text


def on_sqlite():
    def dump():
        with closing(sqlite3.connect(path)) as database:
            return "\n".join(database.iterdump())

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ledger.db"
        return record(f"sqlite:///{path}", dump)


def on_postgresql():
    def dump():
        command = [server.programs / "pg_dump", "--inserts", "--no-owner", server.url]
        lines = subprocess.check_output(command, text=True).splitlines()
        return "\n".join(line for line in lines if line and not line.startswith(("--", "\\", "SET ")))

    with Postgres() as server:
        return record(server.url, dump)


if __name__ == "__main__":
    STORED.mkdir(exist_ok=True)
    for kind, make in (("sqlite", on_sqlite), ("postgresql", on_postgresql)):
        text = make()
        with (STORED / f"{version('agent-core-workers')}-{kind}.sql").open("x") as file:
            file.write(text + "\n")
