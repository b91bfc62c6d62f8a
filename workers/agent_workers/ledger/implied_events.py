"""The events that only repeat their journal entry's records, and so aren't stored.

A reply's calls start, and a tool's record completes its call. If an entry has just those events, it stores only their
time, as `implied_at`. This rule is part of the stored format, and migration 0015 has it in SQL for release 0.1.0.
"""

from __future__ import annotations

from typing import Any

from pydantic_core import from_json, to_json


def written_out(events: str | None, records: str, implied_at: int | None) -> str | None:
    """The text of an entry's events, from these three of its columns."""
    return events if implied_at is None else _implied_by(records, implied_at)


def can_replace(events: str, records: str, at: int) -> bool:
    """Whether the records give these events back to the letter. PostgreSQL's JSON functions would refuse a NUL."""
    try:
        return "\\u0000" not in records and _implied_by(records, at) == events
    except ValueError:  # the JSON is nested more deeply than its parser allows
        return False


def _implied_by(records: str, at: int) -> str:
    events: list[dict[str, Any]] = []
    for record in from_json(records):
        if record["kind"] == "tool":
            events.append({"event": "ToolCallCompleted", "created_at": at, "tool": record["tool"]})
        elif record["kind"] == "replied":
            for call in record["message"].get("tool_calls", ()):
                events.append({"event": "ToolCallStarted", "created_at": at, "tool": _started(call)})
    return to_json(events).decode()


def _started(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    return {"tool_call_id": call["id"], "tool_name": function["name"], "tool_args": from_json(function["arguments"])}
