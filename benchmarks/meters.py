"""What processes have used."""

import contextlib
import os
import re
import time
from pathlib import Path

import psutil


def cpu_seconds(process):
    """With its children, living or ended, unless it is this process."""
    if process.pid == os.getpid():
        return time.process_time()
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):  # a child that ends meanwhile moves its time to the parent
            children = sum(sum(child.cpu_times()[:4]) for child in process.children())
            return children + sum(process.cpu_times()[:4])
        if not process.is_running():
            raise ProcessLookupError(f"Process {process.pid} ended while it was being measured.")


class CpuMeter:
    """The CPU that named groups of process ids use from now on."""

    def __init__(self, **groups):
        self._groups = {name: [psutil.Process(pid) for pid in pids] for name, pids in groups.items()}
        self._before = self._totals()

    def seconds(self):
        return {name: total - self._before[name] for name, total in self._totals().items()}

    def per_run(self, runs):
        """Milliseconds for a run: in all the groups together, and in each."""
        parts = {f"{name}_cpu_ms": seconds / runs * 1e3 for name, seconds in self.seconds().items()}
        return {"cpu_ms_per_run": sum(parts.values()), **parts}

    def _totals(self):
        return {name: sum(map(cpu_seconds, processes)) for name, processes in self._groups.items()}


def peak_rss_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
