"""Binding an agent: making a copy that has an id, a model and stores, which is what a run works with."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TypeVar
from weakref import WeakKeyDictionary

from agent_core.definition.fields import Definition, apply_older_names, is_workflow
from agent_core.definition.models import resolve_model_names
from agent_core.definition.reasoner import REASONER, reasoner_of
from agent_core.definition.team import members
from agent_core.errors import AgentError
from agent_core.memory.db import MemoryDb
from agent_core.models.by_name import default_model
from agent_core.storage.base import Storage
from agent_core.support.ids import derived_id

D = TypeVar("D", bound=Definition)

leaders: WeakKeyDictionary[Definition, Definition] = WeakKeyDictionary()
"""The leader of each bound member or reasoner. `ScriptedModel` asks whether the two share a script."""


class UnknownMember(AgentError):
    code = "unknown_member"


def bind(agent: D, agent_id: str, storage: Storage, memories: MemoryDb | None = None, tenant: str = "") -> D:
    """Returns a copy of the agent with an id, a model and this tenant's stores.

    The agent's own id and stores win over the arguments. If neither the agent nor `memories` gives a memory database,
    memories are kept in this process.
    """
    bound = copy.copy(agent)
    memory = agent.memory or agent._default_memory
    bound.agent_id = agent.agent_id or agent_id
    bound.model = agent.model or (None if is_workflow(agent) else default_model())
    bound.storage = (agent.storage or storage).for_tenant(tenant)
    bound.memory = replace(memory, db=(memory.db or memories or memory.store).for_tenant(tenant))
    bound.session_state = agent._initial_state()
    bound.memory.read_sessions_from(bound.storage)
    resolve_model_names(bound)
    apply_older_names(bound)
    return bound


def bind_member(leader: Definition, member: str, memories: MemoryDb | None = None) -> Definition:
    """Binds a member of a leader that is already bound. A member with no storage uses its leader's."""
    agent = reasoner_of(leader) if member == REASONER else members(leader).get(member)
    if agent is None:
        raise UnknownMember(f"Agent {leader.name!r} no longer has the member {member!r}.")
    assert leader.agent_id and leader.storage
    bound = bind(agent, derived_id(leader.agent_id, member), leader.storage, memories, leader.storage.tenant)
    bound.limits = ((leader.limits or {}) | (agent.limits or {})) or None
    bound.monitoring |= leader.monitoring
    bound.telemetry &= leader.telemetry
    leaders[bound] = leader
    return bound
