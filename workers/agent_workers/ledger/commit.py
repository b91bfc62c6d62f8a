"""Committing a step: the one place on workers where the machine advances."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from agent_core.run.children import report
from agent_core.run.decision import Decision
from agent_core.values.effects import Delegate
from agent_core.values.outcomes import Outcome, Persisted, Resume, Retry
from agent_core.values.records import Produced
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState
from agent_workers.ledger import files, formats, session_queue, shortcuts
from agent_workers.ledger.claims import Claim, take_from_first_release
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.commit_plan import CommitPlan, Committer
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import first_step
from agent_workers.ledger.rows import EntryId, Outbox, Run, Step, StepStatus
from agent_workers.ledger.statements import FINISH_STEP, journal_row
from agent_workers.ledger.states import StoredState
from agent_workers.ledger.tables import runs, steps
from agent_workers.ledger.tree import Tree, announce, entry_of, insert_run


@dataclass
class Committed:
    decision: Decision
    status: StepStatus
    entry_id: EntryId
    outbox: Outbox = field(default_factory=Outbox)
    next: Claim | None = None


def commit(ledger: Ledger, claim: Claim, outcome: Outcome, by: Committer) -> Committed | None:
    """Advances the machine with the step's outcome, and stores the result atomically.

    Returns None, and drops the outcome, if the step is no longer this worker's. A crash before the commit leaves a step
    whose lease runs out. If the worker crashes just after the commit, the sweeper sends the successors.
    """
    run = claim.run
    simple = ledger.is_postgresql and run.root is None and run.format in formats.ALL_WHOLE and claim.step.kind != "halt"
    return (_commit_by_shortcut(ledger, claim, outcome, by) if simple else None) or _commit_portably(
        ledger, claim, outcome, by
    )


def _commit_by_shortcut(ledger: Ledger, claim: Claim, outcome: Outcome, by: Committer) -> Committed | None:
    """Commits in one statement, assuming that the run hasn't changed since the claim.

    Returns None, with nothing written, if the run has changed or the commit needs more than the shortcut can do.
    """
    step, run, codec = claim.step, claim.run, Codec(ledger, claim.run)
    stored, claim.stored = claim.stored or StoredState.read(ledger, run), None
    plan = CommitPlan(run, step, codec, stored, outcome, by, now=0)
    plan.plan_state(run, codec, by)
    decision, number = plan.decision, run.entries + 1
    touches_others = (
        decision.abandoned or (decision.settled and run.errands) or any(s.child_run_id for s in plan.successors)
    )
    # `seconds_left` can't be worked out without the database's clock, and a new format needs rows for the parts.
    has_bytes = codec.blobs.found or any(isinstance(record, Produced) for record in decision.records)
    if touches_others or has_bytes or plan.columns.keys() & {"seconds_left", "format"}:
        return None
    row = journal_row(step, number, plan.status, 0, **plan.content)
    if (now := shortcuts.commit(ledger, step, plan.columns, row, plan.successors, plan.closes)) is None:
        return None

    run.apply(plan.columns)
    outbox = Outbox(
        entries=[(run, entry_of(run, row, closes=plan.closes))], gates={step.gate_key} if step.gate_key else set()
    )
    announce(outbox, *plan.successors)
    next_claim = Claim(plan.claimed, run, number, now, stored) if plan.claimed else None
    return Committed(decision, plan.status, EntryId(number, now), outbox, next_claim)


def _commit_portably(ledger: Ledger, claim: Claim, outcome: Outcome, by: Committer) -> Committed | None:
    step, outbox = claim.step, Outbox()
    with ledger.commit_lock(step.root), ledger.transaction() as connection:
        if step.kind == "persist" and claim.run.root is None:
            session_queue.lock_session(connection, claim.run.tenant, claim.run.session_id)
        tree = Tree.lock(connection, step.root, outbox)
        if tree is None or not connection.execute(FINISH_STEP, {"step_id": step.id, "our_token": step.token}).rowcount:
            return None
        run = tree.run(step.run)
        codec = Codec(connection, run)
        plan = _plan(tree, run, claim, codec, outcome, by)
        codec.store_media(connection)
        files.store(connection, run, plan.decision.records)
        plan.stored.write(connection, run)
        if run.format == formats.WHOLE and "format" in plan.columns:
            take_from_first_release(connection, run, outbox)

        decision, closes = plan.decision, plan.closes
        tree.write_entry(run, step, plan.status, closes=closes, **plan.content)
        entry = tree.root.entries
        tree.update(run, **plan.columns)
        if run is not tree.root:
            tree.update(tree.root, entries=entry)
        if decision.abandoned:
            tree.drop_steps(run)
            tree.stop_children(run, paused_too=decision.state.status is RunStatus.cancelled)
        tree.add_steps(*plan.successors)
        for effect, successor in zip(decision.effects, plan.successors, strict=True):
            if isinstance(effect, Delegate):
                _delegate(tree, run, effect, successor, by.member_queue(effect.member))
        if closes:
            session_queue.start_next(tree)
            tree.add_notifications(_summary(decision.state) | {"entry": entry, "time": tree.now})
        elif decision.settled:
            _report(tree, run, decision.state, outcome)
        outbox.gates |= {step.gate_key} if step.gate_key else set()
        whole = StoredState(decision.state) if run.format in formats.ALL_WHOLE else None
        next_claim = Claim(plan.claimed, run, tree.root.entries, tree.now, whole) if plan.claimed else None
        return Committed(decision, plan.status, EntryId(entry, tree.now), outbox, next_claim)


def _plan(tree: Tree, run: Run, claim: Claim, codec: Codec, outcome: Outcome, by: Committer) -> CommitPlan:
    """Plans the commit under the tree's lock. The state is read again unless the claim's copy is current."""
    step, stored, claim.stored = claim.step, claim.stored, None
    formats.require_known(run.format)
    has_moved = (tree.root.entries, run.format) != (claim.entries, claim.run.format)
    # A state in parts is read after the claim, so it may include a later commit that a failover has since lost.
    if stored is None or has_moved or stored.entries not in (None, claim.entries):
        stored = StoredState.read(tree.connection, run, step.effect)
    plan = CommitPlan(run, step, codec, stored, outcome, by, tree.now)
    if not stored.was_enough(by.shared_format):
        plan = CommitPlan(run, step, codec, StoredState.read(tree.connection, run), outcome, by, tree.now)
    plan.plan_state(run, codec, by)
    return plan


def _delegate(tree: Tree, parent: Run, effect: Delegate, step: Step, queue: str) -> None:
    """Continues the effect's child run if it exists, and otherwise creates it."""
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
    state = RunState.begin(spec, effect.input)
    child.state = Codec(tree.connection, child).dump(state)  # the parent has stored its media
    child.format = formats.format_for(state)
    insert_run(tree.connection, child, tree.now)
    return tree.add_steps(first_step(child, tree.root.run_id, tree.now))


def _report(tree: Tree, child: Run, state: RunState, outcome: Outcome) -> None:
    """Puts the child's result on its parent's waiting step, and makes that step ready. The step may be gone."""
    waiting = (steps.c.id == child.parent_step, steps.c.status == StepStatus.waiting.value)
    if (step := tree.connection.execute(sa.select(steps.c.run, steps.c.effect).where(*waiting)).first()) is None:
        return
    stored = outcome if isinstance(outcome, Persisted) else None
    content = stored.last_event.content if stored and state.status is RunStatus.completed else None
    result = report(state, content, stored.files if stored else [], step.effect)
    if result.files:
        _extend(tree, tree.run(step.run))
    values = {"status": StepStatus.ready.value, "due": tree.now}
    values["payload"] = Codec(tree.connection, child).dump_report(result)
    wake = steps.update().where(*waiting).values(**values).returning(steps)
    tree.outbox.steps.append(Step.of(tree.connection.execute(wake).one()))


def _extend(tree: Tree, run: Run) -> None:
    """Keeps the run from workers of 0.1.0, before it is sent something that they would drop."""
    if run.format == formats.WHOLE:
        take_from_first_release(tree.connection, run, tree.outbox)
    tree.update(run, format=formats.extended(run.format))


def _summary(state: RunState) -> dict[str, Any]:
    error = {"code": state.error.code, "message": state.error.message} if state.error else None
    return {"status": state.status.value, "error": error}
