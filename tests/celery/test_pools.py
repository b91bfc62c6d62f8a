"""`celery -A agent_workers worker` on each pool, and how it drains."""

import subprocess

import psutil
import pytest
import redis

from agent_core import Agent
from agent_core.testing import ScriptedModel
from agent_workers.celery_app.app import create_node
from agent_workers.settings import Settings
from agent_workers.testing import embedded
from tests.celery.support import CELERY, PATIENCE, WORKER, ask, producer_on
from tests.support.fixtures import needs
from tests.support.fleet import Fleet
from tests.support.services import Postgres, Redis, free_port
from tests.support.waiting import wait_until

AGENTS = """
    import asyncio
    import os
    import threading
    import time
    from pathlib import Path

    from agent_core import Agent
    from agent_core.testing import ScriptedModel, call

    def hold() -> str:
        where = "main" if threading.current_thread() is threading.main_thread() else "thread"
        Path("begun").write_text(f"{os.getpid()} {where}")
        while not Path("release").exists():
            time.sleep(0.02)
        return "released"

    async def doze() -> None:
        Path("begun").write_text(f"{os.getpid()} loop")
        await asyncio.Event().wait()

    dozer = Agent(name="dozer", model=ScriptedModel(call("doze"), "Done"), tools=[doze])
    holder = Agent(name="holder", model=ScriptedModel(call("hold"), "Done"), tools=[hold])
    plain = Agent(name="plain", model=ScriptedModel("Hello"))
"""

POOLS = {"threads": (), "prefork": ("-P", "prefork", "-c", "2"), "solo": ("-P", "solo")}


def start_worker(fleet, pool="threads", **settings):
    fleet.write(AGENTS)
    fleet.set(agents="agents", **settings)
    return fleet.start(*CELERY, "-A", "agent_workers", *WORKER, *POOLS[pool]).wait_for(" ready")


def hold(fleet, agent="holder"):
    run, begun = fleet.client.submit(agent, "Hi"), fleet.folder / "begun"
    pid, where = wait_until(lambda: begun.exists() and begun.read_text(), PATIENCE).split()
    return run, int(pid), where


def tool_steps(run):
    return [(step.status, step.attempt) for step in run.steps() if step.kind == "tool"]


@pytest.mark.parametrize("pool", POOLS)
def test_a_step_that_outlasts_the_drain_is_handed_back_and_the_worker_exits(fleet, pool):
    worker = start_worker(fleet, pool, drain_seconds=0.3, lease_seconds=600)
    with producer_on(fleet.redis_url) as app:
        later = ask(app, "plain", message="Hi").apply_async(countdown=3600).id
    worker.wait_for(later)
    run, pid, where = hold(fleet)
    ran_in = {"threads": (True, "thread"), "prefork": (False, "main"), "solo": (True, "main")}
    assert (pid == worker.process.pid, where) == ran_in[pool]
    children = psutil.Process(worker.process.pid).children()
    worker.process.terminate()
    assert worker.process.wait(PATIENCE) == 0
    assert tool_steps(run) in ([("ready", 1)], [("delayed", 1)])  # the latter if it got the step's new message itself
    assert not psutil.wait_procs(children, PATIENCE)[1]
    assert "Traceback" not in worker.output
    with redis.from_url(fleet.redis_url) as server:
        assert later in str(server.lrange("agents", 0, -1))


@pytest.mark.parametrize("pool", ["threads", "solo"])
def test_every_submit_in_hand_is_returned_though_the_step_stops_when_it_is_handed_back(fleet, pool):
    worker = start_worker(fleet, pool, drain_seconds=1.5)
    with producer_on(fleet.redis_url) as app:
        later = [ask(app, "plain", message="Hi").apply_async(countdown=3600).id for _ in range(100)]
    worker.wait_for(later[-1])
    hold(fleet, "dozer")
    worker.process.terminate()
    assert worker.process.wait(PATIENCE) == 0
    with redis.from_url(fleet.redis_url) as server:
        waiting = str(server.lrange("agents", 0, -1))
    assert [task for task in later if task not in waiting] == []


@pytest.mark.parametrize("drain_seconds", [0.01, 2])
def test_a_submit_that_arrives_as_the_worker_stops_is_not_lost(fleet, drain_seconds):
    worker = start_worker(fleet, drain_seconds=drain_seconds)
    hold(fleet)
    with producer_on(fleet.redis_url) as app:
        worker.process.terminate()
        worker.wait_for("Warm shutdown")
        app.control.ping(timeout=0.1, limit=1)  # Celery leaves its loop for this, with a BRPOP unanswered
        task = ask(app, "plain", message="Hi").delay()
        assert worker.process.wait(PATIENCE) == 0
        (fleet.folder / "release").touch()
        start_worker(fleet)
        assert task.get(PATIENCE)["content"] == "Hello"


@pytest.mark.parametrize("pool", ["prefork", "solo"])
def test_a_step_that_ends_within_the_drain_is_committed(fleet, pool):
    worker = start_worker(fleet, pool, drain_seconds=600)
    run, *_ = hold(fleet)
    worker.process.terminate()
    worker.wait_for("Warm shutdown")
    (fleet.folder / "release").touch()
    assert worker.process.wait(PATIENCE) == 0
    assert tool_steps(run) == [("completed", 1)]


def test_a_database_outage_only_delays_a_submit(redis_url, tmp_path):
    with Postgres() as database, Fleet(tmp_path, database.url, redis_url) as fleet, producer_on(redis_url) as app:
        worker = start_worker(fleet)
        database.stop()
        task = ask(app, "plain", message="Hi").delay()
        worker.wait_for(task.id)
        database.start()
        assert task.get(PATIENCE)["content"] == "Hello"


@pytest.mark.parametrize(("pool", "drain"), [("threads", 0.01), ("threads", 1), ("prefork", 1), ("solo", 1)])
def test_a_stopping_worker_returns_a_submit_that_waits_for_the_database(redis_url, tmp_path, pool, drain):
    with Postgres() as database, Fleet(tmp_path, database.url, redis_url) as fleet, producer_on(redis_url) as app:
        worker = start_worker(fleet, pool, drain_seconds=drain)
        database.stop()
        task = ask(app, "plain", message="Hi").delay()
        worker.wait_for(task.id).process.terminate()
        assert worker.process.wait(PATIENCE) == 0
        database.start()
        successor = Agent(name="plain", model=ScriptedModel("Later"))
        with embedded(successor, database_url=database.url, redis_url=redis_url):
            assert task.get(PATIENCE)["content"] == "Later"


@pytest.mark.parametrize("pool", POOLS)
def test_a_step_that_waits_for_the_database_does_not_keep_its_worker_from_stopping(redis_url, tmp_path, pool):
    with Postgres() as database, Fleet(tmp_path, database.url, redis_url) as fleet, producer_on(redis_url) as app:
        worker = start_worker(fleet, pool, drain_seconds=1)
        database.stop()
        worker.wait_for(app.send_task("agent_workers.run", ["a step"], queue="agents").id).process.terminate()
        assert worker.process.wait(PATIENCE) == 0
        assert "Traceback" not in worker.output


class RedisWithTls(Redis):
    def prepare(self):
        self.tls_port, self.certificate = free_port(), self.folder / "cert.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
        names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(["openssl", *request.split(), *names], cwd=self.folder, check=True, capture_output=True)

    def command(self):
        files = ["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem", "--tls-auth-clients", "no"]
        return [*super().command(), "--tls-port", str(self.tls_port), *files]


def test_rediss_works_and_checks_the_certificate():
    needs("openssl")
    with RedisWithTls() as server:
        url = f"rediss://127.0.0.1:{server.tls_port}/0"
        trusting = embedded(
            Agent(name="a", model=ScriptedModel("Hi")), redis_url=f"{url}?ssl_ca_certs={server.certificate}"
        )
        with trusting, producer_on(server.url) as app:
            assert ask(app, "a", message="Hi").delay().get(PATIENCE)["content"] == "Hi"

        with create_node(Settings(redis_url=url), [], owns_process=False).app as app:
            for connect in (lambda: app.connection().channel(), lambda: app.backend.client.ping()):
                with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
                    connect()
