"""What `Agent`'s methods do with its sessions and memories, outside a run."""

from __future__ import annotations

import copy

from agent_core.local.remembered import LocalAgent
from agent_core.prompts.history import own_messages
from agent_core.values.memories import SessionSummary, UserMemory
from agent_core.values.messages import Message
from agent_core.values.metrics import SessionMetrics


def session_summary(agent: LocalAgent, session_id: str | None, user_id: str | None) -> SessionSummary | None:
    user_id = user_id or agent.user_id or None
    session_id = session_id or agent._local.session.of(agent, user_id)
    session = agent._session_store.head(session_id) if session_id else None
    return session.summary(user_id) if session else None


def user_memories(agent: LocalAgent, user_id: str | None) -> list[UserMemory]:
    return (agent.memory or agent._default_memory).get_user_memories(user_id or agent.user_id)


def session_messages(agent: LocalAgent, session_id: str | None) -> list[Message]:
    session_id = session_id or agent.session_id
    runs = agent._session_store.runs(session_id) if session_id else []
    openers = (run.messages[0] for run in runs if run.messages)
    roles = ("system", agent.system_message_role)
    system = next(([first] for first in openers if first.role in roles and not first.keep_in_history), [])
    return system + [message for run in runs for message in own_messages(run)]


def session_metrics(agent: LocalAgent) -> SessionMetrics | None:
    runs = agent._session_store.runs(agent.session_id) if agent.session_id else []
    return SessionMetrics.of(run.metrics for run in runs)


def new_session(agent: LocalAgent) -> None:
    with agent._local.lock:
        agent._local.session.start_new(agent)
        agent._local.state.reset(agent)


def load_session(agent: LocalAgent) -> str:
    local = agent._local
    with local.lock:
        session_id = local.session.enter(agent, None, agent.user_id)
    session = agent._session_store.head(session_id)
    with local.lock:
        local.state.reset(agent)
        if session:
            local.state.show(agent, session_id, copy.deepcopy((agent.session_state or {}) | session.state))
    return session_id


def delete_session(agent: LocalAgent, session_id: str) -> None:
    agent._session_store.delete_session(session_id)
    with agent._local.lock:
        agent._local.state.reset(agent, session_id)
