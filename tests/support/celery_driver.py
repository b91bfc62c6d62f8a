"""The scenarios' driver that runs an agent on a Celery worker."""

from contextlib import ExitStack, contextmanager, nullcontext

import pytest
from celery.signals import task_received

from agent_core import Agent, RunStatus
from agent_core.errors import RunFailed
from agent_core.testing import ScriptedModel
from agent_core.values.memories import DEFAULT_USER
from agent_workers import Client, Settings
from agent_workers.celery_app.app import create_node
from agent_workers.errors import SetupError
from agent_workers.ledger import directory
from agent_workers.registry import DEFAULT_QUEUE, Registry
from agent_workers.testing import embedded, worker_thread
from agent_workers.transport.streams import poller
from tests.support.drivers import PATIENCE, SESSION, Streamed
from tests.support.waiting import wait_until


class Worker:
    """What `embedded` starts, opened up so that many tests share one start-up and each brings its own agent."""

    def __init__(self, stack, database_url, redis_url, spare_database=None):
        """`spare_database()` gives the URL for an agent that needs a worker of its own. Unset: SQLite."""
        self._spare_database = spare_database
        self._settings = Settings(_env_file=None, database_url=database_url, redis_url=redis_url)
        self._node = create_node(self._settings, [Agent(name="idle", model=ScriptedModel())], owns_process=False)
        stack.enter_context(worker_thread(self._node, concurrency=16))
        self._client = stack.enter_context(Client(settings=self._settings))

    def serving(self, agent):
        """A context manager that gives a client."""
        offered = Registry([agent], self._settings)
        if offered.all_queues != self._node.registry.all_queues:
            return self._own_worker(agent) if self._spare_database else embedded([agent])
        return self.register(offered)

    def offer(self, agents):
        self.register(Registry(agents, self._settings))

    def register(self, offered):
        offered.check_models()
        self._node.registry.agents.update(offered.agents)
        # A new client or `Node.open` would make a new engine, which compiles every statement again.
        directory.register(self._node.process.ledger, self._node.profiles(), DEFAULT_QUEUE)
        self._client._backend.shared._profiles.clear()
        return nullcontext(self._client)

    @contextmanager
    def _own_worker(self, agent):
        with self._spare_database() as url, embedded([agent], database_url=url) as client:
            yield client


class Celery:
    """A worker thread in this process, so that tools' closures and `model.requests` still work."""

    on_workers = True
    side_by_side = True
    refusal = SetupError

    def __init__(self, worker):
        self._worker, self._stack = worker, ExitStack()
        self._agent = self._client = None
        self._handles = {}
        self.queues = set()
        # A reader that tires of a quiet stream turns to the ledger, which has no drafts and no progress.
        self._stack.enter_context(pytest.MonkeyPatch.context()).setattr(poller, "_FIRST_POLL_SECONDS", 10)
        task_received.connect(self._note_queue)

    def __call__(self, agent, message="Hi", **options):
        return self._submit(agent, message, **options).result(PATIENCE)

    def stream(self, agent, message="Hi", on_event=None, **options):
        return self._follow(self._submit(agent, message, stream=True, **options), on_event=on_event)

    def resume(self, agent, paused, tools=None):
        handle = self._handles[paused.run_id]
        handle.resume(paused.tools if tools is None else tools)
        return handle.result(PATIENCE)

    def resume_stream(self, agent, paused):
        handle = self._handles[paused.run_id]
        *_, pause = handle.events()
        handle.resume(paused.tools)
        return self._follow(handle, after=pause.id)

    def outwait(self, agent):
        handle = self._submit(agent, "Hi")
        wait_until(lambda: handle.status() is RunStatus.completed, PATIENCE)
        return handle.result()

    def offer(self, *children):
        self._worker.offer(children)

    def session(self, agent, session_id=SESSION):
        return agent.storage.read(session_id) if agent.storage else self.client(agent).get_session(session_id)

    def stand_in(self, agent):
        return self.client(agent).agent(agent.name)

    def raised(self, kind):
        return RunFailed

    def close(self):
        """Leaves the worker's ledger empty for the next test."""
        task_received.disconnect(self._note_queue)
        with self._stack:
            handles = list(self._client.list()) if self._client else []
            for handle in handles:
                handle.cancel()
            for session_id in {handle.session_id for handle in handles}:
                self._client.delete_session(session_id)
            for user_id in {handle.user_id or DEFAULT_USER for handle in handles}:
                self._client.forget_user(user_id)

    def client(self, agent):
        if agent is not self._agent:
            self._agent, self._client = agent, self._stack.enter_context(self._worker.serving(agent))
        return self._client

    def _note_queue(self, request, **_):
        self.queues.add(request.delivery_info["routing_key"])

    def _submit(self, agent, message, **options):
        handle = self.client(agent).submit(agent, message, **{"session_id": SESSION, **options})
        self._handles[handle.run_id] = handle
        return handle

    def _follow(self, handle, after=None, on_event=None):
        streamed = Streamed(on_event=on_event)
        for event in handle.events(after=after):
            streamed.add(event)
        try:
            streamed.response = handle.result(PATIENCE)
        except Exception as error:
            streamed.error = error
        return streamed
