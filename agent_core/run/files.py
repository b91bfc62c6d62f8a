"""Counting and naming the files of a run's tools and members."""

from __future__ import annotations

import hashlib

from agent_core.values.files import Attachment, numbered
from agent_core.values.limits import Limits
from agent_core.values.records import Produced
from agent_core.values.state import RunState


def count(state: RunState, files: list[Attachment], limits: Limits) -> None:
    """Counts the files towards the run's limit, or raises `LimitExceeded`. The same bytes are stored and count once."""
    if contents := [file.content for file in files if file.content]:
        sizes = (state.file_sizes or {}) | {hashlib.sha256(each).hexdigest()[:16]: len(each) for each in contents}
        limits.check("max_media_bytes", "The size in bytes of the run's files", sum(sizes.values()))
        state.file_sizes = sizes


def name(state: RunState, files: list[Attachment], call_id: str | None = None) -> Produced | None:
    """The record of these files, if there are any. Each gets a name that no other file of the run has."""
    if not files:
        return None
    taken = state.filenames = state.filenames or {}
    named = [file.model_copy(update={"filename": _take_name(taken, file.filename)}) for file in files]
    return Produced(call_id=call_id, files=named)


def _take_name(taken: dict[str, int], wanted: str) -> str:
    """Letter case is ignored, since many disks ignore it."""
    candidates = numbered(wanted, taken.get(wanted.casefold(), 0) + 1)
    number, free = next(candidate for candidate in candidates if candidate[1].casefold() not in taken)
    taken[free.casefold()], taken[wanted.casefold()] = 1, number
    return free
