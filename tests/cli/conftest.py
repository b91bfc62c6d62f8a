import os
import signal
from typing import NamedTuple

import pytest

from agent_workers.cli import main
from agent_workers.testing import embedded
from agent_workers.transport.embedded_redis import fake_redis
from tests.cli import agents
from tests.cli.terminal import COMMAND
from tests.support import forkserver


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def mistake(self):
        """The one line that a mistake gets."""
        assert self.code != 0
        [line] = self.err.splitlines()
        assert line.startswith("Error: ")
        return line


@pytest.fixture(autouse=True)
def own_process_state(tmp_path, monkeypatch):
    """Commands read the folder and the environment, and set signal handlers. Here they share the test's process."""
    monkeypatch.chdir(tmp_path)
    environment = os.environ.copy()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    for name in [name for name in os.environ if name.startswith(("AGENT_WORKERS_", "OPENAI_"))]:
        del os.environ[name]
    yield
    os.environ.clear()
    os.environ.update(environment)
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(each) for each in arguments])
        return Ran(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def cli_process():
    """For a command that gets as far as making a Celery worker, which takes over its process's logging."""

    def run(*arguments):
        done = forkserver.run([*COMMAND, *arguments])
        return Ran(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    with fake_redis() as redis_url:
        urls = {"database_url": f"sqlite:///{tmp_path_factory.mktemp('ledger')}/ledger.db", "redis_url": redis_url}
        with embedded(agents.AGENTS, **urls) as client:
            yield client, urls


@pytest.fixture
def client(_served):
    """Of a worker that serves `agents.py`. The environment leads the commands to the same servers."""
    client, urls = _served
    os.environ.update({f"AGENT_WORKERS_{name.upper()}": url for name, url in urls.items()})
    agents.asked.clear()
    agents.mended.clear()
    agents.released.clear()
    yield client
    agents.released.set()
