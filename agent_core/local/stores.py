"""Reads summaries, memories and messages from an agent's stores, for `Agent`'s `get_` methods."""

from __future__ import annotations

from agent_core.local.remembered import LocalAgent
from agent_core.prompts.history import own_messages
from agent_core.values.memories import SessionSummary, UserMemory
from agent_core.values.messages import Message


def session_summary(agent: LocalAgent, session_id: str | None, user_id: str | None) -> SessionSummary | None:
    user_id = user_id or agent.user_id or None
    session_id = session_id or agent._local.session.of(agent, user_id)
    session = (agent.storage or agent._local.storage).head(session_id) if session_id else None
    return session.summary(user_id) if session else None


def user_memories(agent: LocalAgent, user_id: str | None) -> list[UserMemory]:
    return (agent.memory or agent._default_memory).get_user_memories(user_id or agent.user_id)


def session_messages(agent: LocalAgent, session_id: str | None) -> list[Message]:
    session_id = session_id or agent.session_id
    runs = (agent.storage or agent._local.storage).runs(session_id) if session_id else []
    openers = (run.messages[0] for run in runs if run.messages)
    roles = ("system", agent.system_message_role)
    system = next(([first] for first in openers if first.role in roles and not first.keep_in_history), [])
    return system + [message for run in runs for message in own_messages(run)]
