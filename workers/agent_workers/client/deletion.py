"""Deleting a session or a user: first from the database, then from Redis and Celery's results."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import redis

from agent_core.values.memory_edits import MemoryEdit
from agent_workers.client.lookups import Lookup, ask, results_index_key
from agent_workers.errors import Unavailable
from agent_workers.ledger import directory, erase, leftovers, usage_totals
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.directory import ResultStore
from agent_workers.ledger.leftovers import Task
from agent_workers.transport.broker import Broker
from agent_workers.transport.results import JsonResults
from agent_workers.transport.streams import wire

_LAST_WRITE_SECONDS = 5


class Deletion:
    def __init__(self, ledger: Ledger, broker: Broker, tenant: str, cancel: Callable[[str], None]) -> None:
        self._ledger, self._broker, self._tenant, self._cancel = ledger, broker, tenant, cancel
        self._sessions = ledger.sessions.for_tenant(tenant)

    def of_session(self, session_id: str) -> None:
        self._from_database(session_id)
        with self._reaching_redis():
            self._from_redis(session_id)

    def of_user(self, user_id: str) -> None:
        with self._ledger.translating_outages():
            stored = self._sessions.get_all_session_ids(user_id)
            session_ids = {*stored, *erase.sessions_of(self._ledger, self._tenant, user_id)}
            for session_id in session_ids:
                self._from_database(session_id)
            usage_totals.forget_user(self._ledger, self._tenant, user_id)  # no run is left to bring the name back
            memories = self._ledger.memories.for_tenant(self._tenant)
            memories.apply(user_id, [MemoryEdit(memory_id=each.memory_id or "") for each in memories.read(user_id)])
        with self._reaching_redis():
            self._drop_lookup_results("memories", user_id)
            for session_id in session_ids:
                self._from_redis(session_id)

    def _from_database(self, session_id: str) -> None:
        ledger, tenant = self._ledger, self._tenant
        for run in erase.unfinished_in(ledger, tenant, session_id):
            erase.mark_for_deletion(ledger, run)
            self._cancel(run.run_id)
        deadline = time.monotonic() + _LAST_WRITE_SECONDS  # a cancelled run's last write could recreate the session
        while erase.is_being_written(ledger, tenant, session_id) and time.monotonic() < deadline:
            time.sleep(0.05)
        erase.erase_session(ledger, tenant, session_id)
        with ledger.translating_outages():
            self._sessions.delete_session(session_id)

    def _from_redis(self, session_id: str) -> None:
        self._drop_lookup_results("summary", session_id)
        marked = leftovers.marked_in(self._ledger, self._tenant, session_id)
        tasks = defaultdict[tuple[ResultStore, str], dict[str, Task]](dict)
        with self._broker.redis.pipeline(transaction=False) as streams:
            for left in marked:
                for key in left.keys:
                    blank = wire.blank_key(key, left.run_id)
                    streams.xadd(blank, {"deleted": 1}, maxlen=0, approximate=False)
                    streams.expire(blank, self._broker.events_ttl).delete(wire.key_of(key, left.run_id))
                for task_id, task in left.tasks.items():
                    tasks[task.store, left.queue][task_id] = task
            streams.execute()
        for (store, queue), its_tasks in tasks.items():
            self._erase_results(store, queue, its_tasks)
        leftovers.drop(self._ledger, self._tenant, session_id, marked)

    def _erase_results(self, store: ResultStore, queue: str, tasks: dict[str, Task]) -> None:
        if store.reach == "broker":
            arguments = self._broker.link.pool_arguments
            if store.db is not None:
                arguments["db"] = store.db
            with redis.Redis.from_pool(redis.ConnectionPool(**arguments)) as client:
                JsonResults(client, store).erase(tasks)
        elif store.reach == "workers" and not all(task.guessed_from for task in tasks.values()):
            lists = (each.lists for each in directory.profiles(self._ledger).values() if each.queue == queue)
            self._broker.lists = next(lists, self._broker.lists)
            ask(self._broker, queue, Lookup(about="erasing", agent="results", tenant=self._tenant, tasks=tasks))

    def _drop_lookup_results(self, about: str, subject: str) -> None:
        index = results_index_key(self._tenant, about, subject)
        self._broker.redis.delete(index, *self._broker.redis.smembers(index))

    @contextmanager
    def _reaching_redis(self) -> Iterator[None]:
        again = "The runs have been deleted from the database. Call this again to delete the rest."
        try:
            with self._broker.translating_outages():
                yield
        except Unavailable as error:
            raise Unavailable(f"{error} {again}") from error.__cause__
