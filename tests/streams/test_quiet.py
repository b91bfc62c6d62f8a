"""Many readers of silent streams. The tests count queries and keys, and time nothing."""

import asyncio
import multiprocessing
import queue
import threading
import time
from contextlib import ExitStack, closing
from functools import partial

import pytest
import redis

from agent_core import Agent, RunEvent, RunStatus
from agent_core.errors import UnknownRun
from agent_core.support.concurrency import in_thread, shared_loop
from agent_core.testing import ScriptedModel, call
from agent_workers import Client, Unavailable
from agent_workers.ledger import progress, reads
from agent_workers.testing import embedded
from agent_workers.transport.broker import Broker
from agent_workers.transport.streams import followers, hub, poller, wire
from agent_workers.transport.streams.hub import Hub, Watch
from tests.support.waiting import wait_until

PATIENCE = 60


@pytest.fixture(autouse=True)
def prompt_polls(monkeypatch):
    for name in ("_TICK_SECONDS", "_FIRST_POLL_SECONDS", "_MAX_POLL_SECONDS"):
        monkeypatch.setattr(poller, name, 0.02)
    monkeypatch.setattr(followers, "_CANCEL_GRACE", 0.01)
    monkeypatch.setattr(hub, "_BLOCK_SECONDS", 0.1)


@pytest.fixture(params=["postgres", "sqlite"])
def client(request, tmp_path, redis_url):
    """It has no worker, and its messages to Redis are lost."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else f"sqlite:///{tmp_path}/ledger.db"
    with Client(database_url=url, redis_url=redis_url) as client:
        client._backend.broker.publish = lambda *_: None
        yield client


def spy(monkeypatch, owner, name):
    calls, plain = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or plain(*arguments))
    return calls


def waiting(client):
    return len(poller._polls.get(client._backend.ledger, ()))


def test_quiet_readers_share_one_query_and_only_those_of_a_changed_run_read(client, monkeypatch):
    async def events_of(run_id):
        return [event.event async for event in client._backend.aevents(run_id, None)]

    def start(follow):
        return [asyncio.run_coroutine_threadsafe(follow(run.run_id), shared_loop()) for run in runs]

    runs = client.submit_many("a", ["Hi"] * 100)
    streams, waits = start(events_of), start(lambda run_id: client._backend.await_(run_id, None))
    wait_until(lambda: waiting(client) == 200)
    polls, own_reads = spy(monkeypatch, progress, "of"), spy(monkeypatch, reads, "run")

    wait_until(lambda: sum(len(keys) == 100 for _, keys in polls) >= 3)
    assert own_reads == []

    runs[7].cancel()
    assert streams[7].result(PATIENCE) == [RunEvent.run_cancelled]
    assert waits[7].result(PATIENCE).response.status is RunStatus.cancelled
    assert {run_id for *_, run_id in own_reads} == {runs[7].run_id}

    for each in streams + waits:
        each.cancel()
    wait_until(lambda: client._backend.ledger not in poller._polls)


def test_one_query_takes_more_runs_than_a_statement_may_have_parameters(client):
    run = client._backend.run(client.submit("a", "Hi").run_id)
    assert progress.of(client._backend.ledger, [*range(70_000), run.id]) == {run.id: (RunStatus.pending, 0)}


def test_without_redis_a_run_and_its_member_are_followed_step_by_step(monkeypatch):
    def hold(number: int) -> str:
        """Waits for the test."""
        return f"{number}: {gate.acquire(timeout=PATIENCE)}"

    def skip_to(number, events):
        return next(event for event in events if event.tool and event.tool.tool_args == {"number": number})

    gate = threading.Semaphore(0)
    aide = Agent(
        name="aide", model=ScriptedModel(call("hold", number=1), call("hold", number=2), "Helped."), tools=[hold]
    )
    transfer = call("transfer_task_to_aide", task_description="Help", expected_output="A word")
    monkeypatch.setattr(Hub, "_xread", lambda *_: time.sleep(0.01) or ())
    with embedded(Agent(name="lead", model=ScriptedModel(transfer, "Led."), team=[aide])) as client:
        run = client.submit("lead", "Go", stream=True, stream_intermediate_steps=True)
        of_run = run.events()
        of_member = client.get(skip_to(1, of_run).run_id).events()
        calls = [in_thread(partial(skip_to, 2, events)) for events in (of_run, of_member)]
        wait_until(lambda: waiting(client) == 2)
        gate.release()
        assert [each.exception(PATIENCE) for each in calls] == [None, None]
        assert run.status() is RunStatus.running
        gate.release()
        assert [list(events)[-1].event for events in (of_run, of_member)] == [RunEvent.run_completed] * 2


def test_a_reader_learns_that_its_run_is_gone(client):
    run = client.submit("a", "Hi")
    events = in_thread(lambda: list(run.events()))
    wait_until(lambda: waiting(client))
    with client._backend.ledger.connect() as connection:
        connection.exec_driver_sql("DELETE FROM aw_runs")
    assert isinstance(events.exception(PATIENCE), UnknownRun)


def test_readers_outlast_an_outage_and_raise_any_other_error(client, monkeypatch):
    def fail(*_):
        raise next(errors, RuntimeError("Broken."))

    run, errors = client.submit("a", "Hi"), iter([Unavailable("Away.")] * 3)
    events = in_thread(lambda: list(run.events()))
    wait_until(lambda: waiting(client))
    monkeypatch.setattr(client._backend.ledger, "fetch", fail)
    assert str(events.exception(PATIENCE)) == "Broken."


@pytest.mark.parametrize("client", ["postgres"], indirect=True)  # SQLite's locks don't survive a fork
def test_a_forked_child_polls_for_itself(client):
    def in_the_child():
        events = in_thread(lambda: list(run.events()))
        wait_until(lambda: waiting(client) and client._backend.shared.hub._watches)
        run.cancel()
        assert events.result(PATIENCE)[-1].event is RunEvent.run_cancelled

    run, child = client.submit("a", "Hi"), multiprocessing.get_context("fork").Process(target=in_the_child)
    with pytest.MonkeyPatch.context() as patch, ExitStack() as parents:
        patch.setattr(poller, "_FIRST_POLL_SECONDS", 1000)  # so that the parent's poller is idle at the fork
        parents.enter_context(poller.Poll(client._backend.ledger, (), bool, print))
        patch.undo()
        child.start()
        child.join()
    assert child.exitcode == 0


@pytest.fixture
def crowded(redis_server, monkeypatch):
    """A hub with 200 streams that have gone quiet, and the inbox that they share."""
    monkeypatch.setattr(hub, "_LIVELY_SECONDS", 0)
    with closing(Broker(redis_server.url, 1)) as broker:
        crowded, inbox = Hub(broker), queue.SimpleQueue()
        watches = [Watch(f"stream{number}", inbox.put) for number in range(200)]
        for watch in watches:
            crowded.add(watch)
        wait_until(lambda: not crowded._lively)
        monkeypatch.setattr(hub, "_LIVELY_SECONDS", 1000)
        yield crowded, inbox
        for watch in watches:
            crowded.remove(watch)
        wait_until(lambda: not (crowded._reads_lively or crowded._reads_quiet))


def ids(inbox):
    return [message_id for message_id, _ in inbox.get(timeout=PATIENCE)]


def test_a_lively_stream_is_read_without_the_quiet_ones(crowded, redis_url, monkeypatch):
    crowded, inbox = crowded
    with redis.from_url(redis_url) as server:
        assert [server.xadd("stream0", {"token": "first"})] == ids(inbox)
        asked = spy(monkeypatch, crowded, "_xread")
        for _ in range(20):
            assert [server.xadd("stream0", {"token": "next"})] == ids(inbox)
    after_the_first = [since for _, since in asked if since.get("stream0", hub._START) != hub._START]
    assert set(map(len, after_the_first)) == {2}  # with the bell


def test_a_quiet_stream_is_read_from_its_start_for_a_new_watch_and_on_a_new_master(crowded, redis_server, monkeypatch):
    (crowded, inbox), late = crowded, queue.SimpleQueue()
    monkeypatch.setattr(hub, "_LIVELY_SECONDS", 0)
    with redis.from_url(redis_server.url) as server:
        assert [server.xadd("stream0", {"from": "the old master"}, id="9-0")] == ids(inbox)
        wait_until(lambda: not crowded._lively)
        crowded.add(watch := Watch("stream0", late.put))
        assert ids(late) == [b"9-0"]
        wait_until(lambda: not crowded._lively)

        redis_server.restart()
        assert [server.xadd("stream0", {"from": "the new master"}, id="5-0")] == ids(inbox) == ids(late)
    crowded.remove(watch)


def test_the_hub_leaves_a_small_pool_a_connection_for_writes(redis_url, monkeypatch):
    with closing(Broker(f"{redis_url}?max_connections=2", 1)) as broker:
        small = Hub(broker)
        asked = spy(monkeypatch, small, "_xread")
        watches = [Watch(f"stream{number}", print) for number in range(hub._FEW + 1)]
        for watch in watches:
            small.add(watch)
        wait_until(lambda: any(len(since) > len(watches) for _, since in asked))
        assert not small._reads_quiet
        assert broker.redis.set("written", 1)
        for watch in watches:
            small.remove(watch)
        wait_until(lambda: not small._reads_lively)


def test_a_caller_who_awaits_endings_in_turn_is_woken_only_by_those_and_rings_no_bell(redis_url, monkeypatch):
    monkeypatch.setattr(hub, "_LINGER_SECONDS", PATIENCE)
    with closing(Broker(redis_url, 1)) as broker:
        shared, inbox, rung = Hub(broker), queue.SimpleQueue(), spy(monkeypatch, broker, "send")
        shared.add(watch := Watch("stream", inbox.put, until=wire.closes))
        for _ in range(2):
            token = broker.redis.xadd("stream", {"token": "text"})
            wait_until(lambda token=token: watch.seen == hub.position(token))
            assert [broker.redis.xadd("stream", {"closes": 1})] == ids(inbox)
            wait_until(lambda: not shared._watches)
            assert watch.is_over
            shared.add(watch)
        monkeypatch.setattr(hub, "_LINGER_SECONDS", 0)
        shared.remove(watch)
        wait_until(lambda: not shared._reads_lively)
        assert not rung


@pytest.mark.parametrize("is_async", [False, True])
def test_the_stream_tells_of_an_ending_that_follows_an_answered_pause(client, monkeypatch, is_async):
    monkeypatch.setattr(poller, "_FIRST_POLL_SECONDS", 10 * PATIENCE)
    backend, run_id = client._backend, client.submit("agent", "Hello").run_id
    stream, added = wire.stream_key(backend.run(run_id)), spy(monkeypatch, backend.shared.hub, "add")
    backend.broker.redis.xadd(stream, {"closes": 1})
    waited = in_thread(lambda: asyncio.run(backend.await_(run_id, None)) if is_async else backend.wait(run_id, None))
    wait_until(lambda: len(added) == 2)
    backend.cancel(run_id)
    backend.broker.redis.xadd(stream, {"closes": 1})
    assert waited.result(PATIENCE).response.status is RunStatus.cancelled
