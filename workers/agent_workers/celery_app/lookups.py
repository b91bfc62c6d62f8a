"""Serves a client's lookups in stores that only workers can reach: an agent's own, and the app's result backend."""

from __future__ import annotations

from collections.abc import Callable

from celery import Celery

from agent_core.definition.binding import bind
from agent_core.support.ids import derived_id
from agent_core.values.failure import Failure
from agent_workers.celery_app.results import BackendResults
from agent_workers.client.lookups import TIMEOUT_SECONDS, Lookup, LookupResult, results_index_key
from agent_workers.transport.pool import Command, RedisPool
from agent_workers.worker.process import Process


def serve(process: Process, lookup: Lookup) -> None:
    """Reads a session's summary or a user's memories from the agent's own store."""
    _respond(process.broker, lookup, lambda: _look_up(process, lookup))


def erase_results(app: Celery, pool: RedisPool, lookup: Lookup) -> None:
    """Erases tasks' results from a result backend that the caller can't reach."""

    def erase() -> LookupResult:
        BackendResults(app).erase(lookup.tasks or {})
        return LookupResult()

    _respond(pool, lookup, erase)


def _respond(pool: RedisPool, lookup: Lookup, work: Callable[[], LookupResult]) -> None:
    """Leaves the result of `work`, or its failure, in the Redis key that the caller polls."""
    try:
        found = work()
    except Exception as error:
        found = LookupResult(failure=Failure.of(error))
    key, lifetime = lookup.result_key, 2 * TIMEOUT_SECONDS
    commands: list[Command] = [("SET", key, found.to_json(), "EX", lifetime)]
    if found.summary or found.memories:
        index = results_index_key(lookup.tenant, lookup.about, lookup.session_id or lookup.user_id)
        commands += [("SADD", index, key), ("EXPIRE", index, lifetime)]
    pool.send(commands)


def _look_up(process: Process, lookup: Lookup) -> LookupResult:
    if (offered := process.registry.agents.get(lookup.agent)) is None:
        return LookupResult(has_agent=False)
    ledger = process.ledger
    agent = bind(offered, derived_id(lookup.agent), ledger.sessions, ledger.memories, lookup.tenant)
    if lookup.about == "summary":
        return LookupResult(summary=agent.get_session_summary(lookup.session_id, lookup.user_id))
    return LookupResult(memories=agent.get_user_memories(lookup.user_id))
