import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import redis

from agent_core import Agent, Model, Reply, RunEvent, RunResponseEvent
from agent_core.support.concurrency import in_thread
from agent_core.testing import ScriptedModel
from agent_workers import Unavailable
from agent_workers.client import direct
from agent_workers.ledger import reads
from agent_workers.testing import embedded
from agent_workers.transport.streams import wire
from agent_workers.transport.streams.writer import LiveBuffer, Writer
from tests.support.waiting import wait_until


class Halting(Model):
    """Streams one word, and the other once it may."""

    def __init__(self):
        super().__init__(id="halting")
        self.may_go_on = threading.Event()

    async def respond(self, request):
        request.on_text("One")
        await asyncio.wrap_future(in_thread(self.may_go_on.wait))
        request.on_text(" two")
        return Reply("One two")


def text_of(events):
    return [event.content for event in events if event.event is RunEvent.run_response_content]


def test_a_token_arrives_before_its_reply_ends_and_a_wiped_redis_costs_no_text(redis_server):
    model = Halting()
    with embedded(Agent(name="a", model=model), redis_url=redis_server.url) as client:
        events = client.submit("a", "Hi", stream=True).events()
        assert text_of([next(events), next(events)]) == ["One"]
        redis_server.restart()
        model.may_go_on.set()
        rest = list(events)
    assert text_of(rest) == [" two"]
    assert rest[-1].event is RunEvent.run_completed


def test_pieces_are_sent_in_batches_and_each_kind_counts_its_own_characters():
    writer = Writer(pool=None, events_ttl=60)
    writer.post = (posted := []).extend
    buffer = LiveBuffer(writer, SimpleNamespace(id=1, run_id="r"), after=1, effect=2, attempt=1, began=0)
    thinks, says = RunEvent.reasoning_content, RunEvent.run_response_content
    for kind, piece in [(thinks, "a"), (thinks, "b"), (says, "X"), (thinks, "c"), (says, "Y"), (says, "Z")]:
        buffer.emit(RunResponseEvent(event=kind, content=piece))
    buffer.flush()

    added = [[str(word).encode() for word in command[3:]] for command in posted if command[0] == "XADD"]
    lives = [wire.unpack(dict(zip(words[::2], words[1::2], strict=True))) for words in added]
    assert [(live.offset, live.event.content) for live in lives] == [(0, "ab"), (0, "X"), (2, "c"), (1, "YZ")]


def test_a_late_reader_gets_the_same_events_from_the_ledger_once_the_stream_is_gone(redis_url):
    with embedded(Agent(name="a", model=ScriptedModel("Hello there")), redis_url=redis_url) as client:
        run = client.submit("a", "Hi")
        live = list(run.events())
        with redis.from_url(redis_url) as server:
            # The reader may have had it all from the ledger, ahead of the worker's writes.
            [key] = wait_until(lambda: server.keys("aw:events:*"))
            wait_until(lambda: any(wire.closes(fields) for _, fields in server.xrange(key)))
            assert server.delete(key) == 1
        assert list(run.events()) == live
        assert list(run.events(after=live[0].id)) == live[1:]
        assert list(run.events(after=live[-1].id)) == []


def test_many_readers_share_a_few_connections(redis_url):
    model = Halting()
    with embedded(Agent(name="a", model=model), redis_url=redis_url) as client, redis.from_url(redis_url) as server:
        run, heard = client.submit("a", "Hi", stream=True), []

        def listen(_):
            return "".join(text_of(heard.append(event.content) or event for event in run.events()))

        with ThreadPoolExecutor(50) as pool:
            texts = pool.map(listen, range(50))
            wait_until(lambda: heard.count("One") == 50)
            blocked = wait_until(lambda: sum(connection["cmd"] == "xread" for connection in server.client_list()))
            model.may_go_on.set()
            assert set(texts) == {"One two"}
    assert blocked <= 8


def test_a_caller_who_waits_outlasts_an_outage_that_begins_as_the_run_ends(monkeypatch):
    def away_at_first(*arguments):
        monkeypatch.setattr(reads, "result", result)
        raise Unavailable("The database has just gone.")

    def follow_to_the_end(*arguments):
        model.may_go_on.set()
        return follow(*arguments)

    model, result, follow = Halting(), reads.result, direct.follow
    monkeypatch.setattr(reads, "result", away_at_first)
    monkeypatch.setattr(direct, "follow", follow_to_the_end)
    with embedded(Agent(name="a", model=model)) as client:
        assert client.submit("a", "Hi", stream=True).result(60).content == "One two"
