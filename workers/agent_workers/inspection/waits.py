"""What a run waits for, in words. Each phrase follows the word "waiting"."""

from __future__ import annotations

from collections.abc import Iterable

from agent_core.support.amounts import counted
from agent_core.values.waits import WaitInfo
from agent_workers.inspection.wording import deadline

_MOST_SHOWN = 5


def describe_wait(kind: str, key: str | None, until: float | None, now: float) -> str:
    """`kind` is that of a `WaitInfo`."""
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
    if len(phrases) > _MOST_SHOWN:
        phrases[_MOST_SHOWN:] = [f"for {counted(len(phrases) - _MOST_SHOWN, 'more thing')}"]
    return phrases
