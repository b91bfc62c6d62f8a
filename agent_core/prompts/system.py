"""The system message."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from agent_core.definition.fields import Definition
from agent_core.prompts.output import coverage_instructions, json_instructions, without_instructions
from agent_core.prompts.placeholders import fill
from agent_core.prompts.team import LEADING
from agent_core.values.memories import SessionSummary, UserMemory
from agent_core.values.messages import Message

_MEMORIES, _SUMMARY = "What you remember about this user", "This conversation so far"
_TIME = re.compile(r"^The time is (\d{4}-\d\d-\d\d \d\d:\d\d \S*, \w+)\.$", re.MULTILINE)


@dataclass(kw_only=True)
class PromptData:
    """The looked-up data that goes into the system message. Placeholders are filled only in `tool_instructions`."""

    tool_instructions: list[str]
    roster: list[str]
    filter_keys: list[str]
    memories: list[UserMemory]
    summary: SessionSummary | None
    time: str | None = None
    """Unset: now."""

    def as_in(self, earlier: str, *, remembers: bool, summarises: bool) -> PromptData:
        """A copy with the time, memories and summary that an earlier system message showed."""
        text, _, summary = f"\n\n{without_instructions(earlier)}".partition(f"\n\n{_SUMMARY}:\n")
        text, _, memories = text.partition(f"\n\n{_MEMORIES}:\n- ")
        return replace(
            self,
            memories=[UserMemory(memory=each) for each in memories.split("\n- ") if memories and remembers],
            summary=SessionSummary(summary=summary) if summary and summarises else None,
            time=time[1] if (time := _TIME.search(text)) else None,
        )


def shows_memories(agent: Definition) -> bool:
    asked = agent.add_memory_references
    return agent.enable_user_memories or agent.enable_agentic_memory if asked is None else asked


def shows_summary(agent: Definition) -> bool:
    asked = agent.add_session_summary_references
    return agent.enable_session_summaries if asked is None else asked


def shown_in(system_message: str) -> PromptData:
    """The time, memories and summary that a system message shows."""
    empty = PromptData(tool_instructions=[], roster=[], filter_keys=[], memories=[], summary=None)
    return empty.as_in(system_message, remembers=True, summarises=True)


def system_message(agent: Definition, look_up: Callable[[], PromptData], call: Callable[..., Any]) -> Message | None:
    """Builds the system message, or returns None if it would be empty. `call` runs the agent's prompt functions."""
    given = call(agent.system_message) if callable(agent.system_message) else agent.system_message
    if isinstance(given, Message):
        message = given
    elif given is not None:
        message = Message(role=agent.system_message_role, content=fill(agent, given))
    else:
        built = _join(_parts(agent, look_up(), call)) if agent.create_default_system_message else ""
        message = Message(role=agent.system_message_role, content=built)
    if fields := _output_fields(agent):
        message = message.model_copy(update={"content": _join([message.text, fields])})
    return message.model_copy(update={"keep_in_history": False}) if message.content else None


def _parts(agent: Definition, data: PromptData, call: Callable[..., Any]) -> list[str | None]:
    instructions = call(agent.instructions) if callable(agent.instructions) else agent.instructions
    if isinstance(instructions, list):
        instructions = _bullets(instructions) if len(instructions) > 1 else "".join(instructions)
    keys = ", ".join(data.filter_keys)
    leads = bool(data.roster) and agent.add_transfer_instructions
    return [
        fill(agent, agent.description),
        _titled("Your goal", fill(agent, agent.goal)),
        _titled("Your role", fill(agent, agent.role)),
        LEADING if leads else None,
        _titled("Instructions", fill(agent, instructions)),
        "Format your answers in markdown." if agent.markdown and agent.response_model is None else None,
        f"The time is {data.time or _now(agent)}." if agent.add_datetime_to_instructions else None,
        f"Your location is {_location(agent)}." if agent.add_location_to_instructions else None,
        f"Your name is {agent.name}." if agent.add_name_to_instructions and agent.name else None,
        f"Searches of the knowledge base can be filtered by these keys: {keys}." if keys else None,
        *(fill(agent, text) for text in data.tool_instructions),
        _titled("Expected output", fill(agent, agent.expected_output)),
        fill(agent, agent.additional_context),
        _titled("Your team", "\n".join(data.roster)) if leads else None,
        _titled("You have succeeded when", fill(agent, agent.success_criteria)),
        _titled(_MEMORIES, _bullets(each.memory for each in data.memories)),
        _titled(_SUMMARY, data.summary.summary if data.summary else None),
    ]


def _output_fields(agent: Definition) -> str | None:
    if agent.response_model is None:
        return None
    if agent.parser_model:
        return coverage_instructions(agent.response_model)
    return json_instructions(agent.response_model) if agent.use_json_mode else None


def _now(agent: Definition) -> str:
    zone = ZoneInfo(agent.timezone_identifier) if agent.timezone_identifier else None
    return f"{datetime.now().astimezone(zone):%Y-%m-%d %H:%M %Z, %A}"


def _location(agent: Definition) -> str:
    from tzlocal import get_localzone_name

    return os.environ.get("AGENT_CORE_LOCATION") or agent.timezone_identifier or get_localzone_name() or "UTC"


def _titled(title: str, text: str | None) -> str | None:
    return f"{title}:\n{text}" if text else None


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _join(parts: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, parts))
