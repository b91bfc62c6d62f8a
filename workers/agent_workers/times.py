"""Reading the times and ages that callers give: `since`, `until`, `--older-than` and `RETENTION`."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

When = datetime | date | timedelta | str | float
"""A time, a date, an age, any of those as text, or Unix seconds."""

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST_AGE = 1e13
"""A timedelta holds little more, and nothing is that old."""
_AGE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])")
_FEWEST_SECONDS = 1e8
"""A smaller number is more likely meant as a year or a date than as Unix seconds in the early 1970s."""
_UNIX_SECONDS = re.compile(r"[0-9]{9,10}(\.[0-9]+)?")


def read_age(text: str) -> timedelta:
    """Capitals are refused, since `6M` may be meant as months."""
    if not (age := _AGE.fullmatch(text.strip())):
        raise ValueError(f"{text[:50]!r} is no age such as 90m, 12h or 30d.")
    return timedelta(seconds=min(float(age[1]) * _SECONDS[age[2]], _LONGEST_AGE))


def read_time(name: str, value: When, zone: tzinfo | None = None) -> datetime:
    """The time in UTC. `name` is the argument's, for the error.

    A date begins at midnight in UTC, as the days of a bill do. An age counts back from now. A time without a zone is in
    `zone`, or else in this machine's.
    """
    if isinstance(value, bool) or not isinstance(value, When | int):
        raise TypeError(f"{name} must be a datetime, a date, a timedelta or text, not {type(value).__name__}.")
    if isinstance(value, timedelta) and value < timedelta(0):
        raise ValueError(f"{name} counts a timedelta back from now, so it can't be negative.")
    try:
        match _parse(value.strip()) if isinstance(value, str) else value:
            case datetime() as moment:
                return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
            case date() as day:
                return datetime.combine(day, time(), UTC)
            case timedelta() as age:
                return datetime.now(UTC) - age
            case seconds if 0 < seconds < _FEWEST_SECONDS:
                raise ValueError
            case seconds:
                return datetime.fromtimestamp(seconds, UTC)
    except (ValueError, OverflowError, OSError):
        examples = "a date such as 2030-01-31, a time such as 2030-01-31T09:30:00Z, or an age such as 2h"
        raise ValueError(f"{name} must be {examples}, not {str(value)[:50]!r}.") from None


def _parse(text: str) -> date | timedelta | float:
    if _UNIX_SECONDS.fullmatch(text):
        return float(text)
    with suppress(ValueError):
        return read_age(text)
    with suppress(ValueError):
        return date.fromisoformat(text)
    return datetime.fromisoformat(text)
