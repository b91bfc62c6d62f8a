"""The ways in which a worker's attempt at a step can end, in the words that Flower shows."""

from __future__ import annotations

from typing import Literal, NamedTuple

from agent_core.values.outcomes import Halt, Outcome, Overflowed, Superseded, Suspended, ToolChanged
from agent_workers.ledger.planning import HALT
from agent_workers.ledger.rows import Step, StepStatus


class Ending(NamedTuple):
    state: Literal["succeeded", "failed", "retried", "skipped", "suspended", "interrupted"]
    """Celery has the first three. It has none for a step that wasn't begun, or that stopped without a result."""
    reason: str | None = None
    """Always a fixed text, since an error's own may quote a prompt."""


DONE = Ending("succeeded")
FAILED = Ending("failed", "For the cause, run: agent-workers runs show RUN_ID")
RETRIED = Ending("retried", "The ledger holds the next attempt")
HANDED_BACK = Ending("retried", "Handed back by a stopping worker")
NO_DATABASE = Ending("retried", "The database is away, and this worker is stopping")
PROCESS_LOST = Ending("retried", "The process that ran it was lost")
NOT_READY = Ending("skipped", "Not ready: another task has the step or has done it, it was put off, or its run stopped")
STOPPING = Ending("skipped", "Left to another worker, since this one is stopping")
HELD = Ending("skipped", "Held until its tenant is under max_running")
GATED = Ending("skipped", "Sent back to wait at its rate limit")
OVER_COST = Ending("skipped", "Not sent, since its tenant has reached monthly_cost")
NO_AGENT = Ending("skipped", "Parked for a worker that has its agent")
UNREADABLE = Ending("skipped", "Parked for a worker that can read its run")
TAKEN_AWAY = Ending("interrupted", "Its result was dropped: its run was cancelled or stopped, or its lease ran out")

_UNDONE: dict[type, Ending] = {
    Overflowed: Ending("skipped", "Not sent, since the conversation needs a cut first"),
    Superseded: Ending("skipped", "Not sent, since a new message for the model has superseded it"),
    ToolChanged: Ending("skipped", "Not called, since the tool's options have changed"),
    Suspended: Ending("suspended", "It waits, and will go on in a new task"),
}
_BY_STATUS = {StepStatus.completed: DONE, StepStatus.failed: FAILED, StepStatus.retried: RETRIED}


def of_commit(step: Step, status: StepStatus, outcome: Outcome | None = None) -> Ending:
    """How a committed step ended. The journal calls it completed if it had no error, even if it did no work."""
    if isinstance(outcome, Halt) and step.kind != HALT:  # the step couldn't be performed, which fails its run
        return FAILED
    return _UNDONE.get(type(outcome)) or _BY_STATUS.get(status, TAKEN_AWAY)
