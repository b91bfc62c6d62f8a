"""Holds many event streams open on one gateway process, and reports its memory and connections.

    python -m benchmarks.open_streams [STREAMS]

Each stream follows a run of its own. The runs wait for a worker, which starts once all the streams are open.
"""

from __future__ import annotations

import asyncio
import re
import resource
import sys
import tempfile
import time
from urllib.parse import urlsplit

import psutil

from tests.support.fleet import Fleet
from tests.support.services import Postgres, Redis

AGENTS = """
from agent_core import Agent
from agent_core.testing import ScriptedModel

agent = Agent(name="story", model=ScriptedModel("word " * 50, seconds_per_word=0.02))
"""
IDLE_SECONDS = 20
"""Long enough for a heartbeat on every stream."""


class Meter:
    def __init__(self, pid: int, fleet: Fleet) -> None:
        self._process = psutil.Process(pid)
        self._ports = {"Redis": urlsplit(fleet.redis_url).port, "PostgreSQL": urlsplit(fleet.database_url).port}
        self._began, self._cpu = time.monotonic(), self._cpu_seconds()

    def report(self, stage: str) -> None:
        peers = [each.raddr.port for each in self._process.net_connections() if each.raddr]
        connections = ", ".join(f"{peers.count(port)} to {name}" for name, port in self._ports.items())
        seconds, cpu = time.monotonic() - self._began, self._cpu_seconds() - self._cpu
        print(
            f"{stage:<9} {self._process.memory_info().rss / 1e6:.0f} MB, {self._process.num_threads()} threads, "
            f"{len(peers)} connections ({connections}), {cpu:.1f} s of CPU in {seconds:.1f} s",
            flush=True,
        )
        self._began, self._cpu = time.monotonic(), self._cpu_seconds()

    def _cpu_seconds(self) -> float:
        return float(sum(self._process.cpu_times()[:2]))


async def open_stream(port: int, run_id: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"GET /v1/runs/{run_id}/events HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
    await reader.readuntil(b"\r\n\r\n")
    return reader, writer


async def measure(fleet: Fleet, count: int) -> None:
    runs = fleet.client.submit_many("story", ["Go"] * count, stream=True)
    gateway = fleet.start(sys.executable, "-m", "agent_workers", "serve", "--port", "0").wait_for("is ready")
    port = int(re.findall(r"127.0.0.1:(\d+)", gateway.output)[0])
    meter = Meter(gateway.process.pid, fleet)
    meter.report("Started")

    streams = await asyncio.gather(*(open_stream(port, run.run_id) for run in runs))
    meter.report("Opened")
    await asyncio.sleep(IDLE_SECONDS)
    meter.report("Idle")

    fleet.worker("worker", wait=False)
    bodies = await asyncio.gather(*(reader.read() for reader, _ in streams))
    meter.report("Finished")
    whole = sum(b": ping" in body and body.count(b"event: RunCompleted") == 1 for body in bodies)
    events = sum(body.count(b"\nevent: ") for body in bodies)
    print(f"{whole:,} of {count:,} streams had a heartbeat and their ending; {events:,} events in all.")
    for _, writer in streams:
        writer.close()


def main(count: int = 1000) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        postgres.scratch_database() as database_url,
        Redis() as redis,
        Fleet(folder, database_url, redis.url) as fleet,
    ):
        fleet.write(AGENTS)
        asyncio.run(measure(fleet, count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
