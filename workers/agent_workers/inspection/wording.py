"""Durations, times and costs in words."""

from __future__ import annotations

import time

from agent_core.support.amounts import money


def duration(seconds: float) -> str:
    """A duration in at most two units, as in "250 ms" or "1 h 2 min"."""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    whole = round(seconds)
    for size, unit, part, smaller in ((86400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if whole >= size:
            return f"{whole // size} {unit} {whole % size // part} {smaller}".removesuffix(f" 0 {smaller}")
    return f"{whole} s"


def deadline(moment: float, now: float) -> str:
    """A time, and what is left until then, as in "2030-01-31 14:30:00 UTC (in 3 d)"."""
    text = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment))
    return f"{text} (in {duration(moment - now)})" if moment > now else text


def cost_in_words(dollars: float | None) -> str:
    return "unknown" if dollars is None else money(dollars)


def with_cost(text: str, dollars: float | None) -> str:
    """The text, and after it the cost if that is known."""
    return text if dollars is None else f"{text}, {money(dollars)}"
