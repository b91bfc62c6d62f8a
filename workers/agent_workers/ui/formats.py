"""The templates' filters, which turn times, numbers and values into text."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from agent_core import Message, RunStatus
from agent_core.local.printing import message_text
from agent_core.support.amounts import counted
from agent_core.support.ids import short_hash
from agent_core.support.terminal import printable
from agent_workers.inspection.wording import cost_in_words, deadline, duration


def ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 60 else f"{' '.join(duration(seconds).split()[:2])} ago"


def until(moment: float) -> str:
    return deadline(moment, time.time())


def utc(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def status_name(status: str) -> str:
    return "Failed" if status.upper() == RunStatus.error else status.capitalize()


def text(value: Any) -> str:
    """Any value as text. Control characters, which could reorder or hide what a person reads, are shown escaped."""
    if isinstance(value, Message):
        value = value.text
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))


FILTERS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (duration, ago, until, utc, counted, cost_in_words, status_name, text, message_text, short_hash)
}
FILTERS["number"] = "{:,}".format
