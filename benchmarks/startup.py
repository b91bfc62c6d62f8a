"""How long the commands take to start: `python -m benchmarks.startup`."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from agent_core import Agent
from agent_core.testing import ScriptedModel
from agent_workers import Client
from agent_workers.settings import PREFIX
from agent_workers.testing import embedded
from tests.support.services import Postgres, Redis

ROUNDS = 7
LIBRARIES = "httpx, psycopg, pydantic, pydantic_settings, redis, sqlalchemy"
"""What a client needs. The unit of the targets is a process that imports these, and ends."""
TARGETS = {"help": 0.5, "runs_list": 1.7, "dev": 6}

COMMAND = Path(sys.executable).with_name("agent-workers")
LISTED = 20
AGENT = """
from agent_core import Agent, OpenAIChat
from agent_core.testing import ScriptedModel

hosted = Agent(name="hosted", model=OpenAIChat(api_key="unused"))  # never run: a worker loads its HTTP client at once
scripted = Agent(name="scripted", model=ScriptedModel("Hello"))
"""


class Took(NamedTuple):
    seconds: float
    cpu_seconds: float


def to_its_end(command, env, expected=""):
    before, start = os.times(), time.perf_counter()
    printed = subprocess.check_output(command, env=env, text=True)
    seconds, after = time.perf_counter() - start, os.times()
    assert re.search(expected, printed, re.DOTALL), printed
    return Took(seconds, after.children_user + after.children_system - before.children_user - before.children_system)


def dev_until_ready(env):
    """In an empty folder, so that `dev` makes its tables too. A run and a request to Flower then prove it ready."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shop.py").write_text(AGENT)
        command = [COMMAND, "dev", "--agents", "shop", "--port", "0", "--flower-port", "0"]
        start, printed = time.perf_counter(), ""
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as dev:
            try:
                while "Everything is ready" not in printed:
                    printed += dev.stdout.readline() or sys.exit(f"`dev` didn't start: {printed}")
                seconds, parent = time.perf_counter() - start, psutil.Process(dev.pid)
                cpu = sum(sum(each.cpu_times()[:2]) for each in (parent, *parent.children(recursive=True)))
                gateway, flower = re.findall(r"http://127.0.0.1:\d+", printed)
                with closing(Client(url=gateway)) as client:
                    assert client.submit("scripted", "Hi").result(60).content == "Hello"
                httpx.get(f"{flower}/healthcheck", trust_env=False, timeout=60).raise_for_status()
            finally:
                dev.terminate()
                dev.communicate()
    return Took(seconds, cpu)


def one_round(servers):
    # Without bytecode files, every start would compile our modules again, as no installed copy does.
    env = {name: value for name, value in os.environ.items() if not name.startswith((PREFIX, "PYTHONDONTWRITE"))}
    on_servers = env | {PREFIX + name.upper(): url for name, url in servers.items()}
    return {
        "libraries": to_its_end([sys.executable, "-c", f"import {LIBRARIES}"], env),
        "help": to_its_end([COMMAND, "--help"], env, "Commands:"),
        "runs_list": to_its_end([COMMAND, "runs", "list"], on_servers, f"(completed.*?){{{LISTED}}}"),
        "dev": dev_until_ready(env),
    }


def main():
    with Postgres() as postgres, Redis() as redis:
        servers = {"database_url": postgres.url, "redis_url": redis.url}
        with embedded([Agent(name="scripted", model=ScriptedModel("Hello"))], **servers) as client:
            for run in client.submit_many("scripted", ["Hi"] * LISTED):
                run.result()
        one_round(servers)  # fills the caches of files and bytecode
        rounds = [one_round(servers) for _ in range(ROUNDS)]
    medians = {
        name: Took(*map(statistics.median, zip(*(each[name] for each in rounds), strict=True))) for name in rounds[0]
    }
    results, unit = {}, medians["libraries"]
    for name, took in medians.items():
        figures = took._asdict()
        if name in TARGETS:
            figures |= {"ratio": took.seconds / unit.seconds, "target": TARGETS[name]}
            figures["cpu_ratio"] = took.cpu_seconds / unit.cpu_seconds  # `dev` spreads its CPU over five processes
        results[name] = {figure: round(value, 2) for figure, value in figures.items()}
        print(name, results[name])
    Path(__file__).with_name("startup.json").write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
