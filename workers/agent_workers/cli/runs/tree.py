"""Draws a run's tree for a terminal, with a bar for each step's time, or writes it out as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from agent_core.support.amounts import counted
from agent_core.values.executions import ToolExecution
from agent_core.values.response import RunStatus
from agent_core.values.usage import total_usage
from agent_workers.cli.shared.output import one_line
from agent_workers.client.direct import DirectBackend
from agent_workers.inspection import fates
from agent_workers.inspection.fates import Fate
from agent_workers.inspection.totals import tokens_and_cost
from agent_workers.inspection.tree import RunTree, TreeStep
from agent_workers.ledger import listings, reads
from agent_workers.ledger.planning import COMPACT
from agent_workers.ledger.rows import CHILD, Run, Step
from agent_workers.views import StepInfo

STATUS_STYLES = {"completed": "green", "error": "red", "cancelled": "yellow", "paused": "magenta", "running": "cyan"}

_MARKS = {
    "completed": ("✓", "green"),
    "retried": ("↻", "yellow"),
    "failed": ("✗", "red"),
    "cancelled": ("⊘", "yellow"),
    "running": ("●", "cyan"),
    "waiting": ("●", "cyan"),
}
_OPEN = ("○", "yellow")
_WORKER_STYLES = ("blue", "magenta", "cyan", "green", "yellow")
_LONGEST_NAME, _LONGEST_NOTE, _LONGEST_BAR = 32, 400, 40
_MOST_CHILDREN, _MOST_GRANDCHILDREN = 20, 3
_MOST_CALLS = 20
_DRAWN_FIRST = (RunStatus.error, RunStatus.paused, RunStatus.running, RunStatus.pending)


class TreeDrawing:
    """A run's tree as it stands now, which Rich can print."""

    def __init__(self, backend: DirectBackend, run_id: str) -> None:
        self._ledger = ledger = backend.ledger
        self.info = backend.info(run_id)
        run = reads.run(ledger, backend.tenant, run_id)
        self._tree = tree = RunTree(ledger, backend.broker, run)
        tree.add_backoffs(tree.shown)
        tree.add_tokens(step for step in tree.shown if step.kind == COMPACT)
        self.now, self._usages = tree.outline.now, tree.usages()
        times = listings.times(ledger, run.tenant, [run_id]).get(run_id)
        self.elapsed = times.elapsed(run.status) if times else 0
        self.usage = self._usages[run.run_id]
        """The run's usage by model, with that of the runs below it."""
        # A member or child that paused has several handoffs, and its totals go on the last. One that was cancelled
        # before it began has no run.
        last_handoffs = {step.child_run_id: step for step in tree.steps if step.child_run_id}
        runs = tree.outline.runs
        self._below = {step: runs[child] for child, step in last_handoffs.items() if child in runs}

    def to_dict(self) -> dict[str, Any]:
        """The tree as JSON values, including the routine steps and the children that the drawing hides.

        Each member or child appears once, with all its steps, on its last handoff.
        """
        return self.info.to_dict() | {"elapsed": self.elapsed} | self._contents(self._tree.run)

    def _contents(self, run: Run) -> dict[str, Any]:
        usage = {model: used.to_dict() for model, used in self._usages[run.run_id].items()}
        steps = [self._step_to_dict(step) for step in self._tree.steps_of(run)]
        unfinished = [{"tool": tool.to_dict(), **fate._asdict()} for tool, fate in self._unfinished(run)]
        cost = total_usage(self._usages[run.run_id]).cost
        return {"usage": usage, "cost": cost, "steps": steps, "unfinished": unfinished}

    def describe_unfinished(self) -> list[str]:
        """A line for each of the first few calls that the run ended without, and a count of the rest."""
        lines = [f"{tool.tool_name}: {fate}" for tool, fate in self._unfinished(self._tree.run)]
        if len(lines) > _MOST_CALLS:
            lines[_MOST_CALLS:] = [f"… and {counted(len(lines) - _MOST_CALLS, 'more call')}"]
        return [one_line(line, _LONGEST_NOTE) for line in lines]

    def _unfinished(self, run: Run) -> list[tuple[ToolExecution, Fate]]:
        if run.status not in (RunStatus.cancelled, RunStatus.error):
            return []
        state = reads.whole_state(self._ledger, run)
        return [(state.call(key).tool, fate) for key, fate in fates.of_calls(self._tree.outline, run, state).items()]

    def _step_to_dict(self, step: TreeStep) -> dict[str, Any]:
        source = step.source
        info = reads.open_step_info(source) if isinstance(source, Step) else StepInfo.model_validate(source._asdict())
        fields = info.model_copy(update={"request": step.request}).to_dict()
        if step.reason:
            fields["waiting"] = _why_waiting(step)
        if step.fate:
            fields["fate"] = step.fate._asdict()
        if step.cut_short:
            fields["cut_short"] = step.cut_short
        if run := self._below.get(step):
            about = reads.info(self._ledger, run.tenant, run.run_id).to_dict()
            fields["child" if step.kind == CHILD else "member"] = about | self._contents(run)
        return fields

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        status = self.info.status.name
        yield Text.assemble(
            (one_line(self.info.agent), "bold"),
            (f"  {status}", STATUS_STYLES.get(status, "")),
            (f"  {tokens_and_cost(self.usage)}", "dim"),
        )
        rows = list(self._rows(self._tree.steps_of(self._tree.run), "", _MOST_CHILDREN))
        chart = _Chart([row for row in rows if isinstance(row, _Row)], options.max_width)
        for row in rows:
            if isinstance(row, Text):
                yield row
                continue
            yield chart.line(row)
            if row.note:
                for line in Text(row.note, row.style).wrap(console, max(options.max_width - len(row.indent) - 2, 20)):
                    yield Text.assemble((f"{row.indent}  ", "dim"), line)

    def _rows(self, steps: list[TreeStep], indent: str, most_children: int) -> Iterator[_Row | Text]:
        left_out = self._left_out(steps, most_children)
        shown = [step for step in steps if not step.is_routine and step.child_run_id not in left_out]
        last_child = next((step for step in reversed(shown) if step.kind == CHILD), None)
        for step in shown:
            guide, below = ("└─ ", "   ") if step is shown[-1] else ("├─ ", "│  ")
            usage = self._usages[run.run_id] if (run := self._below.get(step)) else None
            yield _Row(step, indent + guide, indent + below, tokens_and_cost(usage) if usage else "")
            yield from self._rows(
                step.children, indent + below, _MOST_GRANDCHILDREN if step.kind == CHILD else most_children
            )
            if left_out and step is last_child:
                counts = ", ".join(f"{count:,} {status.name}" for status, count in Counter(left_out.values()).items())
                yield Text(f"{indent}{below}… and {counted(len(left_out), 'more child run')}: {counts}", "dim")

    def _left_out(self, steps: list[TreeStep], most: int) -> dict[str, RunStatus]:
        """The statuses of the child runs that aren't drawn, by run id. Failed and unfinished ones are drawn first."""
        runs = self._tree.outline.runs
        children = (runs.get(step.child_run_id or "") for step in steps if step.kind == CHILD)
        statuses = {run.run_id: RunStatus(run.status) for run in children if run}
        rank = {status: position for position, status in enumerate(_DRAWN_FIRST)}
        return dict(sorted(statuses.items(), key=lambda each: rank.get(each[1], len(rank)))[most:])


class _Row:
    """The parts of one step's line, and the note below it."""

    def __init__(self, step: TreeStep, guide: str, indent: str, totals: str) -> None:
        self.indent = indent
        mark, self.style = _OPEN if step.is_wait and step.open_step else _MARKS.get(step.status, _OPEN)
        self.label = Text.assemble(
            (guide, "dim"), (mark, self.style), (f" {step.kind} ", "dim"), one_line(step.name, _LONGEST_NAME)
        )
        if step.is_repeat:
            self.label.append(f" attempt {step.attempt}", "yellow")
        if step.is_paused:
            self.label.append(" paused", STATUS_STYLES["paused"])
        if totals:
            self.label.append(f" {totals}", "dim")
        self.worker = "" if step.child_run_id or step.is_wait else one_line(step.worker or "", _LONGEST_NAME)
        self.request = f" #{step.request}" if step.request else ""
        self.span = (step.start, max(step.end, step.start)) if step.began else None
        self.note = one_line(step.error or step.cut or _why_waiting(step), _LONGEST_NOTE)
        if step.backoff is not None:
            self.note = f"{self.note.removesuffix('.')}; backed off for {_short_duration(step.backoff)}"
        afterwards = (step.fate, step.cut_short and f"Cut short: {step.cut_short.strip()}")
        self.note = " ".join([self.note, *(one_line(each, _LONGEST_NOTE) for each in afterwards if each)]).strip()


class _Chart:
    """Lines up the rows' columns. The bars take the room that is left, each in its worker's colour."""

    def __init__(self, rows: list[_Row], width: int) -> None:
        moments = [moment for row in rows for moment in row.span or ()] or [0]
        self._start, self._length = min(moments), max(max(moments) - min(moments), 0.001)
        self._workers = sorted({row.worker for row in rows} - {""})
        self._label_width = max((row.label.cell_len for row in rows), default=0)
        self._worker_width = max(map(cell_len, self._workers), default=0)
        self._request_width = max((len(row.request) for row in rows), default=0)
        self._bar_width = min(width - self._label_width - self._worker_width - self._request_width - 21, _LONGEST_BAR)

    def line(self, row: _Row) -> Text:
        style = _WORKER_STYLES[self._workers.index(row.worker) % len(_WORKER_STYLES)] if row.worker else "dim"
        line = Text.assemble(row.label, " " * (self._label_width - row.label.cell_len + 2))
        line.append(set_cell_size(row.worker, self._worker_width), style)
        line.append(row.request.ljust(self._request_width), "bold")
        if row.span:
            start, end = (moment - self._start for moment in row.span)
            line.append(f" {'+' + _short_duration(start):>8}", "dim").append(f" {_short_duration(end - start):>7}")
            if self._bar_width >= 8:
                first, last = (round(moment / self._length * (self._bar_width - 1)) for moment in (start, end))
                line.append(" " * (first + 2) + "━" * max(last - first, 1), style)
        line.rstrip()
        return line


def _why_waiting(step: TreeStep) -> str:
    """Why the step waits. If it is queued behind a run, this adds that run's id, where the web page has a link."""
    if step.reason is None:
        return ""
    return step.reason.text + (f" See run {step.reason.run_id}." if step.reason.run_id else "")


def _short_duration(seconds: float) -> str:
    """A duration in a single unit, to fit a narrow column."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
