"""A run's steps as a tree, with the steps of each member or child run below the step that awaited them.

This module decides which steps are shown, their order, their times and why they wait. The command line and the pages
only draw the result.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from math import inf

import redis

from agent_core.values.records import Cut, Spent
from agent_core.values.response import RunStatus
from agent_core.values.usage import ModelUsage
from agent_workers.inspection import fates
from agent_workers.inspection.fates import Fate
from agent_workers.inspection.waiting import Circumstances, Reason
from agent_workers.ledger import fleet, listings, model_requests, outline, reads, tenants, turns
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.outline import FinishedStep, Outline
from agent_workers.ledger.planning import COMPACT, MEASURE
from agent_workers.ledger.rows import WAIT_KINDS, Run, Step, StepStatus
from agent_workers.transport import holds
from agent_workers.transport.broker import Broker

_SLOW_SECONDS = 1


@dataclass(kw_only=True, eq=False)
class TreeStep:
    """One step in the tree, finished or open."""

    source: FinishedStep | Step
    attempt: int
    worker: str | None
    began: bool
    start: float
    """For a step that hasn't begun: when its wait began, or when it was cancelled."""
    end: float
    """For an open step: now."""
    depth: int = 0
    """How many runs lie between its own and the tree's."""
    children: list[TreeStep] = field(default_factory=list)
    """For a step that awaits a member or a child run: that run's steps."""
    is_paused: bool = False
    """Whether this is the latest step to await a run that is paused now."""
    reason: Reason | None = None
    """Why the step waits, if it does."""
    backoff: float | None = None
    """For a step that was retried: the seconds until its next attempt. Set by `RunTree.add_backoffs`."""
    tokens: int | None = None
    """The tokens that a finished model call used. Set by `RunTree.add_tokens`."""
    cut: Cut | None = None
    """What a finished cut did. Set with `tokens`."""
    request: int | None = None
    """The number of its model request, if the run can be forked there."""
    fate: Fate | None = None
    """For a tool that the run didn't wait for: what became of it."""
    cut_short: str | None = None
    """The text that it had streamed when it was cancelled or failed."""

    @property
    def kind(self) -> str:
        return self.source.kind

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def status(self) -> str:
        return self.source.status

    @property
    def child_run_id(self) -> str | None:
        return self.source.child_run_id

    @property
    def open_step(self) -> Step | None:
        return self.source if isinstance(self.source, Step) else None

    @property
    def entry(self) -> int | None:
        """The number of the step's journal entry, once it has finished."""
        return self.source.entry if isinstance(self.source, FinishedStep) else None

    @property
    def error(self) -> str | None:
        return self.source.error if isinstance(self.source, FinishedStep) else None

    @property
    def is_wait(self) -> bool:
        """Whether its time is spent waiting, with no worker. That includes the wait of a run that starts later."""
        return self.kind in WAIT_KINDS or (self.status == StepStatus.waiting and not self.child_run_id)

    @property
    def is_repeat(self) -> bool:
        """Whether it is a later attempt that has begun. Before that, `attempt` is still the previous one's number."""
        return self.began and self.attempt > 1

    @property
    def is_routine(self) -> bool:
        """Whether this is a step of the runtime's own that was quick and went well.

        Those are worth showing only if they were slow or went wrong.
        """
        went_well = self.status == StepStatus.completed and self.attempt <= 1
        return self.kind in ("prepare", "persist", MEASURE) and went_well and self.end - self.start < _SLOW_SECONDS


class RunTree:
    """The steps of a run and of the runs below it, read when it is constructed. The run needn't be at the top."""

    def __init__(self, ledger: Ledger, broker: Broker, run: Run) -> None:
        self._ledger, self.run = ledger, run
        self.outline = outline.read(ledger, run)
        self._by_run = _steps_by_run(self.outline)
        _attach_runs_below(self.outline, self._by_run)
        self.steps = list(_depth_first(self.steps_of(run), 0))
        """All of the steps, each followed by its `children`."""
        self.shown = [step for step in self.steps if not step.is_routine]
        self.open = [step for step in self.steps if step.open_step]
        numbers = model_requests.numbers(ledger, self.outline.runs[run.run_id])
        for step in self._by_run[run.id]:
            step.request = numbers.get(step.source.effect)
        self.redis_reachable = True
        """Whether Redis answers. It is asked only if a step is open."""
        if self.open:
            self._add_reasons(broker)

    @property
    def leaders(self) -> list[Run]:
        """The runs above this one, from the top down."""
        found, run = [], self.run
        while leader := self.outline.runs.get(run.parent_run_id or ""):
            found.append(run := leader)
        return found[::-1]

    def steps_of(self, run: Run) -> list[TreeStep]:
        """The steps of one run of the tree, without those of the runs below it."""
        return _in_order(self._by_run[run.id])

    def usages(self) -> dict[str, dict[str, ModelUsage]]:
        """Each run's usage by model, with that of the runs below it, by run id."""
        return reads.usages(self._ledger, self.outline.runs)

    def add_backoffs(self, steps: Iterable[TreeStep]) -> None:
        """Sets `backoff` on these steps. It is read from their events, so ask only for the steps in view."""
        retried = {step.entry: step for step in steps if step.entry and step.status == StepStatus.retried}
        announced = outline.backoffs(self._ledger, self.outline.root, retried)
        for entry, step in retried.items():
            step.backoff = announced[entry] if entry in announced else self._time_to_next_attempt(step)

    def add_tokens(self, steps: Iterable[TreeStep]) -> None:
        """Sets `tokens` and `cut` on these steps. This reads their records, so ask only for the steps in view."""
        calls = {step.entry: step for step in steps if step.entry and step.kind in ("model", COMPACT)}
        for entry, records in outline.records(self._ledger, self.outline.root, calls).items():
            calls[entry].tokens = sum(each.usage.total_tokens for each in records if isinstance(each, Spent))
            calls[entry].cut = next((each for each in records if isinstance(each, Cut)), None)

    def _time_to_next_attempt(self, step: TreeStep) -> float | None:
        """The measured time until the step's next attempt. Needed for notifications, whose retries have no event."""
        for later in self._by_run[step.source.run]:
            if later.began and later.start >= step.end and (later.name, later.attempt) == (step.name, step.attempt + 1):
                return later.start - step.end
        return None

    def _add_reasons(self, broker: Broker) -> None:
        queues = {step.open_step.queue for step in self.open if step.open_step}
        try:
            held = {queue for queue in queues if holds.is_held(broker, queue)}
        except redis.RedisError:
            held, self.redis_reachable = set(), False
        is_queued = any(step.status == StepStatus.queued for step in self.open)
        circumstances = Circumstances(
            now=self.outline.now,
            agents={run.id: run.agent for run in self.outline.runs.values()},
            # The workers are read after the steps, or one that has just joined would look dead.
            workers=fleet.alive(self._ledger),
            first_in_session=listings.first_in_session_queue(self._ledger, self.run) if is_queued else None,
            redis_reachable=self.redis_reachable,
            held_queues=held,
            reached_cap=_reached_cap(self._ledger, self.run.tenant) if held else None,
        )
        for step in self.open:
            step.reason = circumstances.explain(step.open_step) if step.open_step else None


def _steps_by_run(tree: Outline) -> dict[int, list[TreeStep]]:
    """Maps each run's key to its finished steps, in the journal's order, followed by its open steps."""
    by_run: dict[int, list[TreeStep]] = defaultdict(list)
    for entry in tree.finished:
        step = _tree_step(entry, entry.attempt, entry.finished_at)
        step.fate, step.cut_short = fates.of_step(tree, entry), tree.interruption_of(entry).text
        by_run[entry.run].append(step)
    last_finished = {entry.run: entry.finished_at for entry in tree.finished}
    for source in tree.open:
        step = _tree_step(source, source.number, tree.now)
        if source.status == StepStatus.waiting and not step.began:
            step.start = last_finished.get(source.run, tree.now)
        elif source.status not in (StepStatus.running, StepStatus.waiting):  # its row may still name an earlier claim
            step.began, step.worker, step.start = False, None, last_finished.get(source.run, tree.now)
        by_run[source.run].append(step)
    return by_run


def _tree_step(source: FinishedStep | Step, attempt: int, end: float) -> TreeStep:
    began = source.started_at is not None
    return TreeStep(
        source=source, attempt=attempt, worker=source.worker, began=began, start=source.started_at or end, end=end
    )


def _attach_runs_below(tree: Outline, by_run: dict[int, list[TreeStep]]) -> None:
    """Puts each step of a member or a child run below a handoff, which here is any step that awaits that run.

    A run that paused, rested or failed, and then went on, has a handoff for each stretch. A step belongs to the
    first handoff that finished after it.
    """
    handoffs_to: dict[str | None, list[TreeStep]] = defaultdict(list)
    for step in chain.from_iterable(by_run.values()):
        handoffs_to[step.child_run_id].append(step)
    for member in tree.runs.values():
        if handoffs := handoffs_to[member.run_id]:
            handoffs[-1].is_paused = member.status == RunStatus.paused
        for step in by_run[member.id] if handoffs else ():
            after = bisect_right(handoffs, step.entry or inf, key=lambda each: each.entry or inf)
            handoff = handoffs[min(after, len(handoffs) - 1)]
            handoff.children.append(step)
            # The ledger may have only the time at which the leader took the member's result.
            handoff.start = min(handoff.start, step.start)


def _depth_first(steps: list[TreeStep], depth: int) -> Iterator[TreeStep]:
    for step in steps:
        step.depth, step.children = depth, _in_order(step.children)
        yield step
        yield from _depth_first(step.children, depth + 1)


def _in_order(steps: list[TreeStep]) -> list[TreeStep]:
    return sorted(steps, key=lambda step: (step.start, step.source.effect or 0))


def _reached_cap(ledger: Ledger, tenant: str) -> int | None:
    limits = tenants.limits_by_tenant(ledger, only=tenant)
    return limits[tenant].max_running if turns.room(ledger, limits).get(tenant, 1) <= 0 else None
