"""Lays out a run's tree as a chart of steps against time."""

from __future__ import annotations

from collections import defaultdict

from agent_workers.inspection.tree import RunTree, TreeStep
from agent_workers.inspection.waiting import Reason
from agent_workers.ledger.rows import ASKED_MORE, EXPIRY, SLEEP, Step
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
    SLEEP: "Sleep",
    EXPIRY: "Time to answer",
    ASKED_MORE: "Asked more",
}


class Scale:
    """Places times along the chart. A wait, a pause, or time in which the run had stopped or is stuck takes no room."""

    def __init__(self, rows: list[TreeStep]) -> None:
        self._origin = min((row.start for row in rows), default=0)
        work = sorted((row for row in rows if not (row.child_run_id or row.is_wait)), key=lambda row: row.start)
        timers = [row for row in rows if row.is_wait and not row.child_run_id]
        self._gaps: list[tuple[float, float]] = []
        idle_since = self._origin
        for row in work:
            waited = any(timer.start < row.start and idle_since < timer.end for timer in timers)
            if idle_since < row.start and (waited or row.kind in ("resume", "retry", "halt")):
                self._gaps.append((idle_since, row.start))
            idle_since = max(idle_since, row.end)
        worked = max((self._elapsed(row.end) for row in work if row.began), default=0)
        waits = any(row.open_step and (row.is_wait or not row.began) for row in rows)
        self.seconds = worked * (_ROOM_TO_WAIT if waits else 1)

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
        if step.kind == "prepare" and step.is_wait:
            return "Start" if step.open_step and step.open_step.until else "Go on"
        return _TITLES.get(step.kind, step.name)

    @staticmethod
    def element_id(step: TreeStep) -> str:
        """The step's HTML id. A step with an effect keeps it on finishing, so that a refresh keeps its element."""
        source = step.source
        if source.effect:
            return f"step-{source.run}-{source.effect}"
        return f"step-x{source.id if isinstance(source, Step) else source.entry}"
