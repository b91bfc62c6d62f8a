"""A contender that has workers, as the workloads see it."""

import contextlib
import subprocess
import sys

from benchmarks.report import report
from benchmarks.scenario import TWO_CALLS
from benchmarks.workloads import WORKLOADS, batch


class Fleet(contextlib.ExitStack):
    """A driver supplies `connect()`, `submit(model, prompts)` giving handles, and `result(handle)` giving text.

    Its script is also its worker, through `work(concurrency)`, unless it overrides `start_worker`.
    """

    packages = ()
    """Whose versions go into the results."""

    def __init__(self):
        super().__init__()
        self.workers = []

    def concurrency(self, workload):
        """Runs at once in each worker; by default, room for them all."""
        return 500

    def start_worker(self, concurrency):
        command = [sys.executable, sys.argv[0], "worker", str(concurrency)]
        worker = self.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if "ready\n" not in worker.stdout:
            sys.exit("A worker did not start.")
        return worker

    def spawn(self, command, **options):
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.kill)
        return process

    def main(self):
        match sys.argv[1:]:
            case ["worker", concurrency]:
                self.work(int(concurrency))
            case [workload]:
                report(self._measure(workload), self.packages)

    def _measure(self, workload):
        measure, workers = WORKLOADS[workload]
        with self:
            for _ in range(workers):
                self.workers.append(self.start_worker(self.concurrency(workload)))
            self.connect()
            batch(self, TWO_CALLS, 40)  # the warm-up
            return measure(self)


def serve_until_dismissed():
    """Tell the driver that this worker is ready, then block for as long as the driver lives."""
    print("ready", flush=True)
    sys.stdin.read()
