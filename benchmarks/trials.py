"""One contender on one workload, with a new database, an empty Redis and a new model server."""

import contextlib
import functools
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import redis
from uv import find_uv_bin

from benchmarks.servers import ModelServer, Temporal
from tests.support.services import CACHE, Postgres, Redis

ROOT = Path(__file__).resolve().parents[1]
DRIVERS = ROOT / "benchmarks/drivers"
DEADLINE_SECONDS = 240
LONGER_DEADLINES = {"W5": 900}
FILES_FOR_W5 = 11_000
"""The model server has a socket for each run."""
PEER_DRIVERS = {
    "dbos": "bare_dbos.py",
    "pydantic-dbos": "pydantic_ai_dbos.py",
    "temporal": "temporal.py",
    "agno": "agno_17.py",
    "loop": "plain_loop.py",
}
NO_TELEMETRY = {
    "AGNO_MONITOR": "false",
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "TEMPORAL_VERSION_CHECK_DISABLED": "1",
}


class TrialFailed(Exception):
    """A driver gave no figures. Its own account of why has gone to standard error."""


class Bench(contextlib.ExitStack):
    """The servers that every trial shares."""

    def __enter__(self):
        os.environ.update(NO_TELEMETRY)
        _, self.most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (self.most_files, self.most_files))  # every child inherits it
        with contextlib.ExitStack() as stack:
            self.postgres = stack.enter_context(Postgres(fsync=True))
            self.redis = stack.enter_context(Redis())
            self.push(stack.pop_all())
        return self

    def run(self, workload, contender, runs=None):
        """The `figures` that the contender's driver measured, and the `versions` that it used."""
        if workload == "W5" and self.most_files < FILES_FOR_W5:
            raise TrialFailed(f"`ulimit -Hn` is {self.most_files}, and W5 needs {FILES_FOR_W5}")
        command = _command(workload, contender) + ([str(runs)] if runs else [])
        with contextlib.ExitStack() as stack:
            model = stack.enter_context(ModelServer())
            servers = {"postgres": self.postgres, "redis": self.redis, "model": model}
            stack.callback(stack.enter_context(redis.from_url(self.redis.url)).flushall)
            environment = {
                **{name: value for name, value in os.environ.items() if not name.startswith("AGENT_WORKERS_")},
                "PYTHONPATH": str(ROOT),
                "DATABASE_URL": stack.enter_context(self.postgres.scratch_database()),
                "REDIS_URL": self.redis.url,
                "OPENAI_BASE_URL": model.url,
                "OPENAI_API_KEY": "unused",
            }
            if contender == "ours-handoff":
                environment["AGENT_WORKERS_LOCAL_HANDOFF"] = "true"
            if contender == "temporal":
                servers["temporal"] = stack.enter_context(Temporal())
                environment["TEMPORAL_ADDRESS"] = servers["temporal"].address
            environment["SERVER_PIDS"] = json.dumps({name: server.process.pid for name, server in servers.items()})
            return _drive(command, environment, LONGER_DEADLINES.get(workload, DEADLINE_SECONDS))


def _command(workload, contender):
    if contender in PEER_DRIVERS:
        driver = DRIVERS / PEER_DRIVERS[contender]
        return [_python_for(driver), driver, workload]
    return [sys.executable, DRIVERS / ("ours_in_process.py" if workload == "E" else "ours.py"), workload]


@functools.cache
def _python_for(driver):
    """The same Python as ours, in an environment with the dependencies that the driver's header pins."""
    environment = (CACHE / "peers" / driver.stem).resolve()
    sync = [find_uv_bin(), "sync", "--quiet", "--active", "--python", sys.executable, "--script", driver]
    # Without bytecode, a machine that sets PYTHONDONTWRITEBYTECODE would compile the peer again in every process.
    if subprocess.call([*sync, "--compile-bytecode"], env={**os.environ, "VIRTUAL_ENV": str(environment)}):
        raise TrialFailed(f"uv could not install what {driver.name} needs")
    return environment / "bin/python"


def _drive(command, environment, deadline):
    # An empty folder keeps a developer's .env out. A process group lets a driver's workers be ended with it.
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, process_group=0) as driver,
    ):
        try:
            output, _ = driver.communicate(timeout=deadline)
        except subprocess.TimeoutExpired:
            raise TrialFailed(f"not done in {deadline} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)
    if driver.returncode:
        raise TrialFailed(f"the driver exited with status {driver.returncode}")
    return json.loads(output.splitlines()[-1])
