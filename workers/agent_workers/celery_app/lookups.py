"""Answers a caller's question about an agent's own storage or memory db, or the app's result backend."""

from __future__ import annotations

from collections.abc import Callable

from celery import Celery

from agent_core.definition.binding import bind
from agent_core.support.ids import derived_id
from agent_core.values.failure import Failure
from agent_workers.celery_app.results import BackendResults
from agent_workers.client.lookups import PATIENCE_SECONDS, Lookup, LookupResult, answers_key
from agent_workers.transport.pool import Command, RedisPool
from agent_workers.worker.process import Process


def answer(process: Process, question: Lookup) -> None:
    """Reads a session's summary or a user's memories from the agent's own store."""
    _respond(process.broker, question, lambda: _look_up(process, question))


def erase_results(app: Celery, pool: RedisPool, question: Lookup) -> None:
    """Erases tasks' results from a result backend that the caller can't reach."""

    def erase() -> LookupResult:
        BackendResults(app).erase(question.tasks or {})
        return LookupResult()

    _respond(pool, question, erase)


def _respond(pool: RedisPool, question: Lookup, work: Callable[[], LookupResult]) -> None:
    """Leaves the result of `work`, or its failure, in the Redis key that the caller polls."""
    try:
        found = work()
    except Exception as error:
        found = LookupResult(failure=Failure.of(error))
    key, lifetime = question.answer_key, 2 * PATIENCE_SECONDS
    commands: list[Command] = [("SET", key, found.to_json(), "EX", lifetime)]
    if found.summary or found.memories:
        index = answers_key(question.tenant, question.about, question.session_id or question.user_id)
        commands += [("SADD", index, key), ("EXPIRE", index, lifetime)]
    pool.send(commands)


def _look_up(process: Process, question: Lookup) -> LookupResult:
    if (offered := process.registry.agents.get(question.agent)) is None:
        return LookupResult(has_agent=False)
    ledger = process.ledger
    agent = bind(offered, derived_id(question.agent), ledger.sessions, ledger.memories, question.tenant)
    if question.about == "summary":
        return LookupResult(summary=agent.get_session_summary(question.session_id, question.user_id))
    return LookupResult(memories=agent.get_user_memories(question.user_id))
