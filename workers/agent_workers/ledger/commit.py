"""Committing a step: the one place on workers where the machine advances."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from agent_core import Agent
from agent_core.limits import Limits
from agent_core.response import RunStatus
from agent_core.run.children import report
from agent_core.run.effects import Delegate
from agent_core.run.machine import advance
from agent_core.run.outcomes import Delegated, Failed, ModelFailed, Outcome, Persisted, Resume, Retry, ToolReturned
from agent_core.run.state import RunState
from agent_core.run.turn import Turn
from agent_workers.ledger import line
from agent_workers.ledger.claims import Claim, Holder, new_token
from agent_workers.ledger.codec import Codec, dump_events
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import first_step, step_for
from agent_workers.ledger.rows import News, Run, Step, StepStatus
from agent_workers.ledger.tables import runs, steps
from agent_workers.ledger.tree import Tree, insert_run

_LONGEST_ERROR = 1000

FINISH = steps.delete().where(steps.c.id == sa.bindparam("step_id"), steps.c.token == sa.bindparam("our_token"))
"""The guard of every commit: each other transition clears the token, or removes the step."""


@dataclass(kw_only=True)
class Committer:
    """What the worker brings to a commit."""

    agent: Agent
    limits: Limits
    holder: Holder
    member_queue: Callable[[str], str]
    goes_on: Callable[[Step, Step], bool]
    """Whether it would go straight on from the first step to the second."""


@dataclass
class Committed:
    turn: Turn
    status: StepStatus
    entry: int
    news: News = field(default_factory=News)
    next: Claim | None = None


def commit(ledger: Ledger, claim: Claim, outcome: Outcome, by: Committer) -> Committed | None:
    """None if the step is no longer this worker's: the outcome is dropped.

    A crash before it leaves a step whose lease runs out. After it, the sweeper sends the successors.
    """
    step, news = claim.step, News()
    with ledger.transaction() as connection:
        if step.kind == "persist" and claim.run.root is None:
            line.lock_session(connection, claim.run.tenant, claim.run.session_id)
        tree = Tree.lock(connection, step.root, news)
        if tree is None or not connection.execute(FINISH, {"step_id": step.id, "our_token": step.token}).rowcount:
            return None
        run = tree.run(step.run)
        codec = Codec(connection, run)
        move = Move(run, step, codec, codec.state(run.state), outcome, by, tree.now)
        codec.store_media()

        turn, closes = move.turn, move.turn.settled and run is tree.root
        run.agent_id, run.agent_name = turn.state.agent_id, turn.state.agent_name
        tree.write_entry(run, step, move.status, closes=closes, **move.content)
        entry = tree.root.entries
        tree.update(run, **move.columns | ({"closing_entry": entry, "place": None} if closes else {}))
        if run is not tree.root:
            tree.update(tree.root, entries=entry)
        if turn.abandoned:
            tree.drop_steps(run)
            tree.stop_children(run, paused_too=turn.state.status is RunStatus.cancelled)
        tree.add_steps(*move.successors)
        for effect, successor in zip(turn.effects, move.successors, strict=True):
            if isinstance(effect, Delegate):
                _delegate(tree, run, effect, successor, by.member_queue(effect.member))
        if closes:
            line.pass_turn(tree)
            tree.send_errands(_summary(turn.state) | {"entry": entry})
        elif turn.settled:
            _report(tree, run, turn.state, outcome)
        news.gates |= {step.gate_key} if step.gate_key else set()
        onward = Claim(move.onward, run, tree.root.entries, turn.state) if move.onward else None
        return Committed(turn, move.status, entry, news, onward)


class Move:
    """Advances the machine, and works out the rows that follow from that. It writes nothing."""

    def __init__(
        self, run: Run, step: Step, codec: Codec, state: RunState, outcome: Outcome, by: Committer, now: float
    ) -> None:
        state.spec.user_id = state.spec.user_id or by.agent.user_id
        run.queue = by.agent.queue
        self.turn = turn = advance(by.agent, state, outcome, by.limits)
        self.successors = [step_for(effect, run, by.agent, state, now) for effect in turn.effects]
        self.onward = self._claim_onward(step, by, now)

        problem = _problem(outcome)
        retried = any(successor.failures for successor in self.successors)
        self.status = StepStatus.retried if retried else StepStatus.failed if problem else StepStatus.completed
        self.content = {
            "records": codec.dump_records(turn.records),
            "events": dump_events(turn.events),
            "error": problem and problem[:_LONGEST_ERROR],
        }
        shown = state.status if turn.settled or state.status is RunStatus.cancelled else RunStatus.running
        self.columns: dict[str, Any] = {
            "state": codec.dump(state),
            "status": shown.value,
            "queue": run.queue,
            "user_id": state.spec.user_id,
            "agent_id": state.agent_id,
            "agent_name": state.agent_name,
        }
        if run.root is None:
            self.columns["entries"] = run.entries + 1
        if run.deadline is not None and state.status is not RunStatus.running:
            self.columns |= {"deadline": None, "seconds_left": run.deadline - now}

    def _claim_onward(self, step: Step, by: Committer, now: float) -> Step | None:
        match self.successors:
            case [lone] if lone.status == StepStatus.ready and by.goes_on(step, lone):
                lone.status, lone.attempt, lone.token = StepStatus.running.value, 1, new_token()
                lone.worker, lone.started_at, lone.due = by.holder.name, now, now + by.holder.lease_seconds
                return lone
        return None


def _delegate(tree: Tree, parent: Run, effect: Delegate, step: Step, queue: str) -> None:
    for child in tree.below(runs.c.run_id == effect.spec.run_id):
        answers = effect.answers if child.status == RunStatus.paused else None
        restart = {} if answers else {"seconds_left": None}
        tree.update(child, status=RunStatus.running.value, parent_step=step.id, **restart)
        return tree.signal(child, Resume(answers=answers) if answers else Retry())

    spec = effect.spec
    child = Run(
        tenant=spec.tenant,
        run_id=spec.run_id,
        session_id=spec.session_id,
        user_id=spec.user_id,
        agent=parent.agent,
        path="/".join([*parent.members, effect.member]),
        queue=queue,
        priority=parent.priority,
        root=tree.root.id,
        parent_run_id=parent.run_id,
        parent_step=step.id,
    )
    child.state = Codec(tree.connection, child).dump(RunState.begin(spec, effect.input))  # the parent stored its media
    insert_run(tree.connection, child, tree.now)
    return tree.add_steps(first_step(child, tree.root.run_id, tree.now))


def _report(tree: Tree, child: Run, state: RunState, outcome: Outcome) -> None:
    """Leaves the child's result on the step that waits for it, if its parent still does."""
    waiting = (steps.c.id == child.parent_step, steps.c.status == StepStatus.waiting.value)
    if (effect := tree.connection.scalar(sa.select(steps.c.effect).where(*waiting))) is None:
        return
    content = (
        outcome.last_event.content if isinstance(outcome, Persisted) and state.status is RunStatus.completed else None
    )
    values = {"status": StepStatus.ready.value, "due": tree.now, "payload": report(state, content, effect).to_json()}
    wake = steps.update().where(*waiting).values(**values).returning(steps)
    tree.news.steps.append(Step.of(tree.connection.execute(wake).one()))


def _summary(state: RunState) -> dict[str, Any]:
    error = {"code": state.error.code, "message": state.error.message} if state.error else None
    return {"status": state.status.value, "error": error}


def _problem(outcome: Outcome) -> str | None:
    match outcome:
        case ModelFailed() | Failed():
            return outcome.failure.message or outcome.failure.code
        case ToolReturned(error=True):
            return outcome.result or "The tool failed."
        case Delegated():
            return outcome.problem
    return None
