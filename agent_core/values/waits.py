"""What a run waits for, as callers see it, and the results that let a waiting tool start again from its top."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from agent_core.values.shape import Shape

Duration = float | timedelta
"""Seconds, or a `timedelta`."""

LONGEST_WAIT = timedelta(days=36_500).total_seconds()


class WaitInfo(Shape):
    kind: str
    """One of "sleep", "signal", "child" and "start"."""
    key: str | None = None
    """The signal's key, or the name of the children's agent."""
    until: datetime | None = None
    """When the wait ends at the latest. None if it has no limit."""
    run_id: str
    """The run that waits, which may be a member or a child of the run that was asked about."""


class Memo(Shape):
    """The stored result of a tool's step or wait. Memos are kept apart from the state, which each commit rewrites."""

    call_id: str
    name: str
    about: str = ""
    """What was waited for. A later entry must ask the same under this name."""
    value: Any = None
    error: str | None = None
    """Why the step failed or the wait timed out."""


MESSAGE = "message"
"""The name of the memo that holds a workflow's message."""


def child_name(wait_name: str, index: int) -> str:
    """The name of the memo that holds a child's input, until its response replaces that."""
    return f"{wait_name}/{index}"


def seconds_in(what: str, duration: Duration) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{what} must be seconds or a timedelta, not {type(duration).__name__}.")
    if not 0 <= seconds <= LONGEST_WAIT:
        raise ValueError(f"{what} must be from 0 seconds to 100 years, not {seconds:g} seconds.")
    return float(seconds)


def as_limit(timeout: float | None) -> float | None:
    """None for a timeout that can never pass, such as infinity. Neither a lock nor a date can hold one that long."""
    return None if timeout is None or timeout > LONGEST_WAIT else timeout
