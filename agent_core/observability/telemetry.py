"""`telemetry`: counters in this process. Nothing is sent anywhere."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict

from agent_core.run.decision import Decision
from agent_core.values.events import RunEvent
from agent_core.values.records import Spent, ToolDone

_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
_lock = threading.Lock()


def counters() -> dict[str, dict[str, int]]:
    """For each agent's name: its runs by status, model calls, tool calls, retries and tokens."""
    with _lock:
        return {name: dict(counts) for name, counts in _counts.items()}


def tally(decision: Decision) -> dict[str, int]:
    """What one decision of the machine adds to its agent's counters."""
    counts: defaultdict[str, int] = defaultdict(int)
    if not decision.agent.telemetry:
        return counts
    for record in decision.records:
        if type(record) is Spent:
            counts["model_calls"] += 1
            counts["input_tokens"] += record.usage.input_tokens
            counts["output_tokens"] += record.usage.output_tokens
        elif type(record) is ToolDone:
            counts["tool_calls"] += 1
    for event in decision.events:
        if event.event is RunEvent.run_retrying:
            counts["retries"] += 1
    if decision.settled:
        counts[f"runs_{decision.state.status.name}"] += 1
    return counts


def count(decision: Decision) -> None:
    with _lock:
        for name, amount in tally(decision).items():
            _counts[decision.agent.name or ""][name] += amount
