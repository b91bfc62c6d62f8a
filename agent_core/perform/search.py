"""Searching an agent's knowledge."""

from __future__ import annotations

import time
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.knowledge.base import AgentKnowledge
from agent_core.knowledge.document import Document
from agent_core.perform.scope import Scope
from agent_core.prompts.user import as_json_values
from agent_core.tools.callables import declared
from agent_core.values.response import References
from agent_core.values.shape import clean


def given_filters(scope: Scope) -> dict[str, Any]:
    return (scope.agent.knowledge_filters or {}) | (scope.state.spec.knowledge_filters or {})


def search(scope: Scope, query: str, chosen: dict[str, Any] | None = None, view: Definition | None = None) -> list[Any]:
    """Searches the retriever or knowledge base.

    `chosen` holds the model's filters; the caller's filters override them.
    """
    agent, started = scope.agent, time.perf_counter()
    filters = ((chosen or {}) | given_filters(scope)) or None
    if agent.retriever:
        limit = agent.knowledge.num_documents if agent.knowledge else None
        view = view or (scope.view() if declared(agent.retriever, agent=None) else None)
        found = scope.call(agent.retriever, query=query, num_documents=limit, agent=view, filters=filters)
    else:
        found = _from_knowledge(scope, agent.knowledge, query, filters) if agent.knowledge else None
    hits: list[Any] = clean(as_json_values([hit.hit() if isinstance(hit, Document) else hit for hit in found or ()]))
    if hits:
        scope.found.append(References(query=query, references=hits, time=time.perf_counter() - started))
    return hits


def _from_knowledge(scope: Scope, knowledge: AgentKnowledge, query: str, filters: dict[str, Any] | None) -> Any:
    async_search = getattr(knowledge.vector_db, "async_search", None)
    # The store's async search is used only if no subclass overrides `search`, since it would bypass the override.
    if async_search and scope.loop and type(knowledge).search is AgentKnowledge.search:
        return scope.wait(async_search(query=query, limit=knowledge.num_documents, filters=filters))
    return knowledge.search(query, filters=filters)
