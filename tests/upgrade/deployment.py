"""Workers, gateways and callers of either release, on one database and one Redis."""

import base64
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import sqlalchemy as sa

from agent_core.support.engine import parse_url
from tests.celery.support import producer_on
from tests.support import forkserver
from tests.support.fleet import ROOT, Program
from tests.support.services import CACHE, Redis
from tests.support.waiting import wait_until

PATIENCE = 60
LONG_LEASE, SHORT_LEASE = 600, 3
"""In seconds. Only tests that kill a worker use the short one, since a stalled worker could lose it too."""
APP = Path(__file__).with_name("app")
INSTALLED = CACHE / "release-0.1.0"


@dataclass(frozen=True)
class Release:
    name: str
    python: Path
    packages: tuple[Path, ...]
    """Where its code lies. Each of its processes checks that it has imported this code."""
    preload: tuple[str, ...]

    def __str__(self):
        return self.name

    @property
    def env(self):
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith("AGENT_WORKERS_")},
            "PYTHONPATH": str(APP),
            "RELEASE_NAME": self.name,
            "RELEASE_PACKAGES": os.pathsep.join(map(str, self.packages)),
        }


_OLD_PACKAGES = [path.parent for path in INSTALLED.glob("venv/lib/*/site-packages/agent_*/__init__.py")]
_OLD_PRELOAD = (
    "agent_core.testing",
    "agent_workers.app",
    "agent_workers.cli",
    "alembic.command",
    "alembic.config",
    "celery.apps.worker",
    "httpx",
    "limits",
    "psycopg",
    "sqlalchemy.dialects.postgresql.psycopg",
)
_NEW_PRELOAD = (*forkserver.WORKERS, "httpx")
OLD = Release("old", INSTALLED / "venv/bin/python", tuple(_OLD_PACKAGES), _OLD_PRELOAD)
NEW = Release("new", Path(sys.executable), (ROOT / "agent_core", ROOT / "workers/agent_workers"), _NEW_PRELOAD)
forkserver.interpreters.add(str(OLD.python))


class Raised(Exception):
    """An error in a caller's process. Its message starts with the name of that error's class."""


def _pipe():
    reading, writing = os.pipe()
    return os.fdopen(reading), os.fdopen(writing, "w")


class RemoteCaller:
    """Has the methods of `app/caller.py`, which it calls in a process of its own."""

    def __init__(self, release, folder, env):
        self.release = release
        (its_input, self._calls), (self._replies, its_output) = _pipe(), _pipe()
        with its_input, its_output:
            streams = {"input": its_input, "output": its_output, "errors": sys.__stderr__}
            command = [release.python, APP / "caller.py"]
            self._process = forkserver.start(command, cwd=folder, env=env, preload=release.preload, **streams)

    def __getattr__(self, method):
        return partial(self._call, method)

    def __str__(self):
        return self.release.name

    def close(self):
        self._process.kill()
        self._process.wait()
        self._calls.close()
        self._replies.close()

    def wait_for_step(self, run_id, name, status):
        def found():
            return any((step["name"], step["status"]) == (name, status) for step in self.steps(run_id))

        wait_until(found, PATIENCE, f"step {name} of {run_id} to be {status}")

    def _call(self, method, *arguments, **options):
        print(json.dumps([method, arguments, options]), file=self._calls, flush=True)
        line = self._replies.readline()
        assert line, f"The {self} caller has exited."
        if "error" in (reply := json.loads(line)):
            raise Raised(reply["error"])
        return reply["value"]


class Receiver(ThreadingHTTPServer):
    """Of webhooks. It notes each, and answers with `status`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.status, self.received = f"http://127.0.0.1:{self.server_port}/", 204, []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server.status
            self.server.received.append({"id": self.headers["webhook-id"], "body": body, "answered": status})
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass


class Deployment(ExitStack):
    """Leaving it kills all that it started. Today's code touches the database only once it is told to."""

    def __init__(self, folder, database_url, lease_seconds):
        super().__init__()
        self.folder, self.database_url, self._started = folder, database_url, 0
        self._lease_seconds = lease_seconds
        self.redis = self.enter_context(Redis())
        self.producer = self.enter_context(producer_on(self.redis.url))
        self.receiver = self.enter_context(Receiver())
        threading.Thread(target=self.receiver.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(self.receiver.shutdown)
        self._engine = sa.create_engine(parse_url(database_url))
        self.callback(self._engine.dispose)

    def caller(self, release):
        return self.enter_context(closing(RemoteCaller(release, self.folder, self._env(release))))

    def worker(self, release):
        """Its name starts with its release's."""
        name = self._name(release)
        options = ["--agents", "agents", "--name", name, "--queues", f"agents,{release}"]
        return self._start(release, name, "worker", *options).wait_for(" ready")

    def gateway(self, release):
        """Its URL."""
        program = self._start(release, self._name(release), "serve", "--port", "0").wait_for(" ready at ")
        return re.search(r"ready at (\S+)", program.output)[1]

    def migrate(self):
        program = self._start(NEW, self._name(NEW), "migrate")
        assert program.process.wait(PATIENCE) == 0, program.output

    def shell(self, script, path):
        """Runs the script with the fleet's settings and today's code, and gives its output."""
        code = os.pathsep.join(str(package.parent) for package in NEW.packages)
        env = self._env(NEW) | {"PATH": path, "PYTHONPATH": code}
        return subprocess.check_output(["sh", "-ec", script], cwd=self.folder, env=env, text=True)

    def executions(self, run_id):
        """The calls of tools that began in the run and its members, such as `work@old`."""
        lines = (self.folder / "executions.log").read_text().splitlines()
        return [line.partition(" ")[2] for line in lines if line.startswith(f"{run_id} ")]

    def wait_for_execution(self, run_id, execution):
        wait_until(lambda: execution in self.executions(run_id), PATIENCE, f"{execution} in {run_id}")

    def let_go(self, run_id):
        """Its held tools return from now on, and its broken model works."""
        (self.folder / f"{run_id}.go").touch()

    def skip_backoff(self, run_id):
        self.sql("update aw_steps set due = 0 where status = 'delayed' and root_run_id = :run_id", run_id=run_id)

    def sql(self, statement, **values):
        with self._engine.begin() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    def _name(self, release):
        self._started += 1
        return f"{release}{self._started}"

    def _start(self, release, name, *arguments):
        command = [release.python, "-m", "agent_workers", *arguments]
        program = Program(command, self.folder, name, self._env(release), release.preload)
        self.callback(program.kill)
        return program

    def _env(self, release):
        settings = {
            "DATABASE_URL": self.database_url,
            "REDIS_URL": self.redis.url,
            "LEASE_SECONDS": str(self._lease_seconds),
            "WEBHOOK_HOSTS": "127.0.0.1",
            "WEBHOOK_SECRETS": json.dumps({"": "whsec_" + base64.b64encode(b"a secret for the test").decode()}),
        }
        return release.env | {f"AGENT_WORKERS_{name}": value for name, value in settings.items()}
