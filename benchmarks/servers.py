"""The servers that only the benchmarks need."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.services import CACHE, NotInstalled, Server, free_port


class ModelServer(Server):
    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def command(self):
        return [sys.executable, Path(__file__).with_name("model_server.py"), str(self.port)]

    def answers(self):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/stats", trust_env=False).is_success
        return False


class Temporal(Server):
    """The development server on a SQLite file, tuned in Temporal's favour."""

    def __init__(self):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        self.program = shutil.which("temporal") or _install_temporal()

    def command(self):
        return [
            *(self.program, "server", "start-dev", "--headless", "--log-level=error", "--ip=127.0.0.1"),
            *(f"--port={self.port}", f"--http-port={free_port()}", f"--metrics-port={free_port()}"),
            *("--db-filename=state.db", "--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"),
            "--dynamic-config-value=frontend.enableServerVersionCheck=false",
            "--dynamic-config-value=system.enableActivityEagerExecution=true",
            "--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",  # else each hop waits 50 ms
        ]

    def answers(self):
        describe = [self.program, "operator", "namespace", "describe", "-n", "default", f"--address={self.address}"]
        return subprocess.run(describe, capture_output=True).returncode == 0


def _install_temporal():
    prefix = CACHE / "temporal"
    if not (prefix / "bin/temporal").exists():
        if not shutil.which("micromamba"):
            raise NotInstalled("Put the `temporal` command on PATH, or micromamba, which will install it.")
        create = ["micromamba", "create", "--quiet", "--yes", f"--prefix={prefix}", "--override-channels"]
        subprocess.run([*create, "--channel=conda-forge", "temporalio-cli=1.7"], check=True)
    return prefix / "bin/temporal"
