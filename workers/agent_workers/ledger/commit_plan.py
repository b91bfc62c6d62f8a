"""Works out what one commit will write."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agent_core.definition.fields import Definition
from agent_core.run import corrections
from agent_core.run.machine import advance
from agent_core.values.limits import Limits
from agent_core.values.outcomes import (
    Command,
    Delegated,
    Failed,
    ModelFailed,
    Outcome,
    Overflowed,
    Persisted,
    Superseded,
    ToolReturned,
    Woke,
)
from agent_core.values.response import RunStatus
from agent_workers.ledger import formats, past_states, texts
from agent_workers.ledger.claims import LeaseOwner
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.planning import MEASURE, step_for, step_for_wait
from agent_workers.ledger.rows import LONGEST_ERROR, SIGNAL, WAIT_KINDS, Run, Step, StepStatus
from agent_workers.ledger.states import StoredState


@dataclass(kw_only=True)
class Committer:
    """What a commit needs to know from the worker that makes it."""

    agent: Definition
    limits: Limits
    lease_owner: LeaseOwner
    member_queue: Callable[[str], str]
    claims_successor: Callable[[Step, Step], bool]
    """Given a finished step and its only successor, whether the worker wants the successor claimed for it at once."""
    shared_format: int = formats.NEWEST
    """The newest format that every live worker reads."""
    version: str | None = None
    """The label that the worker was started with."""
    wall_time: float = field(default_factory=time.time)
    """The time on the worker's clock, for new events and messages. Rows get their times from the database's clock."""


class CommitPlan:
    """Advances the machine, and works out the rows that follow from its decision. It writes nothing."""

    def __init__(
        self, run: Run, step: Step, codec: Codec, stored: StoredState, outcome: Outcome, by: Committer, now: float
    ) -> None:
        self.stored, state = stored, stored.state
        state.spec.user_id = state.spec.user_id or by.agent.user_id
        run.queue, run.agent_id, run.agent_name = by.agent.queue, by.agent.agent_id, by.agent.name
        if isinstance(outcome, Command):
            # The ledger checked the command when it was sent, and dropped the run's steps for it. The state may lag
            # behind that check: after `retry()` and then `cancel()`, it still says that the run has failed.
            outcome = outcome.model_copy(update={"replaces": state.last_effect})
        if run.mail:
            corrections.deliver(state, codec.mail(run.mail))
        state_before = past_states.starting_from(state, outcome)
        self.decision = decision = advance(by.agent, state, outcome, by.limits, now=by.wall_time)
        self.successors = [step_for(effect, run, by.agent, state, now) for effect in decision.effects]
        self.waits = [step_for_wait(effect, run, state, now) for effect in decision.awaits]
        self.must_queue = decision.woke and (run.root is None or state.spec.is_member)
        """Whether the successor needs the tree's session, which the run gave up when it began to rest."""
        self.claimed = None if self.must_queue else self._claim_successor(step, by, now)
        """The successor that this commit claims for the same worker, if any."""

        problem = _problem(outcome)
        will_be_cut = isinstance(outcome, ModelFailed) and outcome.ceiling
        is_repeated = isinstance(outcome, ModelFailed | ToolReturned) and any(each.failures for each in self.successors)
        retried = will_be_cut or is_repeated
        if isinstance(outcome, Overflowed | Superseded):
            step.kind = MEASURE
        self.status = StepStatus.retried if retried else StepStatus.failed if problem else StepStatus.completed
        if step.kind == SIGNAL and isinstance(outcome, Woke) and not outcome.signalled:
            problem = "The signal didn't come in time."  # shown with the step, although it hasn't failed
        self.content = {
            **codec.entry_columns(decision.records, decision.events),
            "error": problem and problem[:LONGEST_ERROR],
            "undo": past_states.undo_column(step, state_before, state.session_state),
        }
        self.columns: dict[str, Any] = {
            "status": state.shown_status.value,
            "queue": run.queue,
            "user_id": state.spec.user_id,
            "agent_id": state.agent_id,
            "agent_name": state.agent_name,
        }
        """The changes to the run's row. The shortcut declines a commit with a key that it doesn't write."""
        if step.kind in WAIT_KINDS and not decision.effects:
            del self.columns["status"]  # it hasn't changed, and a resume or a retry may have been accepted meanwhile
        if step.kind not in ("halt", "persist"):  # any worker may end a run, which says nothing of whose code it ran
            self.columns["version"] = by.version
        if run.mail:
            self.columns["mail"] = None
        if decision.rested and run.root is None:
            self.columns["place"] = None
        self.closes = decision.settled and run.root is None
        """Whether a top-level run ends or pauses with this commit."""
        if run.root is None:
            self.columns["entries"] = run.entries + 1
        if self.closes:
            self.columns |= {"closing_entry": run.entries + 1, "place": None}
        if self.closes and state.status is RunStatus.completed and isinstance(outcome, Persisted):
            self.columns["answer_text"] = texts.of_answer(outcome.last_event.content)
        if state.was_refused:
            self.columns["owner"] = None
        if run.deadline is not None and not state.is_working:
            self.columns |= {"deadline": None, "seconds_left": run.deadline - now}

    def plan_state(self, run: Run, codec: Codec, by: Committer) -> None:
        """Adds the state to `columns`. Call it once it is certain that the decision won't be made again."""
        self.columns["state"], format = self.stored.plan(codec, run, by.shared_format)
        if format != run.format:
            self.columns["format"] = format

    def _claim_successor(self, step: Step, by: Committer, now: float) -> Step | None:
        """Marks a lone ready successor as claimed by this worker, if the worker wants it, and returns it."""
        match self.successors:
            case [lone] if lone.status == StepStatus.ready and by.claims_successor(step, lone):
                lone.status, lone.attempt, lone.token = StepStatus.running.value, 1, formats.new_token()
                lone.worker, lone.started_at, lone.due = by.lease_owner.name, now, now + by.lease_owner.lease_seconds
                return lone
        return None


def _problem(outcome: Outcome) -> str | None:
    match outcome:
        case ModelFailed() | Failed():
            return outcome.failure.text
        case ToolReturned(error=True):
            return outcome.result or "The tool failed."
        case Delegated():
            return outcome.problem
    return None
