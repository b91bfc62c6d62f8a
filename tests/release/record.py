"""Keeps what this release stores, for every later one to open: `python -m tests.release.record`.

Run it once for each release. It overwrites no file, since what a release has stored never changes.
"""

import io
import socket
import sqlite3
import subprocess
import tempfile
import tomllib
import zipfile
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import sqlalchemy as sa

from agent_core import LanceDb, PgVector, PostgresStorage, SqliteStorage
from agent_workers.ledger import formats, keys, tables
from agent_workers.ledger.database import Ledger
from agent_workers.testing import embedded
from tests.celery.support import ask, producer_on
from tests.release import acme, agents, vectors
from tests.support.fleet import ROOT
from tests.support.services import Postgres, Redis
from tests.support.waiting import wait_until

STORED = Path(__file__).with_name("stored")
RELEASE = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
PATIENCE = 60
HELD = ("ship", "hold", "weigh")
"""The tools that return only once the dump has been taken."""


def own_storage(url):
    return (SqliteStorage if url.startswith("sqlite") else PostgresStorage)("own_sessions", db_url=url)


def until_in(tool, run):
    wait_until(lambda: (tool, "running") in [(step.name, step.status) for step in run.steps()], PATIENCE, tool)
    return run


def store_plain_runs(client):
    """A finished, a paused and a running run, as every release has stored them."""
    about = {"session_id": "chat", "user_id": "ann", "tags": ["kept"], "metadata": {"page": 1}}
    client.submit("chat", "I like tea", run_id="finished", images=[agents.PICTURE], **about).result(PATIENCE)
    client.submit("refunds", "Refund me", run_id="paused").result(PATIENCE)
    until_in("ship", client.submit("shipping", "Ship it", run_id="running"))


def store_waiting_runs(client):
    client.signal("price:jam", 3)
    client.signal("price:salt", 1)  # no run has asked for this one yet
    client.submit("purchase", "jam", run_id="confirm").result(PATIENCE)
    client.submit("offer", "Now?", run_id="expiry").result(PATIENCE)
    for run in (
        client.submit("sleeper", "Sleep", run_id="sleep"),
        client.submit("leader", "Let it sleep", run_id="member"),
        client.submit("purchase", "tea", run_id="signal"),
        client.submit("patience", "never", run_id="timeout"),
        client.submit("basket", ["milk", "rice", "salt"], run_id="children"),
        client.submit("echo", "Later", run_id="scheduled", start_at=acme.DAY),
    ):
        wait_until(run.waiting_for, PATIENCE, f"{run.run_id} to wait")


def store_working_runs(client):
    until_in("hold", client.submit("reader", "Read", run_id="compacted"))
    until_in("hold", client.submit("listener", "Listen", run_id="mail", session_id="busy")).send("One more thing")
    client.submit("echo", "Next", run_id="queued", session_id="busy")
    until_in("weigh", client.submit("hoarder", "Hoard", run_id="parts"))
    exact = until_in("weigh", client.submit("hoarder", "Hoard", run_id="exact", context={"tuple": True}))
    until_in("weigh", exact.fork(at=2))


def store_ended_runs(client, redis_url):
    press = client.submit("press", "Publish", run_id="files", user_id="bo")
    [asked] = press.result(PATIENCE).tools_requiring_confirmation
    asked.confirmed, asked.confirmed_by = True, "ann"
    press.resume([asked]).result(PATIENCE)
    press.fork(at=2).result(PATIENCE)
    client.submit("window", "Slide", run_id="window").result(PATIENCE)
    cancelled = until_in("hold", client.submit("listener", "Listen", run_id="cancelled"))
    cancelled.cancel()
    cancelled.result(PATIENCE)
    with producer_on(redis_url) as app:
        ask(app, "echo", message="From Celery", tenant=acme.TENANT).apply_async(task_id="celery").get(PATIENCE)


def store_keys(ledger):
    for name, key in acme.KEYS.items():
        with patch("secrets.token_hex", return_value=key.removeprefix("aw_")):
            keys.create(ledger, acme.TENANT, name, "viewer")
    keys.revoke(ledger, acme.TENANT, "revoked")


def gaps(ledger):
    """What this release can store and the ledger lacks so far. A new table or format needs a run here that fills it."""
    wanted = set(tables.metadata.tables.values()) - {tables.uncharged}  # only workers of 0.1.0 fill that one
    with ledger.connect() as connection:
        empty = [table.name for table in wanted if not connection.execute(sa.select(table)).first()]
        return [*empty, *set(range(1, formats.NEWEST + 1)) - set(connection.scalars(sa.select(tables.runs.c.format)))]


def is_still(ledger):
    """Whether every step that isn't held on purpose has been done."""
    steps = tables.steps.c
    moving = sa.select(steps.id).where(steps.status.in_(["ready", "running"]), steps.name.not_in(HELD))
    with ledger.connect() as connection:
        return not connection.execute(moving).first()


def record(url, dump):
    """Dumps the database while it holds runs of every kind, and a run that has paused in one process."""
    agents.refunds(storage=own_storage(url)).run("Refund me", session_id="local")
    agents.may_finish.clear()
    offered = [*agents.on_workers(), *acme.on_workers()]
    with (
        Redis() as redis,
        embedded(offered, database_url=url, redis_url=redis.url, version=RELEASE, lease_seconds=600) as client,
        client.for_tenant(acme.TENANT) as tenant,
        closing(Ledger(url)) as ledger,
    ):
        try:
            store_plain_runs(client)
            tenant.set_limits(**acme.LIMITS)
            store_keys(ledger)
            store_waiting_runs(tenant)
            store_working_runs(tenant)
            store_ended_runs(tenant, redis.url)
            with suppress(TimeoutError):  # the sweeper fills some tables
                wait_until(lambda: not gaps(ledger), PATIENCE)
            assert not gaps(ledger), f"These tables and formats hold nothing: {gaps(ledger)}"
            wait_until(lambda: is_still(ledger), PATIENCE, "the ledger to be still")
            return dump().encode() + b"\n"
        finally:
            agents.may_finish.set()


def pg_dump(server):
    command = [server.programs / "pg_dump", "--inserts", "--no-owner", server.url]
    lines = subprocess.check_output(command, text=True).splitlines()
    return "\n".join(line for line in lines if line and not line.startswith(("--", "\\", "SET ")))


def on_sqlite():
    def dump():
        with closing(sqlite3.connect(path)) as database:
            database.execute("begin")  # so that all tables are read as of one moment
            return "\n".join(database.iterdump())

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ledger.db"
        return record(f"sqlite:///{path}", dump)


def on_postgresql():
    with Postgres() as server:
        return record(server.url, partial(pg_dump, server))


def on_pgvector():
    with Postgres() as server:
        vectors.fill(partial(PgVector, db_url=server.url))
        return pg_dump(server).encode() + b"\n"


def on_lancedb():
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        vectors.fill(partial(LanceDb, uri=folder))
        for path in sorted(Path(folder).glob("*.lance/**/*")):
            archive.write(path, path.relative_to(folder))
    return content.getvalue()


if __name__ == "__main__":
    makers = {
        "sqlite.sql": on_sqlite,
        "postgresql.sql": on_postgresql,
        "pgvector.sql": on_pgvector,
        "lancedb.zip": on_lancedb,
    }
    for kind, make in makers.items():
        content = make()
        for local in (str(ROOT), f"{tempfile.gettempdir()}/", f"@{socket.gethostname()}", f"'{socket.gethostname()}"):
            assert local.encode() not in content, f"The {kind} would hold {local}, which names this machine."
        with (STORED / f"{RELEASE}-{kind}").open("xb") as file:
            file.write(content)
