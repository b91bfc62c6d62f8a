"""Committing a step: the one place on workers where the machine advances."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agent_core.run.decision import Decision
from agent_core.values.effects import Delegate
from agent_core.values.outcomes import AskedMore, Delegated, Outcome, Suspended
from agent_core.values.records import Produced
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState
from agent_workers.ledger import (
    children,
    files,
    formats,
    memos,
    session_queue,
    shortcuts,
    signals,
    timers,
    usage_charges,
)
from agent_workers.ledger.claims import Claim, take_from_first_release
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.commit_plan import CommitPlan, Committer
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import SIGNAL, WAIT_KINDS, EntryId, Outbox, Run, StepStatus
from agent_workers.ledger.statements import FINISH_STEP, journal_row
from agent_workers.ledger.states import StoredState
from agent_workers.ledger.tree import Tree, announce, entry_of


@dataclass
class Committed:
    decision: Decision
    status: StepStatus
    entry_id: EntryId
    outbox: Outbox = field(default_factory=Outbox)
    next: Claim | None = None


class Performed(NamedTuple):
    claim: Claim
    outcome: Outcome
    by: Committer


def commit_by_shortcut(ledger: Ledger, performed: list[Performed]) -> list[Committed | None]:
    """Commits the steps in one statement, assuming that their runs haven't changed since the claims.

    It leaves a step to `commit`, with nothing written, if its run has changed or is locked, or if it needs more than
    the shortcut can do.
    """
    planned: dict[int, tuple[Claim, CommitPlan, shortcuts.Commit]] = {}
    for claim, outcome, by in performed if ledger.is_postgresql else ():
        if claim.run.id not in planned and (plan := _plan_shortcut(ledger, claim, outcome, by)):
            step, number = claim.step, claim.run.entries + 1
            row = journal_row(step, number, plan.status, 0, **plan.content)
            charge = usage_charges.charge_for(claim.run, step, plan.decision, number, now=0)
            kept = [memos.row_of(claim.run, memo) for memo in plan.decision.memos]
            rows = shortcuts.Commit(step, plan.columns, row, charge, kept, plan.successors, plan.closes)
            planned[claim.run.id] = claim, plan, rows

    committed = {}
    for key, now in shortcuts.commit(ledger, [rows for *_, rows in planned.values()]) if planned else ():
        claim, plan, rows = planned[key]
        (run := claim.run).apply(plan.columns)
        gates = {claim.step.gate_key} if claim.step.gate_key else set()
        outbox = Outbox(entries=[(run, entry_of(run, rows.entry, closes=plan.closes))], gates=gates)
        announce(outbox, *plan.successors)
        next_claim = Claim(plan.claimed, run, run.entries, now, plan.stored) if plan.claimed else None
        committed[claim.step.token] = Committed(
            plan.decision, plan.status, EntryId(run.entries, now), outbox, next_claim
        )
    return [committed.get(each.claim.step.token) for each in performed]


def _plan_shortcut(ledger: Ledger, claim: Claim, outcome: Outcome, by: Committer) -> CommitPlan | None:
    step, run, codec = claim.step, claim.run, Codec(ledger, claim.run)
    is_plain = step.kind not in ("halt", *WAIT_KINDS) and not isinstance(outcome, Suspended) and not run.mail
    if not (is_plain and run.root is None and run.format in formats.ALL_WHOLE):
        return None
    stored, claim.stored = claim.stored or StoredState.read(ledger, run), None
    plan = CommitPlan(run, step, codec, stored, outcome, by, now=0)
    plan.plan_state(run, codec, by)
    decision, state = plan.decision, plan.decision.state
    has_children = decision.given_up or any(successor.child_run_id for successor in plan.successors)
    touches_others = decision.abandoned or (decision.settled and run.errands) or has_children
    has_bytes = codec.blobs.found or any(isinstance(record, Produced) for record in decision.records)
    may_wait = state.waits is not None and not state.pending and state.status is not RunStatus.completed
    waits = decision.forgotten or decision.awaits or may_wait
    return None if touches_others or has_bytes or waits or plan.columns.keys() - shortcuts.RUN_CHANGES else plan


def commit(ledger: Ledger, claim: Claim, outcome: Outcome, by: Committer) -> Committed | None:
    """Advances the machine with the step's outcome, and stores the result atomically.

    Returns None, and drops the outcome, if the step is no longer this worker's. A crash before the commit leaves a step
    whose lease runs out. If the worker crashes just after the commit, the sweeper sends the successors.
    """
    step, outbox = claim.step, Outbox()
    with ledger.commit_lock(step.root), ledger.transaction() as connection:
        if step.kind in ("persist", *WAIT_KINDS) and claim.run.root is None:
            session_queue.lock_session(connection, claim.run.tenant, claim.run.session_id)
        tree = Tree.lock(connection, step.root, outbox)
        if tree is None or not connection.execute(FINISH_STEP, {"step_id": step.id, "our_token": step.token}).rowcount:
            return None
        run = tree.run(step.run)
        codec = Codec(connection, run)
        plan = _plan(tree, run, claim, codec, outcome, by)
        codec.store_media(connection)
        files.store(connection, run, plan.decision.records)
        memos.write(connection, run, plan.decision.memos, plan.decision.forgotten)
        plan.stored.write(connection, run)
        if run.format == formats.WHOLE and "format" in plan.columns:
            take_from_first_release(connection, run, outbox)

        decision, closes = plan.decision, plan.closes
        tree.write_entry(run, step, plan.status, closes=closes, **plan.content)
        entry = tree.root.entries
        if charge := usage_charges.charge_for(tree.root, step, decision, entry, tree.now):
            usage_charges.write(connection, charge)
        tree.update(run, **plan.columns)
        if run is not tree.root:
            tree.update(tree.root, entries=entry)
        if decision.abandoned:
            tree.drop_steps(run)
            tree.stop_children(run, paused_too=decision.state.status is RunStatus.cancelled)
        for run_id in decision.given_up:
            children.give_up(tree, run_id)
        _add_successors(tree, run, plan, by)
        _tell_others(tree, run, decision, outcome, entry)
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


def _add_successors(tree: Tree, run: Run, plan: CommitPlan, by: Committer) -> None:
    decision = plan.decision
    if plan.must_queue:  # a member's Prepare waits until its leader has the session, and hands off to it again
        plan.successors[0].status = session_queue.join(tree).value if run is tree.root else StepStatus.waiting.value
    for step in sorted(plan.waits, key=lambda step: step.name):  # two commits must lock their keys in one order
        if step.kind == SIGNAL:
            signals.take_if_sent(tree.connection, run.tenant, step)
    tree.add_steps(*plan.successors, *plan.waits)
    for effect, step in zip(decision.effects, plan.successors, strict=True):
        if isinstance(effect, Delegate):
            children.delegate(tree, run, effect, step, by.member_queue(effect.member))
    for wait, step in zip(decision.awaits, plan.waits, strict=True):
        if step.child_run_id:
            children.follow(tree, run, decision, wait, step)


def _tell_others(tree: Tree, run: Run, decision: Decision, outcome: Outcome, entry: int) -> None:
    """Lets a run's parent, the next run of its session and its callers know that it has stopped, rests or has woken."""
    state = decision.state
    if run is not tree.root:
        if decision.settled or (state.spec.is_member and (decision.rested or decision.woke)):
            children.report_to_parent(tree, run, decision, outcome)
        elif run.status == RunStatus.paused and isinstance(outcome, Delegated | AskedMore) and outcome.waiting:
            children.ask_more(tree, run, decision)
        return
    if decision.settled or decision.rested:
        session_queue.start_next(tree)
    if decision.settled:
        tree.add_notifications(_summary(state) | {"entry": entry, "time": tree.now})
    if state.waits is not None and not state.pending:
        timers.set_expiries(tree, state)


def _summary(state: RunState) -> dict[str, Any]:
    error = {"code": state.error.code, "message": state.error.message} if state.error else None
    return {"status": state.status.value, "error": error}
