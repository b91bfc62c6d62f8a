"""The tools that an MCP client sees: one for each agent, and one that gets a run's result."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable
from typing import Any

from mcp import types
from pydantic import ConfigDict, Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from agent_core.values.shape import Shape, is_json
from agent_workers.gateway.mcp.results import GET_RESULT, Report
from agent_workers.ledger.directory import Profile

_LONGEST_NAME = 64


class _Arguments(Shape):
    model_config = ConfigDict(extra="forbid", json_schema_extra=lambda schema: schema.pop("title"))


class AgentArguments(_Arguments):
    message: str = Field(min_length=1, description="What to ask. The agent sees nothing else of your conversation.")
    session_id: str | SkipJsonSchema[None] = Field("", description="A result's, to go on with that conversation.")


class WorkflowArguments(AgentArguments):
    message: Any = Field(description="The workflow's input, which may be any JSON.")

    @field_validator("message")
    @classmethod
    def _check_numbers(cls, value: Any) -> Any:
        if not is_json(value):
            raise ValueError("it must be JSON, which has no NaN or infinity")
        return value


class ResultArguments(_Arguments):
    run_id: str = Field(description="The id that an agent's tool gave.")


def arguments_of(agent: Profile) -> type[AgentArguments]:
    return WorkflowArguments if agent.is_workflow else AgentArguments


def by_tool_name(agents: Iterable[Profile]) -> dict[str, Profile]:
    return {_tool_name(agent.name): agent for agent in agents}


def listed(agents: Iterable[Profile]) -> list[types.Tool]:
    report = Report.model_json_schema()
    of_agents = [
        types.Tool(
            name=name,
            title=agent.name,
            description=agent.description or f"Runs the agent {agent.name}, and gives its answer.",
            input_schema=arguments_of(agent).model_json_schema(),
            output_schema=report,
        )
        for name, agent in by_tool_name(agents).items()
    ]
    get_result = types.Tool(
        name=GET_RESULT,
        title="Get a run's result",
        description="Gets the result of an agent's run that was paused or unfinished. It waits a while for the end.",
        input_schema=ResultArguments.model_json_schema(),
        output_schema=report,
        annotations=types.ToolAnnotations(read_only_hint=True),
    )
    return [*of_agents, get_result]


def _tool_name(agent: str) -> str:
    """A name that models' providers accept. It ignores the other agents, so that a new agent never takes it over."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", agent)[:_LONGEST_NAME]
    if plain == agent != GET_RESULT:
        return agent
    suffix = f"_{zlib.crc32(agent.encode()):08x}"
    return plain[: _LONGEST_NAME - len(suffix)] + suffix
