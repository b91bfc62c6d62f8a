"""`telemetry`: counters in this process. Nothing is sent anywhere."""

from __future__ import annotations

import threading
from collections import Counter

from agent_core.run.decision import Decision
from agent_core.values.events import RunEvent
from agent_core.values.records import Spent, ToolDone

_counts: dict[str, Counter[str]] = {}
_lock = threading.Lock()


def counters() -> dict[str, dict[str, int]]:
    """For each agent's name: its runs by status, model calls, tool calls, retries and tokens."""
    with _lock:
        return {name: dict(counts) for name, counts in _counts.items()}


def tally(decision: Decision) -> Counter[str]:
    """What one decision of the machine adds to its agent's counters."""
    counts: Counter[str] = Counter()
    if not decision.agent.telemetry:
        return counts
    for record in decision.records:
        if isinstance(record, Spent):
            usage = record.usage
            counts.update(model_calls=1, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        elif isinstance(record, ToolDone):
            counts["tool_calls"] += 1
    counts.update("retries" for event in decision.events if event.event is RunEvent.run_retrying)
    if decision.settled:
        counts[f"runs_{decision.state.status.name}"] += 1
    return counts


def count(decision: Decision) -> None:
    if counts := tally(decision):
        with _lock:
            _counts.setdefault(decision.agent.name or "", Counter()).update(counts)
