"""A run that paused in one process, with its children, as its session keeps it."""

from __future__ import annotations

from agent_core.run.records import Record
from agent_core.run.state import RunState
from agent_core.shape import Shape


class Snapshot(Shape):
    state: RunState
    records: list[Record]
    seconds_used: float = 0
    children: dict[str, Snapshot] = {}
