"""What became of the tool calls that a run didn't wait for, in words for the pages and the command line."""

from __future__ import annotations

from typing import NamedTuple

from agent_core.support.ids import derived_id
from agent_core.values.effects import call_of
from agent_core.values.state import Call, RunState, Wait
from agent_workers.inspection.wording import duration
from agent_workers.ledger.interruptions import Interruption
from agent_workers.ledger.outline import FinishedStep, Outline
from agent_workers.ledger.rows import UNFINISHED, Run, StepStatus


class Fate(NamedTuple):
    state: str
    """Two words at most, for a tag."""
    explanation: str
    result: str | None = None
    """What the tool gave when it was too late. No model has seen it."""

    def __str__(self) -> str:
        return f"{self.explanation} {self.result}" if self.result else self.explanation


_NEVER_STARTED = Fate("never started", "It never started.")
_INTERRUPTED = Fate("interrupted", "It was interrupted, and may have acted.")


def of_step(tree: Outline, step: FinishedStep) -> Fate | None:
    """None unless the step is a tool's that was cancelled, or that was given up while the tool went on."""
    if step.kind != "tool" or step.status == StepStatus.completed:
        return None
    if fate := _after_interruption(step, tree.interruption_of(step)):
        return fate
    if step.status != StepStatus.cancelled:
        return None
    if step.started_at is not None:
        return _INTERRUPTED
    return Fate("not retried", "It had failed, and wasn't tried again.") if step.attempt else _NEVER_STARTED


def of_calls(tree: Outline, run: Run, state: RunState) -> dict[str, Fate]:
    """The fates of an ended run's unfinished calls, by their ids. Empty for a run that may still finish them."""
    if run.status in UNFINISHED:
        return {}
    steps = {step.effect: step for step in tree.finished if step.run == run.id}
    pending = {call_of(effect): [effect.id] for effect in state.pending.values()}  # until a worker notes the cancel
    fates = {}
    for call in state.calls:
        if call.status != "done" and not call.is_workflow:
            call_id = call.tool.tool_call_id
            effects = [*(call.abandoned or ()), *pending.get(call_id, ())]
            if derived_id(run.run_id, call_id) in tree.runs:
                fates[call_id] = Fate("interrupted", "The member had begun. Its own run shows how far it got.")
            else:
                fates[call_id] = _of_call(tree, call, [steps.get(effect) for effect in effects])
    return fates


def _after_interruption(step: FinishedStep, known: Interruption) -> Fate | None:
    later = duration((known.ended_at or 0) - step.finished_at)
    match known.ending:
        case "returned":
            return Fate(
                "finished late", f"It went on, and finished {later} later. Its result wasn't used:", known.result
            )
        case "raised":
            return Fate("failed late", f"It went on, and failed {later} later:", known.result)
        case "stopped" if known.result:
            return Fate("interrupted", "It was interrupted, but a step of it went on to its end.", known.result)
        case None if known.process_is_alive:
            return Fate("still running", "It couldn't be stopped and is still running, so it may yet act.")
        case None if known.process:
            return Fate("interrupted", "Its worker stopped while it ran, so it may have acted.")
    return None


def _of_call(tree: Outline, call: Call, steps: list[FinishedStep | None]) -> Fate:
    """`steps` has one item for each time that the run was stopped in this call: None if no step had been made yet."""
    if call.wait:
        return Fate("interrupted", f"It had begun, and was waiting for {_awaited(call.wait)}.")
    for step in reversed(steps):  # a retried run may have been stopped before it made the call again
        if step and (fate := of_step(tree, step)) and fate is not _NEVER_STARTED:
            return fate
    if call.has_begun:
        return _INTERRUPTED
    if call.status == "waiting" and call.tool.external_execution_required:
        return Fate("unanswered", "It was waiting for its result from outside, where it may have been run.")
    if call.status == "waiting":
        awaited = "approval" if call.tool.requires_confirmation else "input"
        return Fate("never started", f"It never started: it was waiting for {awaited}.")
    if call.announced and not steps:  # an earlier release ended the run, and noted no effects
        return _INTERRUPTED if call.status == "running" else Fate("not running", "It was waiting to start or to retry.")
    return _NEVER_STARTED


def _awaited(wait: Wait) -> str:
    signal = f"the signal “{wait.about}”"
    return {"sleep": "a sleep to end", "signal": signal, "confirm": "approval", "child": "child runs"}[wait.kind]
