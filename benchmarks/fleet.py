"""A contender that has workers, as the workloads see it."""

import contextlib
import json
import os
import subprocess
import sys

from benchmarks.meters import CpuMeter
from benchmarks.report import report
from benchmarks.workloads import WORKLOADS, batch


class Fleet(contextlib.ExitStack):
    """A driver supplies `submit(job, prompts)` giving handles, and `result(handle)` giving text.

    It makes its client in `prepare()` or in `connect()`.
    Its script is also its worker, through `work()`, unless it overrides `start_worker` and `wait_until_ready`.
    """

    packages = ()
    """Whose versions go into the results."""

    def __init__(self, workload):
        super().__init__()
        self.workload, self.workers = workload, []

    @classmethod
    def main(cls):
        match sys.argv[1:]:
            case ["worker", workload]:
                cls(workload).work()
            case [workload, *runs]:
                with cls(workload) as fleet:
                    report(fleet.measure(*map(int, runs)), cls.packages)

    def measure(self, runs=None):
        plan = WORKLOADS[self.workload]
        self.prepare()
        self.workers = [self.start_worker(number) for number in range(plan.workers)]
        for number in range(plan.workers):
            self.wait_until_ready(number)
        self.connect()
        batch(self, plan.warm_up, 40)
        return plan.measure(self, plan.job, runs or plan.runs)

    def prepare(self):
        """Called before the workers start."""

    def connect(self):
        """Called once the workers are ready."""

    def cpu_meter(self):
        servers = {name: [pid] for name, pid in json.loads(os.environ["SERVER_PIDS"]).items()}
        return CpuMeter(workers=[worker.pid for worker in self.workers], caller=[os.getpid()], **servers)

    def start_worker(self, number):
        command = [sys.executable, sys.argv[0], "worker", self.workload]
        return self.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def wait_until_ready(self, number):
        if "ready\n" not in self.workers[number].stdout:
            sys.exit("A worker did not start.")

    def spawn(self, command, **options):
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.kill)
        return process


def serve_until_dismissed():
    """Tell the driver that this worker is ready, then block for as long as the driver lives."""
    print("ready", flush=True)
    sys.stdin.read()
