"""`telemetry`: counters in this process. Nothing is sent anywhere."""

from __future__ import annotations

import threading
from collections import Counter

from agent_core.run.decision import Turn
from agent_core.values.events import RunEvent
from agent_core.values.records import Spent, ToolDone

_counts: dict[str, Counter[str]] = {}
_lock = threading.Lock()


def counters() -> dict[str, dict[str, int]]:
    """For each agent's name: its runs by status, model calls, tool calls, retries and tokens."""
    with _lock:
        return {name: dict(counts) for name, counts in _counts.items()}


def tally(turn: Turn) -> Counter[str]:
    """What one move of the machine adds to its agent's counters."""
    counts: Counter[str] = Counter()
    if not turn.agent.telemetry:
        return counts
    for record in turn.records:
        if isinstance(record, Spent):
            usage = record.usage
            counts.update(model_calls=1, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        elif isinstance(record, ToolDone):
            counts["tool_calls"] += 1
    counts.update("retries" for event in turn.events if event.event is RunEvent.run_retrying)
    if turn.settled:
        counts[f"runs_{turn.state.status.name}"] += 1
    return counts


def count(turn: Turn) -> None:
    if counts := tally(turn):
        with _lock:
            _counts.setdefault(turn.agent.name or "", Counter()).update(counts)
