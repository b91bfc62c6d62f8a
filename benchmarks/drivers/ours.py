"""This project, through its command line and its `Client`."""

import os
import re
import subprocess
import sys
from pathlib import Path

from agent_workers import Client
from benchmarks.fleet import Fleet
from tests.support.waiting import wait_until


class Ours(Fleet):
    packages = ("agent-core-workers", "celery", "openai")

    def concurrency(self, workload):
        return 250 if workload == "W3" else 16

    def start_worker(self, concurrency):
        name = f"worker-{len(self.workers)}"
        log = Path(f"{name}.log")
        command = [sys.executable, "-m", "agent_workers", "worker", "--agents=benchmarks.agents"]
        with log.open("w") as output:
            options = [f"--name={name}", f"--concurrency={concurrency}"]
            worker = self.spawn([*command, *options], stdout=output, stderr=subprocess.STDOUT)
        wait_until(lambda: worker.poll() is not None or re.search(r"\bready\b", log.read_text()), what=name)
        if worker.poll() is not None:
            sys.exit(log.read_text())
        return worker

    def connect(self):
        self.client = self.enter_context(Client())

    def submit(self, model, prompts):
        return [self.client.submit(model, prompt) for prompt in prompts]

    def result(self, handle):
        return handle.result().content


if __name__ == "__main__":
    os.environ["AGENT_WORKERS_DATABASE_URL"] = os.environ["DATABASE_URL"]
    os.environ["AGENT_WORKERS_REDIS_URL"] = os.environ["REDIS_URL"]
    Ours().main()
