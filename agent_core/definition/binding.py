"""Readies an agent to run: a copy in which nothing that a run needs is left unset."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

from agent_core.definition.team import members
from agent_core.errors import AgentError
from agent_core.memory.db import MemoryDb
from agent_core.models.openai_chat import OpenAIChat
from agent_core.prompts.reasoning import reasoner_prompt
from agent_core.run.reasoning import REASONER, is_native
from agent_core.storage.base import Storage
from agent_core.support.ids import derived_id
from agent_core.values.reasoning import ReasoningSteps

if TYPE_CHECKING:
    from agent_core.agent import Agent

_FOR_THE_REASONERS_TOOLS = (
    *("tools", "tool_hooks", "tool_call_limit", "context", "resolve_context", "extra_data", "team_data", "user_data"),
    *("knowledge", "knowledge_filters", "retriever", "search_knowledge", "references_format", "use_json_mode"),
)
_FOR_THE_REASONER = ("name", "memory", "queue", "debug_mode", "retries", "delay_between_retries", "exponential_backoff")


class UnknownMember(AgentError):
    code = "unknown_member"


def bind(agent: Agent, agent_id: str, storage: Storage, memories: MemoryDb | None = None, tenant: str = "") -> Agent:
    """The arguments stand in for what the agent lacks. Without `memories` it remembers in this process."""
    bound = copy.copy(agent)
    memory = agent.memory or agent._local.memory
    bound.agent_id = agent.agent_id or agent_id
    bound.model = agent.model or OpenAIChat()
    bound.storage = (agent.storage or storage).for_tenant(tenant)
    bound.memory = replace(memory, db=(memory.db or memories or memory.store).for_tenant(tenant))
    bound.session_state = agent._local.state.initial(agent)
    return bound


def bind_member(leader: Agent, member: str, memories: MemoryDb | None = None) -> Agent:
    """`leader` is bound already. A member with no storage keeps its sessions in its leader's."""
    agent = _reasoner(leader) if member == REASONER else members(leader).get(member)
    if agent is None:
        raise UnknownMember(f"Agent {leader.name!r} no longer has the member {member!r}.")
    assert leader.agent_id and leader.storage
    bound = bind(agent, derived_id(leader.agent_id, member), leader.storage, memories, leader.storage.tenant)
    bound.limits = ((leader.limits or {}) | (agent.limits or {})) or None
    bound.monitoring |= leader.monitoring
    bound.telemetry &= leader.telemetry
    return bound


def _reasoner(agent: Agent) -> Agent:
    """It has no counters of its own, since its model calls are counted as its parent's."""
    from agent_core.agent import Agent

    if agent.reasoning_agent:
        custom = copy.copy(agent.reasoning_agent)
        custom.response_model, custom.parse_response, custom.telemetry = ReasoningSteps, True, False
        return custom
    options = {name: getattr(agent, name) for name in _FOR_THE_REASONER}
    if not is_native(agent):
        options |= {name: getattr(agent, name) for name in _FOR_THE_REASONERS_TOOLS}
        options["system_message"] = reasoner_prompt(agent.reasoning_min_steps, agent.reasoning_max_steps)
        options["response_model"] = ReasoningSteps
    if agent.reasoning_model is None:
        options["fallback_models"] = agent.fallback_models
    return Agent(model=agent.reasoning_model or agent.model, telemetry=False, **options)
