"""Real sentinels, and a master that dies or is demoted."""

import queue
import sys
from contextlib import closing

import httpx
import pytest
import redis
from celery import Celery

from agent_core import RunEvent
from agent_core.values.gate import Gate
from agent_workers import SetupError, Unavailable
from agent_workers.transport.broker import Broker
from agent_workers.transport.counts import totals
from agent_workers.transport.streams.hub import Hub, Watch
from tests.celery.support import CELERY, PATIENCE, WORKER, ask
from tests.support.fleet import Fleet
from tests.support.sentinel import MASTER_NAME, Sentinel
from tests.support.services import free_port
from tests.support.waiting import wait_until

AGENTS = """
    import asyncio
    from pathlib import Path

    from agent_core import Agent, Model, Reply, tool
    from agent_core.testing import ScriptedModel, call

    class Halting(Model):
        async def respond(self, request):
            request.on_text("One")
            while not Path("released").exists():
                await asyncio.sleep(0.02)
            request.on_text(" two")
            return Reply("One two")

    @tool(rate_limit="100/minute")
    def limited() -> str:
        return "passed"

    halting = Agent(name="halting", model=Halting(id="halting"))
    quick = Agent(name="quick", model=ScriptedModel(call("limited"), "Done"), tools=[limited])
"""

THEIR_APP = """
    from celery import Celery

    from agent_workers import install

    options = {options}
    app = Celery("theirs", broker={hosts}, backend=";".join({hosts}))
    app.conf.update(broker_transport_options=options, result_backend_transport_options=options)
    install(app, "agents")
"""
OPTIONS = {"master_name": MASTER_NAME, "sentinel_kwargs": {"password": "hush&2"}}


@pytest.fixture
def sentinel():
    with Sentinel(password="hush@1", sentinel_password="hush&2", down_after=2) as started:
        yield started


@pytest.fixture
def fleet(sentinel, tmp_path, postgres_url):
    """The first sentinel of its URL is down."""
    url = f"sentinel://:hush%401@127.0.0.1:{free_port()}/0;{sentinel.url}"
    with Fleet(tmp_path, postgres_url, url, agents="agents") as started:
        started.write(AGENTS)
        yield started


def through_celery(sentinel):
    sentinel.wait_for_switch()  # Celery's own producer gives up on a demoted master
    with Celery(broker=sentinel.hosts, backend=sentinel.hosts, set_as_current=False) as app:
        app.conf.update(broker_transport_options=OPTIONS, result_backend_transport_options=OPTIONS)
        try:
            return ask(app, "quick", message="Hi").delay().get(PATIENCE)["content"]
        finally:
            app.backend.remove_pending_result = lambda result: result


def completed_runs(fleet):
    with closing(Broker(fleet.redis_url, 1)) as broker:
        return totals(broker).get(("runs", "quick", "completed"), 0)


@pytest.mark.parametrize("master", ["killed", "demoted"])
def test_runs_streams_limits_counters_and_results_go_on_across_a_failover(sentinel, fleet, master):
    worker = fleet.worker("only")
    assert fleet.client.submit("quick", "Hi").result(PATIENCE).content == "Done"
    wait_until(lambda: completed_runs(fleet) == 1)
    events = fleet.client.submit("halting", "Hi", stream=True).events()
    assert [next(events).content for _ in range(2)][-1] == "One"

    sentinel.fail_over(kill=master == "killed")
    if master == "demoted":
        sentinel.rejoin()

    assert fleet.client.submit("quick", "Hi").result(PATIENCE).content == "Done"
    assert sentinel.master.ask("KEYS", "aw:limits*")
    (fleet.folder / "released").touch()
    assert [event.content for event in events if event.event is RunEvent.run_response_content] == [" two"]
    assert through_celery(sentinel) == "Done"
    wait_until(lambda: completed_runs(fleet) == 3)
    assert "hush" not in worker.output
    assert "Traceback" not in worker.output


def test_an_app_of_the_users_flower_and_the_commands_find_the_new_master(sentinel, fleet):
    port = free_port()
    fleet.write(THEIR_APP.format(hosts=fleet.redis_url.partition("?")[0].split(";"), options=OPTIONS), "theirs")
    flower = fleet.start(sys.executable, "-m", "agent_workers", "flower", "--port", port)
    fleet.start(*CELERY, "-A", "theirs", *WORKER, "-E", "-P", "threads").wait_for(" ready")
    flower.wait_for("ready at")

    sentinel.fail_over(kill=False)
    sentinel.rejoin()
    sentinel.replica.ask("CLIENT KILL", "TYPE", "pubsub")  # as a sentinel does when it demotes a master

    assert through_celery(sentinel) == "Done"
    assert "Done" in fleet.cli("run", "quick", "Hi").stdout
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE) as http:

        def flower_sees_a_run():
            fleet.client.submit("quick", "Hi").result(PATIENCE)
            return http.get("/api/tasks").json()

        wait_until(flower_sees_a_run, PATIENCE)
        lengths = http.get("/api/queues/length").json()["active_queues"]
        assert {each["name"] for each in lengths} >= {"agents"}
        page = http.get("/broker").text
        assert f"master_name={MASTER_NAME}" in page
        assert "hush" not in page


def test_a_mistake_about_the_sentinels_is_named(sentinel):
    mistakes = {
        sentinel.url.replace(MASTER_NAME, "other"): "knows no master named 'other'",
        sentinel.url.replace("hush%262", "wrong"): "The sentinel at .* invalid username-password",
        sentinel.url + "&min_other_sentinels=1": "knows 0 other sentinels",
        f"redis://:hush%262@127.0.0.1:{sentinel.sentinels[0].port}/0": "is a sentinel. Use sentinel://",
    }
    for url, cause in mistakes.items():
        with closing(Broker(url, 1)) as broker, pytest.raises((SetupError, Unavailable), match=cause) as refusal:
            broker.check()
        assert "hush" not in str(refusal.value)


def test_the_hub_reads_on_where_a_new_master_gives_lower_ids(redis_server):
    inbox = queue.SimpleQueue()
    with closing(Broker(redis_server.url, 1)) as broker, redis.from_url(redis_server.url) as server:
        (hub := Hub(broker)).add(watch := Watch("stream", inbox.put))
        server.xadd("stream", {"from": "the old master"}, id="9-0")
        assert inbox.get(timeout=PATIENCE) == [(b"9-0", {b"from": b"the old master"})]

        redis_server.restart()
        server.xadd("stream", {"from": "the new master"}, id="5-0")
        assert inbox.get(timeout=PATIENCE) == [(b"5-0", {b"from": b"the new master"})]
        hub.remove(watch)


def test_a_server_that_is_read_only_for_a_while_and_loses_its_scripts_only_delays_a_limit(redis_server):
    gate = Gate(key="tool", rate="5/minute")
    with closing(Broker(redis_server.url, 1)) as broker, redis.from_url(redis_server.url) as server:
        assert broker.meter.take(gate, 0)
        server.replicaof("127.0.0.1", free_port())
        with pytest.raises(redis.ConnectionError, match="read-only replica"):
            broker.meter.take(gate, 0)

        server.replicaof("NO", "ONE")
        server.script_flush()
        assert broker.meter.take(gate, 0)
        assert broker.room(gate)[0] == 3
