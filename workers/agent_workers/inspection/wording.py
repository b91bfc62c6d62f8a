"""Durations, times, waits, costs and endings in words."""

from __future__ import annotations

import time
from collections.abc import Iterable

from agent_core.support.amounts import counted, money
from agent_core.values.waits import WaitInfo

_MOST_WAITS = 5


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


def describe_wait(kind: str, key: str | None, until: float | None, now: float) -> str:
    """A phrase to follow the word "waiting". `kind` is that of a `WaitInfo`."""
    when = "" if until is None else deadline(until, now)
    match kind:
        case "start":
            return f"to start at {when}"
        case "sleep":
            return f"for a sleep to end at {when}"
        case "signal":
            return f"for the signal “{key}”, {f'until {when}' if when else 'with no time limit'}"
        case _:
            return f"for child runs of “{key}”"


def describe_waits(waits: Iterable[WaitInfo], now: float) -> list[str]:
    """A phrase for each of the first few distinct waits, and a count of the rest. A `map` may have thousands."""
    every = (describe_wait(wait.kind, wait.key, wait.until.timestamp() if wait.until else None, now) for wait in waits)
    phrases = list(dict.fromkeys(every))
    if len(phrases) > _MOST_WAITS:
        phrases[_MOST_WAITS:] = [f"for {counted(len(phrases) - _MOST_WAITS, 'more thing')}"]
    return phrases
