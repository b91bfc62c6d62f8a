import json
import os
import re
import sys
from contextlib import closing
from datetime import timedelta
from unittest.mock import patch

import pytest
import redis
from typer.testing import CliRunner

from agent_core import Agent
from agent_core.testing import ScriptedModel
from agent_workers import Client
from agent_workers.cli import create_app
from agent_workers.cli.doctor.checks import OLDEST_VERSIONS
from agent_workers.ledger import formats, keys, tables
from agent_workers.ledger.database import Ledger
from agent_workers.testing import embedded
from agent_workers.transport.embedded_redis import fake_redis
from tests.failover.postgres_faults import read_only
from tests.support.fleet import ROOT
from tests.support.mock_openai import mock_openai
from tests.support.services import free_port
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def bare_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in [name for name in os.environ if name.startswith(("AGENT_WORKERS_", "OPENAI_", "OTEL_"))]:
        monkeypatch.delenv(name)
    with patch.dict(os.environ):  # doctor exports .env
        yield
    sys.modules.pop("patient", None)


@pytest.fixture
def urls(postgres_url, redis_url, monkeypatch):
    monkeypatch.setenv("AGENT_WORKERS_DATABASE_URL", postgres_url)
    monkeypatch.setenv("AGENT_WORKERS_REDIS_URL", redis_url)
    return {"database_url": postgres_url, "redis_url": redis_url}


def cli(*arguments, **env):
    return CliRunner().invoke(create_app(), arguments, env=env, catch_exceptions=False)


def told(level, *arguments, **env):
    findings = json.loads(cli("doctor", "--json", *arguments, **env).stdout)
    return "\n".join(f"{each['subject']}: {each['text']}" for each in findings if each["level"] == level)


def test_a_sound_fleet_passes_and_its_model_is_asked(urls, tmp_path):
    (tmp_path / "patient.py").write_text("from agent_core import Agent\nagent = Agent(name='patient')")
    with mock_openai() as mock, embedded(Agent(name="patient", model=ScriptedModel()), **urls):
        wait_until(lambda: "1 alive: embedded" in told("ok"))
        result = cli("doctor", "--agents", "patient", **mock)
    assert (result.exit_code, {line.split()[0] for line in result.stdout.splitlines()}) == (0, {"ok"})
    assert f"gpt-4o at {mock['OPENAI_BASE_URL']} answers." in result.stdout

    gone = {"OPENAI_API_KEY": "mock", "OPENAI_BASE_URL": f"http://127.0.0.1:{free_port()}/v1"}
    assert told("fail", "--agents", "patient", **gone).startswith("model: gpt-4o at http://127.0.0.1")
    assert told("fail", "--agents", "patient", "--no-ask-model", **gone) == ""
    assert "Set OPENAI_API_KEY" in told("fail", "--agents", "patient")


def test_steps_that_no_worker_can_take_are_named_with_the_remedy(urls):
    with embedded(Agent(name="artist", queue="gpu", model=ScriptedModel()), **urls):
        pass
    with Client(**urls) as client:
        client.submit_many("artist", ["A cat", "A dog"])

    assert told("fail").splitlines() == [
        "queue: Steps in 'gpu': 2 waiting for a worker. No worker serves it. Start one with `--queues gpu`.",
        "runs: 2 waiting for agent 'artist', which no live worker offers. Add it to a worker's --agents.",
    ]
    assert cli("doctor").exit_code == 1


def test_runs_that_a_rollback_has_left_behind_are_counted(urls):
    with (
        embedded(Agent(name="artist", model=ScriptedModel("Drawn")), **urls) as client,
        closing(Ledger(urls["database_url"])) as ledger,
    ):
        client.submit("artist", "Ended").result(60)
        client.submit("artist", "Unfinished", start_at=timedelta(days=1))
        assert told("fail") == ""
        with ledger.transaction() as connection:
            connection.execute(tables.runs.update().values(format=formats.NEWEST + 1))

        assert told("fail").startswith("runs: 1 in a format that no live worker reads.")


def test_every_fault_is_told_at_once_and_no_password_with_it(tmp_path):
    (tmp_path / ".env").write_text(
        f"AGENT_WORKERS_DATABASE_URL=postgresql://me:hunter2@127.0.0.1:{free_port()}/x\r\n"
        f"agent_workers_redis_url=redis://:hunter2@127.0.0.1:{free_port()}/0\r\n"
        "AGENT_WORKERS_LEASE_SECOND=hunter2\r\n",
        encoding="utf-8-sig",
    )
    otlp = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1", "OTEL_EXPORTER_OTLP_PROTOCOL": "pigeon"}
    printed = cli("doctor", "--agents", "missing.py", **otlp).stdout

    failed = [line.split()[1] for line in printed.splitlines() if line.startswith("fail")]
    assert failed == ["redis", "database", "agents", "traces"]
    assert "Did you mean AGENT_WORKERS_LEASE_SECONDS?" in printed
    assert "hunter2" not in printed
    assert "AGENT_WORKERS_DRAIN_SECONDS is wrong" in told("fail", AGENT_WORKERS_DRAIN_SECONDS="soon")


def test_a_redis_that_drops_keys_or_is_full_is_pointed_out(urls):
    with redis.from_url(urls["redis_url"]) as server:
        server.config_set("maxmemory-policy", "allkeys-lru")
        assert "Set maxmemory-policy to noeviction" in told("warn")
        server.config_set("maxmemory", 1000)
        assert "of its maxmemory" in told("fail")


def test_servers_that_are_too_old_fail_with_the_version_that_is_needed(urls, monkeypatch, tmp_path):
    for product in OLDEST_VERSIONS:
        monkeypatch.setitem(OLDEST_VERSIONS, product, (99, 1))
    needed = r"It is {} \d+[.\d]+ Upgrade to 99\.1 or later\."
    assert re.fullmatch(f"redis: {needed}\ndatabase: {needed}".format("Redis", "PostgreSQL"), told("fail"))
    assert re.search(needed.format("SQLite"), told("fail", AGENT_WORKERS_DATABASE_URL=f"sqlite:///{tmp_path}/l.db"))


def test_the_embedded_servers_are_new_enough(tmp_path):
    with fake_redis() as url:
        assert told("fail", AGENT_WORKERS_REDIS_URL=url, AGENT_WORKERS_DATABASE_URL=f"sqlite:///{tmp_path}/l.db") == ""


def test_the_manual_states_the_lowest_versions():
    manual = (ROOT / "docs/operations.md").read_text()
    for product, version in OLDEST_VERSIONS.items():
        assert f"| {product} | {'.'.join(map(str, version))} |" in manual


def test_a_read_only_database_fails(urls):
    with read_only(urls["database_url"]):
        assert "is read-only" in told("fail")


def test_doctor_leaves_migrating_to_migrate_which_can_be_repeated(unmigrated_url, redis_url):
    with closing(Ledger(unmigrated_url)) as ledger:
        os.environ.update(AGENT_WORKERS_DATABASE_URL=unmigrated_url, AGENT_WORKERS_REDIS_URL=redis_url)
        assert "has no tables yet" in told("warn")
        assert ledger.revision() is None
        assert "went from nothing to revision" in cli("migrate").stdout
        assert f"was already at revision {ledger.revision()}." in cli("migrate").stdout
        assert "database:" in told("ok")


@pytest.mark.parametrize(
    ("name", "value"),
    [("API_KEYS", '{"a": "k", "b": "k"}'), ("WEBHOOK_HOSTS", "https://127.0.0.1"), ("WEBHOOK_SECRETS", '{"": "x"}')],
)
def test_a_setting_that_would_stop_a_gateway_or_a_worker_fails(name, value):
    first = told("fail", **{f"AGENT_WORKERS_{name}": value}).splitlines()[0]

    assert first.startswith("settings: ")
    assert name in first


def test_a_weak_webhook_secret_is_pointed_out_and_not_quoted():
    printed = cli("doctor", AGENT_WORKERS_WEBHOOK_SECRETS='{"acme": "hunter22"}').stdout

    assert printed.startswith("warn  settings  The secret of tenant 'acme' in AGENT_WORKERS_WEBHOOK_SECRETS gives a 6-")
    assert "hunter22" not in printed
    assert "All are known and valid" not in printed


def test_it_says_whether_a_gateway_has_keys(urls):
    with closing(Ledger(urls["database_url"])) as ledger:
        ledger.migrate()
        assert "keys: There has never been one" in told("ok")
        keys.create(ledger, "acme", "ann", "admin")
        assert "keys: 1 stored, and AGENT_WORKERS_API_KEYS is unset" in told("ok")
        keys.revoke(ledger, "acme", "ann")
        assert "refuses everyone. Make one with `agent-workers keys create`" in told("warn")


def test_a_model_whose_key_is_a_function_needs_no_key_and_is_not_asked(urls, tmp_path):
    code = "from agent_core import *\nagent = Agent(name='patient', model=OpenAIChat(api_key=lambda request: 1 / 0))"
    (tmp_path / "patient.py").write_text(code)
    assert "key from a function, so it wasn't asked" in told("ok", "--agents", "patient")
