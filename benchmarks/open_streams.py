"""What open streams cost one gateway process, and whether that meets the targets.

    python -m benchmarks.open_streams [--streams 1000 10000] [--readers events wait ai-sdk]

Each stream follows a run of its own. The streams are quiet three times: while their runs are pending, in mid-run, and
resting. In between, a worker takes all the runs further. In mid-run the gateway is killed, and all its readers connect
to a new one at once. It needs Linux.
"""

import argparse
import asyncio
import contextlib
import json
import re
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

from agent_core import Agent, Model, Reply, ToolContext, tool
from agent_core.testing import ScriptedModel, call
from agent_workers import Client
from agent_workers.ledger import keys
from agent_workers.ledger.database import Ledger
from benchmarks.meters import cpu_seconds
from tests.support.fleet import Fleet
from tests.support.services import Postgres, Redis

HERE = "benchmarks.open_streams"
CPU_STREAMS, MOST_CPU_PERCENT = 1000, 3
MEMORY_STREAMS, MOST_MB = 10_000, 600
QUIET_SECONDS = 15
"""One heartbeat of every stream."""
SETTLE_SECONDS = 5
WORDS = "word " * 25
TOKENS = 100


@tool(queue="tools")
def rest(context: ToolContext) -> str:
    """Waits for the benchmark's signal."""
    return context.wait_for("go on")


class Clock(Model):
    """Streams the time, ten times a second."""

    async def respond(self, request):
        said = []
        for _ in range(TOKENS):
            await asyncio.sleep(0.1)
            said.append(f"<{time.time()}>")
            request.on_text(said[-1])
        return Reply("".join(said))


AGENTS = [
    Agent(name="story", model=ScriptedModel([WORDS, call("rest")], WORDS, seconds_per_word=0.02), tools=[rest]),
    Agent(name="clock", model=Clock(id="clock"), queue="clock"),
]


class Reader:
    """One way to follow a run. `start` and `resume` give a request's credential, its target and its body."""

    ending: bytes
    has_heartbeat = True

    def __init__(self, client, key, user):
        self.user, self.key = user, key
        self.prepare(client)

    def start(self):
        return self.resume()


class Events(Reader):
    """`/events`, with a stored key."""

    ending = b"event: RunCompleted"

    def prepare(self, client):
        self.run_id = client.submit("story", "Go", stream=True).run_id

    def resume(self):
        return self.key, f"GET /v1/runs/{self.run_id}/events", ""


class Wait(Reader):
    """`?wait=`, with a browser's token."""

    ending, has_heartbeat = b'"status":"COMPLETED"', False

    def prepare(self, client):
        self.token = client.token(user_id=self.user, agents=["story"], seconds=3600)
        self.run_id = client.submit("story", "Go", stream=True, user_id=self.user).run_id

    def resume(self):
        return self.token, f"GET /v1/runs/{self.run_id}?wait=3600", ""


class AiSdk(Reader):
    """The AI SDK's stream, with a browser's token."""

    ending = b'"type":"finish"'

    def prepare(self, client):
        self.token = client.token(user_id=self.user, agents=["story"], seconds=3600)

    def start(self):
        message = {"id": "first", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
        return self.token, "POST /v1/agents/story/ai-sdk", json.dumps({"id": "chat", "messages": [message]})

    def resume(self):
        return self.token, "GET /v1/agents/story/ai-sdk/chat/stream", ""


READERS = {"events": Events, "wait": Wait, "ai-sdk": AiSdk}


class Trial:
    def __init__(self, fleet, servers):
        self.fleet, self.servers = fleet, servers
        fleet.callback(self.disconnect)
        self.quiet_percents, self.connections, self.peak_mb = [], [], 0
        with contextlib.closing(Ledger(fleet.database_url)) as ledger:
            self.key = keys.create(ledger, "", "benchmark", "admin")

    async def run(self, kind, count):
        """Returns how many of the streams reached their end."""
        await self.stop(self.fleet.worker("registering", agents=HERE))
        self.start_gateway()
        with Client(url=f"http://127.0.0.1:{self.port}", api_key=self.key) as client:
            readers = [kind(client, self.key, f"user-{number}") for number in range(count)]
        await self.open_all("Opening", [reader.start() for reader in readers])
        await self.quiet("pending")
        await self.work("agents", count, "aw_steps WHERE queue = 'tools'")

        self.gateway.kill()
        await asyncio.gather(*self.bodies, return_exceptions=True)
        self.disconnect()
        self.start_gateway()
        await self.open_all("Opening on a new gateway", [reader.resume() for reader in readers])
        await self.quiet("in mid-run")
        await self.one_lively_run()
        await self.work("agents,tools", count, "aw_runs WHERE agent = 'story' AND place IS NULL")
        await self.quiet("resting")

        self.fleet.client.signal("go on", "Rested.")
        await self.work("agents,tools", count, "aw_runs WHERE agent = 'story' AND closing_entry IS NOT NULL")
        ended = await asyncio.gather(*self.bodies)
        return sum(body.count(kind.ending) == 1 and (b": ping" in body) == kind.has_heartbeat for body in ended)

    def disconnect(self):
        while self.connections:
            self.connections.pop().close()

    def start_gateway(self):
        self.gateway = self.fleet.start(sys.executable, "-m", "agent_workers", "serve", "--port", "0")
        self.port = int(re.findall(r"127.0.0.1:(\d+)", self.gateway.wait_for("is ready").output)[0])

    async def send(self, credential, target, body=""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.connections.append(writer)
        head = f"{target} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer {credential}\r\n"
        writer.write(f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        return reader

    async def open_all(self, stage, requests):
        """Leaves a task for each response's bytes in `bodies`."""
        with self.stage(stage):
            streams = await asyncio.gather(*(self.send(*request) for request in requests))
            self.bodies = [asyncio.create_task(stream.read()) for stream in streams]
            for _ in range(5):  # a wait sends nothing when it opens, but these requests queue behind its work
                await (await self.send(self.key, "GET /v1/runs/none?wait=1")).read()
                await (await self.send(self.key, "GET /v1/models")).read()
            await asyncio.sleep(SETTLE_SECONDS)

    async def quiet(self, state):
        with self.stage(f"Quiet, {state}") as percents:
            await asyncio.sleep(QUIET_SECONDS)
        early = [body.result() for body in self.bodies if body.done()]
        assert not early, f"{len(early):,} streams have ended before their runs, one of them with {early[0][-300:]}"
        self.quiet_percents.append(percents["gateway"])

    async def work(self, queues, count, rows):
        """Runs a worker until there are that many of these rows."""
        with self.stage("Events flow"), psycopg.connect(self.fleet.database_url, autocommit=True) as database:
            worker = self.fleet.worker(f"worker-{time.time_ns()}", "--queues", queues, agents=HERE, wait=False)
            while database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0] < count:
                assert worker.process.poll() is None, worker.output
                await asyncio.sleep(1)
            await self.stop(worker)

    async def one_lively_run(self):
        worker, delays = self.fleet.worker("clock", "--queues", "clock", agents=HERE), []
        with self.stage("One lively run beside them"):
            run = self.fleet.client.submit("clock", "Go", stream=True)
            stream = await self.send(self.key, f"GET /v1/runs/{run.run_id}/events")
            async for line in stream:
                if b'"event":"RunResponseContent"' in line:
                    delays += [(time.time() - float(said)) * 1e3 for said in re.findall(rb"<([\d.]+)>", line)]
        await self.stop(worker)
        assert len(delays) == TOKENS
        print(f"    A token's delay: {statistics.median(delays):.1f} ms at the median, {max(delays):.0f} ms at most")

    async def stop(self, worker):
        """Its sweeps would add to PostgreSQL's CPU while the streams are quiet."""
        await asyncio.sleep(1)  # for its last writes to Redis
        worker.kill()
        await asyncio.sleep(SETTLE_SECONDS)

    @contextlib.contextmanager
    def stage(self, name):
        """Prints what the block cost. Once it has ended, the dict has each process's CPU, in percent of a core."""
        gateway = psutil.Process(self.gateway.process.pid)
        processes, percents = {"gateway": gateway, **self.servers}, {}
        began, before = time.monotonic(), {each: cpu_seconds(process) for each, process in processes.items()}
        yield percents
        seconds = time.monotonic() - began
        percents |= {each: (cpu_seconds(process) - before[each]) / seconds * 100 for each, process in processes.items()}
        peak_mb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{gateway.pid}/status").read_text())[1]) * 1024 / 1e6
        self.peak_mb = max(self.peak_mb, peak_mb)
        cpu = ", ".join(f"{each} {percent:4.1f}%" for each, percent in percents.items())
        memory = f"{gateway.memory_info().rss / 1e6:.0f} MB, peak {peak_mb:.0f}"
        print(f"  {name:<27}{seconds:4.0f} s  {cpu}  {memory}, {gateway.num_threads()} threads", flush=True)


def measure(postgres, name, count):
    """Returns a line for each target that applies, and whether it is met."""
    print(f"{count:,} readers. {READERS[name].__doc__}", flush=True)

    async def in_a_fleet(*places):
        with Fleet(*places) as fleet:
            trial = Trial(fleet, {"PostgreSQL": psutil.Process(postgres.process.pid), "Redis": redis_process})
            return trial, await trial.run(READERS[name], count)

    with tempfile.TemporaryDirectory() as folder, postgres.scratch_database() as database_url, Redis() as redis:
        redis_process = psutil.Process(redis.process.pid)
        trial, whole = asyncio.run(in_a_fleet(folder, database_url, redis.url))
    verdicts, cpu = {f"{whole:,} reached their end": whole == count}, max(trial.quiet_percents)
    if count == CPU_STREAMS:
        verdicts[f"at most {cpu:.1f}% of a core while quiet (target: under {MOST_CPU_PERCENT})"] = (
            cpu < MOST_CPU_PERCENT
        )
    if count == MEMORY_STREAMS:
        verdicts[f"{trial.peak_mb:.0f} MB at the peak (target: under {MOST_MB})"] = trial.peak_mb < MOST_MB
    return {f"{name}, {count:,} readers: {line}": is_met for line, is_met in verdicts.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--streams", type=int, nargs="+", default=[CPU_STREAMS, MEMORY_STREAMS])
    parser.add_argument("--readers", choices=READERS, nargs="+", default=READERS)
    asked, verdicts = parser.parse_args(), {}
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < (needed := max(asked.streams) + 200):
        sys.exit(f"This needs {needed:,} open files, and `ulimit -Hn` allows {most_files:,}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with Postgres() as postgres:
        for count in asked.streams:
            for name in asked.readers:
                verdicts |= measure(postgres, name, count)
    for line, is_met in verdicts.items():
        print("met   " if is_met else "MISSED", line)
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    main()
