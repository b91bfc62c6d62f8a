"""Which kinds of event a reader can be given, when clients of several releases share a fleet."""

from __future__ import annotations

from typing import Any

from agent_core.values.events import RunEvent

KINDS_OF_0_1_0 = frozenset(
    """
    RunStarted RunContinued ReasoningStarted ReasoningStep ReasoningCompleted RunResponseContent RunContentReset
    RunRetrying ToolCallStarted ToolCallProgress ToolCallCompleted MemoryUpdateStarted MemoryUpdateCompleted
    RunCompleted RunPaused RunError RunCancelled
    """.split()  # noqa: SIM905
)
"""The kinds that clients of release 0.1.0 know. They raise on any other kind, so this list never grows."""

_OUR_KINDS = frozenset(RunEvent)


def is_known(event: dict[str, Any]) -> bool:
    """False for the JSON of an event from a later release, which readers skip."""
    return event.get("event") in _OUR_KINDS
