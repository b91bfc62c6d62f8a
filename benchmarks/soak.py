"""Puts many runs through one worker, and samples its memory, threads and connections. Linux only.

python -m benchmarks.soak --runs 20000
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from agent_core import Agent
from agent_core.testing import ScriptedModel, call
from agent_workers import RunRequest
from tests.support.fleet import Fleet
from tests.support.services import Postgres, Redis

BATCH = 100
SAMPLES = 20
ALLOWED_GROWTH = 1.1
"""Of the second half's peak over the first half's, in which pools and caches fill."""


def look_up(order: int) -> str:
    return f"Order {order} has shipped."


clerk = Agent(name="clerk", model=ScriptedModel(call("look_up", order=7), "It has shipped."), tools=[look_up])
handoff = call("transfer_task_to_clerk", task_description="Find order 7", expected_output="A line")
leader = Agent(name="leader", model=ScriptedModel(handoff, "It has shipped."), team=[clerk])
AGENTS = [clerk, leader]


class Sample(NamedTuple):
    memory_mb: float
    threads: int
    sockets: int
    files: int

    @classmethod
    def of(cls, pid):
        process = Path(f"/proc/{pid}")
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        descriptors = list((process / "fd").iterdir())
        sockets = sum(descriptor.is_socket() for descriptor in descriptors)
        memory = round(int(status["VmRSS"].split()[0]) / 1024, 1)
        return cls(memory, int(status["Threads"]), sockets, len(descriptors) - sockets)


def run_batch(client, number):
    """Every run calls a tool. Half of them stream, a tenth share a session in pairs, and a twentieth are teams."""
    requests = [
        RunRequest("Where is it?", stream=index % 2 == 0, session_id=f"{number}-{index // 2}" if index < 10 else None)
        for index in range(BATCH)
    ]
    handles = client.submit_many("clerk", requests[:-5]) + client.submit_many("leader", requests[-5:])
    for handle in client.as_completed(handles, timeout=600):
        assert handle.result().content == "It has shipped."


def soak(fleet, runs):
    worker, started, batches = fleet.worker("soaked", agents="benchmarks.soak"), time.monotonic(), runs // BATCH
    print("runs", "seconds", *Sample._fields, "load", sep="\t")
    for number in range(1, batches + 1):
        run_batch(fleet.client, number)
        if number % max(batches // SAMPLES, 1) == 0:
            sample, seconds = Sample.of(worker.process.pid), round(time.monotonic() - started)
            print(number * BATCH, seconds, *sample, f"{os.getloadavg()[0]:.1f}", sep="\t", flush=True)
            yield sample


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20_000)
    if (runs := parser.parse_args().runs) < 2 * BATCH:
        parser.error(f"--runs must be at least {2 * BATCH}")
    with (
        Postgres() as postgres,
        Redis() as redis,
        tempfile.TemporaryDirectory() as folder,
        Fleet(folder, postgres.url, redis.url) as fleet,
    ):
        samples = list(soak(fleet, runs))
    half = len(samples) // 2
    series = dict(zip(Sample._fields, zip(*samples, strict=True), strict=True))
    late = {name: max(values[half:]) for name, values in series.items()}
    late["threads"] = min(series["threads"][half * 3 // 2 :])  # spare threads come and go, and a leak raises the floor
    grown = [name for name, values in series.items() if late[name] > max(values[:half]) * ALLOWED_GROWTH]
    if grown:
        sys.exit(f"Still growing in the second half: {', '.join(grown)}.")
    print("Flat.")


if __name__ == "__main__":
    main()
