"""Times, numbers and values in words: the templates' filters."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from agent_core import Message
from agent_core.support.terminal import printable


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    whole = round(seconds)
    for size, unit, part, smaller in ((86400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if whole >= size:
            return f"{whole // size} {unit} {whole % size // part} {smaller}".removesuffix(f" 0 {smaller}")
    return f"{whole} s"


def ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 60 else f"{' '.join(duration(seconds).split()[:2])} ago"


def utc(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def text(value: Any) -> str:
    """Marks that would reorder or hide what a person reads are spelled out."""
    if isinstance(value, Message):
        value = value.text
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))


def handle(name: str) -> str:
    """Stands for any name in an element's id or a field's name."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


FILTERS: dict[str, Callable[..., str]] = {each.__name__: each for each in (duration, ago, utc, counted, text, handle)}
FILTERS["number"] = "{:,}".format
