"""A run's steps with its members', read from the ledger and drawn as a tree on a time line."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from agent_core import UnknownRun
from agent_core.values.state import ModelUsage
from agent_workers.cli.output import count, one_line
from agent_workers.cli.waiting import why_waiting
from agent_workers.client.direct import DirectBackend
from agent_workers.ledger import fleet
from agent_workers.ledger.fleet import WorkerInfo
from agent_workers.views import RunInfo, StepInfo

STATUS_STYLES = {"completed": "green", "error": "red", "cancelled": "yellow", "paused": "magenta", "running": "cyan"}

_MARKS = {
    "completed": ("✓", "green"),
    "retried": ("↻", "yellow"),
    "failed": ("✗", "red"),
    "cancelled": ("⊘", "yellow"),
    "running": ("●", "cyan"),
    "waiting": ("●", "cyan"),
}
_WORKER_STYLES = ("blue", "magenta", "cyan", "green", "yellow")
_BOOKKEEPING = ("prepare", "persist", "halt")
_LONGEST_NAME, _LONGEST_NOTE, _LONGEST_BAR = 32, 400, 40


@dataclass
class Branch:
    step: StepInfo
    waiting: str | None
    member: RunTree | None


@dataclass
class RunTree:
    info: RunInfo
    usage: dict[str, ModelUsage]
    """Members included."""
    branches: list[Branch]

    @classmethod
    def read(cls, backend: DirectBackend, run_id: str) -> RunTree:
        top = info = backend.info(run_id)
        while top.parent_run_id:
            top = backend.info(top.parent_run_id)
        return cls._read(backend, info, top.agent, fleet.alive(backend.ledger))

    @classmethod
    def _read(cls, backend: DirectBackend, info: RunInfo, agent: str, workers: list[WorkerInfo]) -> RunTree:
        branches = [Branch(step, why_waiting(step, agent, workers), None) for step in backend.steps(info.run_id)]
        # A member that paused has a step for each time that it went on. Its run hangs from the last.
        for child, branch in {each.step.child_run_id: each for each in branches if each.step.child_run_id}.items():
            with suppress(UnknownRun):  # cancelled before it began
                branch.member = cls._read(backend, backend.info(child), agent, workers)
        return cls(info, backend.usage(info.run_id), branches)

    @property
    def tokens(self) -> int:
        return tokens_in(self.usage)

    def to_dict(self) -> dict[str, Any]:
        steps = [
            each.step.to_dict()
            | ({"waiting": each.waiting} if each.waiting else {})
            | ({"member": each.member.to_dict()} if each.member else {})
            for each in self.branches
        ]
        usage = {model: used.to_dict() for model, used in self.usage.items()}
        return self.info.to_dict() | {"usage": usage, "steps": steps}

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        status = self.info.status.name
        yield Text.assemble(
            (one_line(self.info.agent), "bold"),
            (f"  {status}", STATUS_STYLES.get(status, "")),
            (f"  {count(self.tokens, 'token')}", "dim"),
        )
        rows = list(self._rows(""))
        chart = _Chart(rows, options.max_width)
        for row in rows:
            yield chart.line(row)
            if row.note:
                for line in Text(row.note, row.style).wrap(console, max(options.max_width - len(row.indent) - 2, 20)):
                    yield Text.assemble((f"{row.indent}  ", "dim"), line)

    def _rows(self, indent: str) -> Iterator[_Row]:
        shown = [
            each for each in self.branches if each.step.kind not in _BOOKKEEPING or each.step.status != "completed"
        ]
        for place, branch in enumerate(shown, 1):
            guide, below = ("└─ ", "   ") if place == len(shown) else ("├─ ", "│  ")
            backoff = _backoff(branch.step, (each.step for each in islice(shown, place, None)))
            yield _Row(branch, indent + guide, indent + below, backoff)
            if branch.member:
                yield from branch.member._rows(indent + below)


def tokens_in(usage: dict[str, ModelUsage]) -> int:
    return sum(used.input_tokens + used.output_tokens for used in usage.values())


def _backoff(step: StepInfo, later: Iterator[StepInfo]) -> float | None:
    """The time from a step that was retried to its next attempt, once that has begun."""
    if step.status != "retried" or not step.finished_at:
        return None
    again = next((each for each in later if (each.name, each.attempt) == (step.name, step.attempt + 1)), None)
    return (again.started_at - step.finished_at).total_seconds() if again and again.started_at else None


class _Row:
    def __init__(self, branch: Branch, guide: str, indent: str, backoff: float | None) -> None:
        step = branch.step
        self.indent = indent
        mark, self.style = _MARKS.get(step.status, ("○", "yellow"))
        self.label = Text.assemble(
            (guide, "dim"), (mark, self.style), (f" {step.kind} ", "dim"), one_line(step.name, _LONGEST_NAME)
        )
        if step.attempt > 1:
            self.label.append(f" attempt {step.attempt}", "yellow")
        if branch.member:
            self.label.append(f" {count(branch.member.tokens, 'token')}", "dim")
        self.worker = "" if step.child_run_id else one_line(step.worker or "", _LONGEST_NAME)

        self.span: tuple[float, float] | None = None
        if step.started_at and (step.finished_at or step.status in ("running", "waiting")):
            start = step.started_at.timestamp()
            self.span = start, max(step.finished_at.timestamp() if step.finished_at else time.time(), start)
        self.note = one_line(step.error or branch.waiting or "", _LONGEST_NOTE)
        if backoff is not None:
            self.note = f"{self.note.removesuffix('.')}; backed off for {duration(max(backoff, 0))}"


class _Chart:
    """Lines up the rows' columns. The bars take what room is left, in their worker's colour."""

    def __init__(self, rows: list[_Row], width: int) -> None:
        moments = [moment for row in rows for moment in row.span or ()] or [0]
        self._start, self._length = min(moments), max(max(moments) - min(moments), 0.001)
        self._workers = sorted({row.worker for row in rows} - {""})
        self._label_width = max((row.label.cell_len for row in rows), default=0)
        self._worker_width = max(map(cell_len, self._workers), default=0)
        self._bar_width = min(width - self._label_width - self._worker_width - 21, _LONGEST_BAR)

    def line(self, row: _Row) -> Text:
        style = _WORKER_STYLES[self._workers.index(row.worker) % len(_WORKER_STYLES)] if row.worker else "dim"
        line = Text.assemble(row.label, " " * (self._label_width - row.label.cell_len + 2))
        line.append(set_cell_size(row.worker, self._worker_width), style)
        if row.span:
            start, end = (moment - self._start for moment in row.span)
            line.append(f" {'+' + duration(start):>8}", "dim").append(f" {duration(end - start):>7}")
            if self._bar_width >= 8:
                first, last = (round(moment / self._length * (self._bar_width - 1)) for moment in (start, end))
                line.append(" " * (first + 2) + "━" * max(last - first, 1), style)
        line.rstrip()
        return line


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
