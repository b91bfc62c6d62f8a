"""The `serve` command as a process, and the examples of docs/http.md against it."""

import re
import subprocess
import sys

import httpx
import pytest

from agent_workers import SetupError
from agent_workers.cli.serve import serve
from tests.docs.page import ROOT, Page
from tests.support import forkserver
from tests.support.fixtures import needs
from tests.support.fleet import Fleet
from tests.support.mock_openai import ANSWER, mock_openai

PAGE = Page(ROOT / "docs/http.md")


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```$", PAGE.text, re.MULTILINE | re.DOTALL)[1]


def test_the_manuals_examples_each_make_a_run_and_sigterm_stops_the_gateway(tmp_path, postgres_url, redis_url):
    needs("curl", "node")
    examples = [
        (["sh", "-ec", block("sh")], '"status":"COMPLETED"'),
        (["node", "--input-type=module", "--eval", block("js")], f"COMPLETED {ANSWER}\n"),
        ([sys.executable, "-c", PAGE.program], f"{ANSWER}\n{ANSWER}\n"),
    ]
    with mock_openai() as model, Fleet(tmp_path, postgres_url, redis_url, api_keys='{"acme": "s3cret"}') as fleet:
        fleet.env |= model
        fleet.write(PAGE.files["support.py"], "support")
        fleet.preload = forkserver.WORKERS_AND_OPENAI
        fleet.worker("worker", agents="support", wait=False)
        gateway = fleet.start(sys.executable, "-m", "agent_workers", "serve", "--port", "0").wait_for("is ready")
        url = re.search(r"http://\S+", gateway.output)[0]
        env = fleet.env | {"GATEWAY": url, "KEY": "s3cret"}

        for command, expected in examples:
            assert expected in subprocess.check_output(command, cwd=tmp_path, env=env, text=True, timeout=90)

        runs = httpx.get(f"{url}/v1/runs", headers={"Authorization": "Bearer s3cret"}).json()["items"]
        assert [run["status"] for run in runs] == ["COMPLETED"] * 4
        gateway.process.terminate()
        gateway.process.wait(30)
        assert gateway.output == f"The gateway is ready at {url}\n"


@pytest.fixture
def keyless(monkeypatch, tmp_path, closed_port):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AGENT_WORKERS_API_KEYS", raising=False)
    monkeypatch.setenv("AGENT_WORKERS_DATABASE_URL", "sqlite:///ledger.db")
    monkeypatch.setenv("AGENT_WORKERS_REDIS_URL", f"redis://127.0.0.1:{closed_port}")


def test_an_address_other_than_loopback_needs_keys(keyless, closed_port):
    with pytest.raises(SetupError, match="AGENT_WORKERS_API_KEYS"):
        serve(host="0.0.0.0", port=closed_port)


def test_a_port_that_is_taken_is_named(keyless, closed_port):
    with pytest.raises(SetupError, match=f"port {closed_port}: .*in use"):
        serve(port=closed_port)
