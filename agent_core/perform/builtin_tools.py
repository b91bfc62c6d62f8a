"""The tools that an agent's options turn on. Their docstrings are written for the model."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.knowledge.document import Document
from agent_core.perform.scope import Scope
from agent_core.perform.search import given_filters, search
from agent_core.prompts.history import exchanges
from agent_core.prompts.user import render_hits
from agent_core.values.response import RunResponse

_MOST_RUNS = 100
"""How far back the history tools look in one session."""


def enabled_for(agent: Definition) -> list[Callable[..., Any]]:
    searches = agent.search_knowledge and bool(agent.knowledge or agent.retriever)
    switches: dict[Callable[..., Any], bool] = {
        get_chat_history: agent.read_chat_history,
        get_tool_call_history: agent.read_tool_call_history,
        get_previous_session_messages: agent.search_previous_sessions_history,
        search_knowledge_base: searches and not agent.enable_agentic_knowledge_filters,
        search_knowledge_base_with_agentic_filters: searches and agent.enable_agentic_knowledge_filters,
        add_to_knowledge: agent.update_knowledge and agent.knowledge is not None,
    }
    return [function for function, on in switches.items() if on]


def get_chat_history(scope: Scope, num_chats: int | None = None) -> str:
    """Get the latest exchanges of this conversation, oldest first.

    Args:
        num_chats: How many exchanges. Leave it out for all of them.
    """
    runs = _earlier_runs(scope)
    return _json(exchanges(runs if num_chats is None else runs[max(len(runs) - num_chats, 0) :]))


def get_tool_call_history(scope: Scope, num_calls: int = 3) -> str:
    """Get the tool calls made earlier in this conversation, newest first.

    Args:
        num_calls: How many calls.
    """
    calls = [tool for run in _earlier_runs(scope) for tool in run.tools]
    latest = calls[::-1][: max(num_calls, 0)]
    return _json([{"name": tool.tool_name, "arguments": tool.tool_args, "result": tool.result} for tool in latest])


def get_previous_session_messages(scope: Scope) -> str:
    """Get what was said in this user's latest other conversations."""
    spec, count = scope.state.spec, scope.agent.num_history_sessions
    latest = scope.storage.get_all_session_ids(spec.user_id, limit=count + 1) if spec.user_id else []
    others = [session_id for session_id in latest if session_id != spec.session_id][:count]
    runs = [run for session_id in reversed(others) for run in scope.storage.runs(session_id, _MOST_RUNS)]
    return _json(exchanges(run for run in runs if run.user_id == spec.user_id))


def search_knowledge_base(scope: Scope, query: str) -> str:
    """Search the knowledge base.

    Args:
        query: What to look for.
    """
    return search_knowledge_base_with_agentic_filters(scope, query)


def search_knowledge_base_with_agentic_filters(scope: Scope, query: str, filters: dict[str, Any] | None = None) -> str:
    """Search the knowledge base, if you like only among documents with certain metadata.

    Args:
        query: What to look for.
        filters: Metadata keys, each with the value that it must have.
    """
    hits = search(scope, query, filters)
    return render_hits(scope.agent, hits) if hits else "No documents found."


def add_to_knowledge(scope: Scope, query: str, result: str) -> str:
    """Add something to the knowledge base, for later searches.

    Args:
        query: The question that it answers.
        result: The answer.
    """
    assert scope.agent.knowledge is not None
    # The run's filters become the metadata, so runs with the same filters find the document and others don't.
    content = _json({"query": query, "result": result})
    scope.agent.knowledge.load_documents([Document(content, name=scope.agent.name, meta_data=given_filters(scope))])
    return "Added to the knowledge base."


def _earlier_runs(scope: Scope) -> list[RunResponse]:
    spec = scope.state.spec
    return [run for run in scope.storage.runs(spec.session_id, _MOST_RUNS) if run.run_id != spec.run_id]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
