"""Answers a caller's question about an agent's own storage or memory db."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent_core.binding import bind
from agent_core.ids import derived_id
from agent_core.run.failure import Failure
from agent_workers.client.recall import PATIENCE_SECONDS, Answer, Question

if TYPE_CHECKING:
    from agent_workers.worker.process import Process


def answer(process: Process, question: Question) -> None:
    try:
        found = _look_up(process, question)
    except Exception as error:
        found = Answer(failure=Failure.of(error))
    process.broker.send([("SET", question.answer_key, found.to_json(), "EX", 2 * PATIENCE_SECONDS)])


def _look_up(process: Process, question: Question) -> Answer:
    if (offered := process.registry.agents.get(question.agent)) is None:
        return Answer(has_agent=False)
    ledger = process.ledger
    agent = bind(offered, derived_id(question.agent), ledger.sessions, ledger.memories, question.tenant)
    if question.about == "summary":
        return Answer(summary=agent.get_session_summary(question.session_id, question.user_id))
    return Answer(memories=agent.get_user_memories(question.user_id))
