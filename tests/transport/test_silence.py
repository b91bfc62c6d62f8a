"""Connections to Redis that stay open and carry nothing. A short `socket_timeout` stands in for our 5 s."""

import queue
import signal
from contextlib import closing
from types import SimpleNamespace

import pytest
import redis

from agent_core import RunStatus
from agent_workers.transport.broker import Broker
from agent_workers.transport.streams.hub import Hub, Watch
from tests.celery.support import CELERY, PATIENCE, WORKER, ask, producer_on
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

AGENTS = """
    import time
    from pathlib import Path

    from agent_core import Agent
    from agent_core.testing import ScriptedModel, call
    from agent_workers import ToolContext

    def linger(context: ToolContext) -> str:
        Path("lingering").touch()
        while not context.cancelled:
            time.sleep(0.02)
        return "left"

    quick = Agent(name="quick", model=ScriptedModel("Done"))
    slow = Agent(name="slow", model=ScriptedModel(call("linger"), "Done"), tools=[linger])
"""

THEIR_APP = """
    from celery import Celery

    from agent_workers import install
    from agent_workers.transport import link

    link.TIMEOUTS["socket_timeout"] = 1  # the app's own sockets have none
    app = Celery("theirs", broker="{url}", backend="{url}")
    install(app, "agents")
"""


class ChoosyProxy(Proxy):
    """It can silence single connections, as a NAT forgets those that are idle."""

    def __init__(self, url):
        super().__init__(url)
        self._carried = {}

    def silence_those_with(self, command):
        self._call(lambda: self._silenced.update(link for link, data in self._carried.items() if command in data))

    async def _pump(self, link, reader, writer):
        async def read(size):
            data = await reader.read(size)
            self._carried.setdefault(link, bytearray()).extend(data)
            return data

        await super()._pump(link, SimpleNamespace(read=read), writer)


@pytest.fixture
def proxy(redis_url):
    with ChoosyProxy(redis_url) as started:
        yield started


@pytest.fixture
def fleet(tmp_path, postgres_url, redis_url, proxy):
    """Its programs reach Redis through the proxy, and its client directly."""
    with Fleet(tmp_path, postgres_url, redis_url, agents="agents") as started:
        started.set(redis_url=f"{proxy.url}?socket_timeout=1")
        started.write(AGENTS)
        yield started


def use_every_connection(app):
    assert wait_until(lambda: app.control.ping(limit=1), PATIENCE)
    assert ask(app, "quick", message="Hi").delay().get(PATIENCE)["content"] == "Done"


@pytest.mark.parametrize(("whose", "pool"), [("agent_workers", "threads"), ("theirs", "prefork")])
def test_a_worker_goes_on_after_a_silence_and_stops_during_the_next(fleet, proxy, redis_url, whose, pool):
    fleet.write(THEIR_APP.format(url=proxy.url), "theirs")
    worker = fleet.start(*CELERY, "-A", whose, *WORKER, "-P", pool, "-c", "1").wait_for(" ready")
    with producer_on(redis_url) as app:
        use_every_connection(app)
        proxy.silence()
        assert fleet.client.submit("quick", "Hi").result(PATIENCE).content == "Done"
        use_every_connection(app)

    proxy.silence()
    worker.process.terminate()
    assert worker.process.wait(PATIENCE) == 0


def test_a_worker_notices_when_only_a_connection_on_which_it_listens_is_silent(fleet, proxy, redis_url):
    fleet.worker("only")
    with producer_on(redis_url) as app:
        use_every_connection(app)
        proxy.silence_those_with(b"BRPOP")
        proxy.silence_those_with(b"PSUBSCRIBE")
        run = fleet.client.submit("quick", "Hi")
        assert run.result(PATIENCE).content == "Done"
        assert wait_until(lambda: app.control.ping(limit=1), PATIENCE)

        task = ask(app, "slow", message="Hi").delay()
        wait_until((fleet.folder / "lingering").exists, PATIENCE)
        task.revoke()
        assert fleet.client.get(task.id).result(PATIENCE).status is RunStatus.cancelled


def test_sigterm_ends_a_worker_that_is_answering_a_command_while_no_connection_works(fleet, proxy, redis_url):
    worker = fleet.worker("only")
    with producer_on(redis_url) as app:
        use_every_connection(app)
        worker.process.send_signal(signal.SIGSTOP)
        app.control.ping(timeout=0.2)
    proxy.partition()
    worker.process.send_signal(signal.SIGCONT)
    worker.wait_for("Dropped the connections")
    worker.process.terminate()
    assert worker.process.wait(PATIENCE) == 0


def test_under_install_a_connection_that_was_still_being_opened_is_freed_too(fleet, proxy, redis_url):
    opening = """
    @app.task(name="open")
    def open_a_connection():
        import pathlib, time

        pathlib.Path("started").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.02)
        with app.connection_for_write() as connection:
            connection.ensure_connection(interval_start=0)
        return "opened"
    """
    fleet.write(THEIR_APP.format(url=proxy.url) + opening, "theirs")
    fleet.start(*CELERY, "-A", "theirs", *WORKER, "-P", "threads").wait_for(" ready")
    with producer_on(redis_url) as app:
        task = app.send_task("open")
        wait_until((fleet.folder / "started").exists, PATIENCE)
        proxy.partition()
        before = set(proxy._open)
        (fleet.folder / "go").touch()
        wait_until(lambda: set(proxy._open) - before, PATIENCE)
        proxy.silence()
        proxy.heal()
        assert task.get(PATIENCE) == "opened"


def test_one_silent_connection_condemns_the_rest_of_its_pool(proxy):
    with closing(Broker(f"{proxy.url}?socket_timeout=1", 1)) as broker:
        pool = broker.redis.connection_pool
        first, *others = [pool.get_connection() for _ in range(4)]
        proxy.silence()
        first.send_command("PING")
        with pytest.raises(redis.TimeoutError):
            first.read_response()
        for connection in others:
            with pytest.raises(redis.ConnectionError):  # at once, where silence would be a TimeoutError
                connection.read_response()
        assert broker.redis.ping()


def test_a_reader_gets_live_events_again_after_a_silence(proxy, redis_url):
    inbox = queue.SimpleQueue()
    with closing(Broker(f"{proxy.url}?socket_timeout=1", 1)) as broker, redis.from_url(redis_url) as server:
        (hub := Hub(broker)).add(watch := Watch("stream", inbox.put))
        server.xadd("stream", {"said": "before"})
        inbox.get(timeout=PATIENCE)
        proxy.silence()
        server.xadd("stream", {"said": "after"})
        assert inbox.get(timeout=PATIENCE)[-1][1] == {b"said": b"after"}
        hub.remove(watch)
