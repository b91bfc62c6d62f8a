"""The commands that start processes of their own."""

import os
import re
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import httpx
import pytest

from agent_workers import Client
from agent_workers.settings import DEV_FILE
from tests.cli.terminal import COMMAND
from tests.support.fleet import Program, descendants, wait_until_gone
from tests.support.waiting import wait_until

DEV = ["dev", "--agents", "shop", "--workers", "1", "--port", "0", "--flower-port", "0"]
SHOP = """
import os
from agent_core import Agent, tool
from agent_core.testing import ScriptedModel, call

@tool(queue="gpu")
def render() -> str:
    print("Rendering")
    return "{version} " + os.environ["GREETING"]

agent = Agent(name="shop", tools=[render], model=ScriptedModel(call("render"), lambda ask: ask.messages[-1].text))
"""

pytestmark = pytest.mark.timeout(300)  # each starts several interpreters, which takes long on a busy machine


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments):
        started.append(Program([*COMMAND, *arguments], tmp_path, f"program{len(started)}", os.environ))
        return started[-1]

    Path("shop.py").write_text(SHOP.format(version="v1"))
    Path(".env").write_bytes("\ufeffGREETING=hello\r\n".encode())
    yield start
    for program in started:
        program.kill()


def test_dev_serves_and_reloads_and_survives_a_broken_edit_and_stops_it_all(start, cli):
    dev = start(*DEV).wait_for("Everything is ready")
    gateway, flower = re.findall(r"http://127.0.0.1:\d+", dev.output)
    with closing(Client(url=gateway)) as client:
        assert client.submit("shop", "Hi").result(60).content == "v1 hello"
    assert httpx.get(f"{flower}/healthcheck", trust_env=False, timeout=60).is_success
    dev.wait_for("dev-1 │ Rendering")
    assert "running in this folder already" in cli(*DEV).mistake

    Path("shop.py").write_text("def broken(:")
    dev.wait_for("Not reloaded: shop failed to import")
    assert cli("run", "shop", "Hi").out == "v1 hello\n"

    Path("shop.py").write_text(SHOP.format(version="v2"))
    dev.wait_for("Reloaded")
    wait_until(lambda: cli("run", "shop", "Hi").out == "v2 hello\n", 60)

    children = descendants(dev.process)
    with closing(Client(url=gateway)) as client:
        later = client.submit("shop", "Hi", start_at=timedelta(days=1))
    with httpx.stream("GET", f"{gateway}/v1/runs/{later.run_id}/events", trust_env=False, timeout=60) as stream:
        dev.process.terminate()
        stream.read()  # raises if the gateway is killed in the middle of the body
    assert dev.process.wait(60) == 0
    wait_until_gone(children)
    assert not DEV_FILE.exists()
    assert DEV_FILE.with_name("ledger.db").exists()


def test_a_killed_dev_leaves_no_process_and_its_file_misleads_nobody(start, cli):
    dev = start(*DEV).wait_for("Everything is ready")
    children = descendants(dev.process)

    dev.process.kill()

    wait_until_gone(children)
    assert "from a `dev` that was killed" in cli("run", "shop", "Hi").mistake
    Path("shop.py").write_text("import nonesuch")
    again = cli(*DEV)
    assert "The last `dev` here was killed" in again.out
    assert "No module named 'nonesuch'" in again.mistake
    assert not DEV_FILE.exists()


def test_a_worker_says_what_it_serves_and_what_it_does_not_and_little_else(start, redis_url):
    os.environ.update(AGENT_WORKERS_DATABASE_URL="sqlite:///ledger.db", AGENT_WORKERS_REDIS_URL=redis_url)
    worker = start("worker", "--agents", "shop.py", "--name", "w1").wait_for("in --queues.\n")

    worker.process.terminate()

    assert worker.process.wait(60) == 0
    assert worker.output.splitlines() == [
        "Worker w1 is ready with agents shop on queues agents.",
        "It doesn't serve gpu. Steps there need a worker with those in --queues.",
        "",
        "worker: Warm shutdown (MainProcess)",
    ]
