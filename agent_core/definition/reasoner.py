"""The agent that reasons before another agent answers: the user's `reasoning_agent`, or one built here."""

from __future__ import annotations

import copy

from agent_core.definition.fields import Definition
from agent_core.models.by_name import as_model
from agent_core.values.reasoning import ReasoningSteps

REASONER = "@reasoner"
"""The reasoner's name in a path of members. No real member's name starts with @."""

_FOR_THE_REASONERS_TOOLS = (
    *("tools", "tool_hooks", "tool_call_limit", "context", "resolve_context", "extra_data", "team_data", "user_data"),
    *("knowledge", "knowledge_filters", "retriever", "search_knowledge", "references_format", "use_json_mode"),
)
_FOR_THE_REASONER = ("name", "memory", "queue", "debug_mode", "compaction")
_FOR_ITS_RETRIES = ("retries", "delay_between_retries", "exponential_backoff")


def is_native(agent: Definition) -> bool:
    """Whether the reasoning model reasons by itself, and so gets one plain call instead of rounds of steps."""
    model = as_model(agent.reasoning_model)
    return agent.reasoning_agent is None and bool(model and model.reasons_natively)


def reasoner_of(agent: Definition) -> Definition:
    """Builds the agent's reasoner. Its telemetry is off, since its model calls are counted as its parent's."""
    if agent.reasoning_agent:
        custom = copy.copy(agent.reasoning_agent)
        custom.response_model, custom.parse_response, custom.telemetry = ReasoningSteps, True, False
        return custom
    options = {name: getattr(agent, name) for name in (*_FOR_THE_REASONER, *_FOR_ITS_RETRIES)}
    if not is_native(agent):
        options |= {name: getattr(agent, name) for name in _FOR_THE_REASONERS_TOOLS}
        options["system_message"] = _system_message(agent.reasoning_min_steps, agent.reasoning_max_steps)
        options["response_model"] = ReasoningSteps
    if agent.reasoning_model is None:
        options["fallback_models"] = agent.fallback_models
    return agent._new_agent(model=agent.reasoning_model or agent.model, telemetry=False, **options)


def _system_message(min_steps: int, max_steps: int) -> str:
    return (
        "Work out the user's request step by step, before another call answers it. Use your tools where they help. "
        f"Take at least {min_steps} and at most {max_steps} steps. For each, give a title, what you do, what it gave, "
        "why, and your confidence from 0 to 1. Set next_action to continue if more work remains, validate to check a "
        "result, reset after a mistake, and final_answer when you have it."
    )
