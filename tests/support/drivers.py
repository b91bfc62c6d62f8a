"""The `drive` fixture: one way to run an agent, which repeats a test under each driver."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import pytest
import sqlalchemy as sa
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import TypeAdapter

from agent_core import Memory, RunResponse, SqliteMemoryDb, SqliteStorage
from agent_core.errors import RunFailed
from agent_core.local.run import LocalRun
from agent_core.run.transcript import Transcript
from agent_core.support.engine import new_engine
from agent_core.values.outcomes import Outcome
from agent_core.values.records import Record
from tests.support.purity import advance_twice
from tests.support.services import Redis

SESSION = "s"
"""The session of runs that name none. Without an id, workers would start a new session each time."""

CONTENT = "RunResponseContent"
PATIENCE = 30


def reasoning_in(events):
    """The model's reasoning that a chat page would show in the end."""
    text = ""
    for event in events:
        if event.event == "ReasoningContentReset":
            text = event.content
        elif event.event == "ReasoningContent" and event.parent_run_id is None:
            text += event.content
    return text


@dataclass
class Streamed:
    events: list = field(default_factory=list)
    response: RunResponse | None = None
    error: Exception | None = None
    on_event: Callable | None = None

    def add(self, event):
        self.events.append(event)
        if self.on_event:
            self.on_event(event)

    @property
    def kinds(self):
        """The names of the run's own events, with each unbroken series of content or reasoning counted once."""
        names = [event.event for event in self.events if event.parent_run_id is None]
        pairs = zip([None, *names], names, strict=False)
        return [name for before, name in pairs if name != before or name not in (CONTENT, "ReasoningContent")]

    @property
    def text(self):
        """What a chat page would show in the end."""
        text = ""
        for event in self.events:
            if event.event == "RunContentReset":
                text = event.content
            elif event.event == CONTENT:
                text += event.content
        return text

    def of(self, kind):
        return [event for event in self.events if event.event == kind]


class Sync:
    on_workers = False
    side_by_side = False
    """Whether the calls of one reply overlap."""
    queues = frozenset()
    """The queues from which a task was taken."""
    refusal = ValueError
    """The exception for an agent that can't be run at all."""

    def __call__(self, agent, message="Hi", **options):
        return self._finish(agent, "run", message, **{"session_id": SESSION, **options})

    def stream(self, agent, message="Hi", **options):
        """Streams a run, with its intermediate steps. A failure is kept in the result, not raised."""
        return self._stream(agent, "run", message, **{"session_id": SESSION, **options})

    def resume(self, agent, paused, tools=None):
        return self._finish(agent, "continue_run", paused, updated_tools=tools)

    def resume_stream(self, agent, paused):
        return self._stream(agent, "continue_run", paused)

    def outwait(self, agent):
        """Runs an agent whose pause expires, to its end. In one process, only a late answer can reveal the expiry."""
        return self.resume(agent, self(agent))

    def offer(self, *children):
        """Registers agents that a tool will start as children. One process needs no registry."""

    def session(self, agent, session_id=SESSION):
        return (agent.storage or agent._local.storage).read(session_id)

    def stand_in(self, agent):
        """The object that has the agent's own methods, such as `print_response` and `get_user_memories`."""
        return agent

    def raised(self, kind):
        """The type with which an exception that isn't one of ours reaches the caller."""
        return kind

    def close(self):
        pass

    def _stream(self, agent, method, first, on_event=None, **options):
        streamed = Streamed(on_event=on_event)
        try:
            self._collect(streamed, agent, method, first, stream=True, stream_intermediate_steps=True, **options)
        except Exception as error:
            streamed.error = error
        streamed.response = agent.run_response
        return streamed

    def _finish(self, agent, method, first, **options):
        return getattr(agent, method)(first, **options)

    def _collect(self, streamed, agent, method, first, **options):
        for event in getattr(agent, method)(first, **options):
            streamed.add(event)


class Asyncio(Sync):
    side_by_side = True

    def _finish(self, agent, method, first, **options):
        return asyncio.run(self._call(agent, method, first, **options))

    def _collect(self, streamed, agent, method, first, **options):
        async def collect():
            async for event in await self._call(agent, method, first, **options):
                streamed.add(event)

        asyncio.run(collect())

    def _call(self, agent, method, first, **options):
        return getattr(agent, f"a{method}")(first, **options)


class Json(Asyncio):
    """Keeps nothing between two steps but JSON, as workers do, and delivers every outcome twice.

    It also checks that each decision depends only on the machine's arguments.
    """

    OUTCOME, RECORDS = TypeAdapter(Outcome), TypeAdapter(list[Record])

    def __init__(self):
        self._engine = new_engine(sa.make_url("sqlite://"))
        self._storage = SqliteStorage("sessions", db_engine=self._engine)
        self._memories = SqliteMemoryDb("memories", db_engine=self._engine)
        self._patch, feed = pytest.MonkeyPatch(), LocalRun.feed

        def feed_through_json(run, outcome):
            text = self.OUTCOME.dump_json(outcome)
            events = feed(self._reloaded(run), self.OUTCOME.validate_json(text))
            before = run.state.to_json(), len(run.transcript.records)
            assert feed(self._reloaded(run), self.OUTCOME.validate_json(text)) == []
            assert (run.state.to_json(), len(run.transcript.records)) == before
            return [type(event).model_validate_json(event.to_json()) for event in events]

        self._patch.setattr(LocalRun, "feed", feed_through_json)
        self._patch.setattr("agent_core.local.run.advance", advance_twice)

    def raised(self, kind):
        return RunFailed

    def close(self):
        self._patch.undo()
        self._engine.dispose()

    def _reloaded(self, run):
        run.state = type(run.state).model_validate_json(run.state.to_json())
        run.transcript = Transcript(self.RECORDS.validate_json(self.RECORDS.dump_json(run.transcript.records)))
        run._resolved = {}
        return run

    def _call(self, agent, method, first, **options):
        if agent._local.storage is not self._storage:
            agent._local.storage, agent._default_memory = self._storage, Memory(db=self._memories)
        return super()._call(agent, method, first, **options)


@pytest.fixture(scope="module")
def shared_worker(tmp_path_factory):
    from agent_workers.transport.embedded_redis import fake_redis
    from tests.support.celery_driver import Worker

    with ExitStack() as stack:
        database_url = f"sqlite:///{tmp_path_factory.mktemp('worker')}/ledger.db"
        yield Worker(stack, database_url, stack.enter_context(fake_redis()))


@pytest.fixture(scope="session")
def scenarios_database(postgres):
    with postgres.scratch_database(migrated=True) as url:
        yield url


@pytest.fixture(scope="module")
def postgres_worker(postgres, scenarios_database):
    """Like `shared_worker`, but on real Redis and PostgreSQL. An extra worker's ledger is on PostgreSQL too."""
    from tests.support.celery_driver import Worker

    with ExitStack() as stack:
        spare_database = partial(postgres.scratch_database, migrated=True)
        yield Worker(stack, scenarios_database, stack.enter_context(Redis()).url, spare_database)


@pytest.fixture
def both_paths(monkeypatch):
    """Fails the test if one of PostgreSQL's shortcuts stores anything other than the portable transition does."""
    from tests.support.both_paths import BothPaths

    yield (check := BothPaths(monkeypatch))
    assert check.differences == []


@pytest.fixture(params=["sync", "asyncio", "json", "celery", "parts"])
def drive(request, monkeypatch):
    """The last two are Celery workers.

    "celery" is on Redis and PostgreSQL, and compares each shortcut with the portable transition. "parts" is on
    SQLite, and stores every state as it stores a large one.
    """
    if request.param == "celery":
        request.getfixturevalue("both_paths")
    if request.param == "parts":
        monkeypatch.setattr("agent_workers.ledger.states.LARGE", -1)
    if request.param in ("celery", "parts"):
        from tests.support.celery_driver import Celery  # here, so that other tests never load Celery

        driver = Celery(request.getfixturevalue("postgres_worker" if request.param == "celery" else "shared_worker"))
    else:
        driver = {"sync": Sync, "asyncio": Asyncio, "json": Json}[request.param]()
    yield driver
    driver.close()


@pytest.fixture
def spans(monkeypatch):
    """A function that returns the finished spans. The global provider can be set only once, so this patches it."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return lambda: list(exporter.get_finished_spans())
