"""A paused local run and its paused or resting children, in the form in which its session stores it."""

from __future__ import annotations

from agent_core.values.records import Record
from agent_core.values.shape import Shape
from agent_core.values.state import RunState
from agent_core.values.waits import Memo


class Snapshot(Shape):
    state: RunState
    records: list[Record]
    seconds_used: float = 0
    children: dict[str, Snapshot] = {}
    memos: dict[str, dict[str, Memo]] = {}
    """By call and name."""
