"""This project, through its command line and its `Client`."""

import os
import re
import subprocess
import sys
from pathlib import Path

from agent_workers import Client
from benchmarks.fleet import Fleet
from tests.support.waiting import wait_until

CONCURRENCY = {"W1": 64, "W2": 64, "W3": 250, "W4": 64, "W5": 5000, "W6": 64}


class Ours(Fleet):
    packages = ("agent-core-workers", "celery", "openai")

    def start_worker(self, number):
        command = [sys.executable, "-m", "agent_workers", "worker", "--agents=benchmarks.agents"]
        options = [f"--name=worker-{number}", f"--concurrency={CONCURRENCY[self.workload]}"]
        with Path(f"worker-{number}.log").open("w") as log:
            return self.spawn([*command, *options], stdout=log, stderr=subprocess.STDOUT)

    def wait_until_ready(self, number):
        worker, log = self.workers[number], Path(f"worker-{number}.log")
        wait_until(lambda: worker.poll() is not None or re.search(r"\bready\b", log.read_text()), 90, log.stem)
        if worker.poll() is not None:
            sys.exit(log.read_text())

    def connect(self):
        self.client = self.enter_context(Client())

    def submit(self, job, prompts):
        return [self.client.submit(job, prompt) for prompt in prompts]

    def result(self, handle):
        return handle.result().content


if __name__ == "__main__":
    os.environ["AGENT_WORKERS_DATABASE_URL"] = os.environ["DATABASE_URL"]
    os.environ["AGENT_WORKERS_REDIS_URL"] = os.environ["REDIS_URL"]
    Ours.main()
