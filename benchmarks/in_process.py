"""Workload E: what a library costs with no workers, to import, to build an agent and to run one."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from time import process_time

from benchmarks import scenario
from benchmarks.report import report


async def lookup(key: str) -> str:
    """Look a key up."""
    return scenario.lookup(key)


def measure(packages, imports, build, run):
    """`imports` is a line of source, `build()` makes an agent, and `await run(agent, prompt)` gives its answer."""
    figures = {
        "import_s": _import_seconds(imports),
        "construct_us": statistics.median(timeit.repeat(build, number=1, repeat=200)) * 1e6,
        "cpu_ms_per_run": asyncio.run(_cpu_seconds_per_run(build(), run)) * 1e3,
    }
    report(figures, packages)


def _import_seconds(imports):
    probe = f"import time; start = time.perf_counter(); {imports}; print(time.perf_counter() - start)"
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        times = [float(subprocess.check_output([sys.executable, "-c", probe], env=environment)) for _ in range(4)]
    return statistics.median(times[1:])  # the first compiles the bytecode


async def _cpu_seconds_per_run(agent, run):
    costs = []
    for count in 20, 40, 40, 40:
        start = process_time()
        for prompt in scenario.prompts(count):
            scenario.check(scenario.TWO_CALLS, await run(agent, prompt))
        costs.append((process_time() - start) / count)
    return statistics.median(costs[1:])  # the first is the warm-up
