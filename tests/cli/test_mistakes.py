"""Each gets one line and a non-zero exit."""

import io
import os
import socket
import sys
from pathlib import Path

import pytest

from agent_workers.transport.embedded_redis import fake_redis

HEAD = "from agent_core import Agent\nfrom agent_core.testing import ScriptedModel\n"


@pytest.fixture(autouse=True)
def own_modules(monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())
    yield
    sys.modules.pop("mistaken", None)


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # bound, so that nothing else takes it, but not listening
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def empty_servers():
    with fake_redis() as url:
        os.environ.update(AGENT_WORKERS_DATABASE_URL="sqlite:///ledger.db", AGENT_WORKERS_REDIS_URL=url)
        yield


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rnu", "No such command 'rnu'"),
        ("run echo", "Missing argument 'MESSAGE'"),
        ("worker --concurrency 0", "--concurrency"),
        ("runs list --status done", "'done'"),
        ("batch echo missing.jsonl -o out.jsonl", "missing.jsonl"),
        ("dev", "Pass --agents MODULE"),
        ("runs list", "AGENT_WORKERS_DATABASE_URL isn't set"),
        ("run echo Hi", "agent-workers dev"),
        ("worker --agents support", "isn't set"),
        ("demo --model gpt-4o", "Set OPENAI_API_KEY"),
    ],
)
def test_a_command_that_cannot_start_says_why(cli, arguments, cause):
    assert cause in cli(*arguments.split()).mistake


def test_the_demo_takes_its_model_from_the_environment(cli, monkeypatch):
    monkeypatch.setenv("AGENT_CORE_MODEL", "gpt-6-luna")
    assert "OpenAIResponses has no API key" in cli("demo").mistake


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "There is no module 'mistaken'"),
        ("\nimport nonesuch", "(mistaken.py, line 2): ModuleNotFoundError: No module named 'nonesuch'"),
        ("def broken(:", "SyntaxError"),
        ("raise ValueError('two\\nlines')", "ValueError: two lines"),
        (HEAD, "offers no agent"),
        (HEAD + "a, b = Agent(name='twin'), Agent(name='twin')", "Two agents are named 'twin'"),
    ],
)
def test_a_worker_names_what_is_wrong_with_its_module(cli, empty_servers, source, cause):
    if source:
        Path("mistaken.py").write_text(source)

    assert cause in cli("worker", "--agents", "mistaken").mistake


def test_a_worker_names_the_key_that_it_lacks(cli_process, empty_servers):
    Path("mistaken.py").write_text(HEAD + "a = Agent(name='keyless')")

    assert (
        "'keyless': OpenAIResponses has no API key. Set OPENAI_API_KEY"
        in cli_process("worker", "--agents", "mistaken").mistake
    )


@pytest.mark.parametrize("command", ["run echo Hi", "worker --agents mistaken"])
@pytest.mark.parametrize(
    ("name", "scheme", "cause"), [("REDIS", "redis", "Redis at"), ("DATABASE", "postgresql", "The database at")]
)
def test_an_unreachable_server_is_named_without_its_password(
    cli, cli_process, empty_servers, closed_port, command, name, scheme, cause
):
    Path("mistaken.py").write_text(HEAD + "a = Agent(name='a', model=ScriptedModel())")
    os.environ[f"AGENT_WORKERS_{name}_URL"] = f"{scheme}://me:hunter2@127.0.0.1:{closed_port}/0"

    mistake = (cli_process if "worker" in command else cli)(*command.split()).mistake

    assert cause in mistake
    assert f"127.0.0.1:{closed_port}" in mistake
    assert "hunter2" not in mistake


def test_a_run_does_not_wait_for_a_fleet_that_never_was(cli, empty_servers):
    assert "agent-workers worker --agents" in cli("run", "echo", "Hi").mistake


def test_an_unknown_agent_is_told_from_the_known(cli, client):
    assert "agent 'ecko' (known: echo, " in cli("run", "ecko", "Hi").mistake


def test_a_message_must_be_neither_oversized_nor_empty(cli, client, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"x" * 1_000_001)))

    assert "MAX_MESSAGE_BYTES" in cli("run", "echo", "-").mistake
    assert "empty" in cli("run", "echo", " ").mistake


def test_dev_names_a_port_that_is_taken(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in cli("dev", "--agents", "a", "--port", port).mistake
