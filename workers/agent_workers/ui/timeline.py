"""Lays out a run's tree as a chart of steps against time."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from agent_workers.inspection.tree import RunTree, TreeStep
from agent_workers.inspection.waiting import Reason
from agent_workers.ledger.rows import Step
from agent_workers.ui.paging import PageRange

_ROWS = 200
_ROOM_TO_WAIT = 1.15
"""The chart is this much longer while a step waits, to leave room for that step's line."""
_TITLES = {
    "prepare": "Read the session",
    "persist": "Save the session",
    "resume": "Resumed",
    "retry": "Retried",
    "halt": "Stopped",
}


class Scale:
    """Places times along the chart. Time in which the run was paused, had failed, or is now stuck takes no room."""

    def __init__(self, rows: list[TreeStep]) -> None:
        self._origin = min((row.start for row in rows), default=0)
        own = [row for row in rows if row.depth == 0]
        self._gaps = [(a.end, b.start) for a, b in pairwise(own) if b.kind in ("resume", "retry") and a.end < b.start]
        worked = max((self._elapsed(row.end) for row in rows if row.began and not row.child_run_id), default=0)
        self.seconds = worked * (_ROOM_TO_WAIT if any(row.open_step and not row.began for row in rows) else 1)

    def place(self, moment: float) -> float:
        """How far along the chart a time lies, in percent."""
        return round(min(100 * self._elapsed(moment) / (self.seconds or 1), 100), 2)

    def _elapsed(self, moment: float) -> float:
        return moment - self._origin - sum(min(moment, end) - start for start, end in self._gaps if moment > start)


class Timeline:
    """What `timeline.html` draws: one page of steps, starting at the position `first`, and why the open steps wait."""

    def __init__(self, tree: RunTree, first: int | None) -> None:
        self.open = tree.open
        self.workers = sorted({step.worker for step in tree.steps if step.worker})
        self.page = PageRange.at(first, _ROWS, len(tree.shown))
        self.rows = tree.shown[self.page.part]
        tree.add_tokens(self.rows)
        tree.add_backoffs(self.rows)
        self.scale = Scale(self.rows)
        self.reasons: dict[Reason, list[TreeStep]] = defaultdict(list)
        for step in tree.open:
            if step.reason:
                self.reasons[step.reason].append(step)

    @staticmethod
    def title(step: TreeStep) -> str:
        return _TITLES.get(step.kind, step.name)

    @staticmethod
    def element_id(step: TreeStep) -> str:
        """The step's HTML id. A step with an effect keeps it on finishing, so that a refresh keeps its element."""
        source = step.source
        if source.effect:
            return f"step-{source.run}-{source.effect}"
        return f"step-x{source.id if isinstance(source, Step) else source.entry}"
