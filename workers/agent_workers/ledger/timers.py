"""The waiting steps that have a time: sleeps, signals' timeouts, approvals that expire, and runs that start later."""

from __future__ import annotations

from contextlib import suppress

import sqlalchemy as sa

from agent_core.run.pauses import EXPIRED, declined
from agent_core.values.response import RunStatus
from agent_core.values.state import RunState
from agent_workers.errors import Unreadable
from agent_workers.ledger import control, session_queue
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import new_step
from agent_workers.ledger.rows import EXPIRY, SIGNAL, SLEEP, Outbox, Step, StepStatus
from agent_workers.ledger.tables import NOW, TIMER, signals, steps
from agent_workers.ledger.tree import Tree, announce

DUE = (sa.text(TIMER), steps.c.until <= NOW)

_NEEDS_NO_LOCK = steps.c.kind.in_((SLEEP, SIGNAL))
_BATCH = 1000
_LOCKED_BATCH = 100
"""For the timers that each need a transaction, so that a sweep stays short."""


def fire(ledger: Ledger, outbox: Outbox) -> None:
    """Ends the waits whose time is up. Any number of workers may do this at once."""
    due = sa.select(steps.c.id).where(*DUE).order_by(steps.c.until)
    wake = steps.update().where(
        steps.c.id.in_(due.where(_NEEDS_NO_LOCK).limit(_BATCH).with_for_update(skip_locked=True))
    )
    with ledger.connect() as connection:
        woken = connection.execute(wake.values(status=StepStatus.ready.value, due=NOW).returning(steps)).all()
        announce(outbox, *map(Step.of, woken))
        roots = connection.scalars(
            due.with_only_columns(steps.c.root).where(~_NEEDS_NO_LOCK).limit(_LOCKED_BATCH)
        ).all()
    for root in dict.fromkeys(roots):
        with ledger.transaction() as connection:
            _fire_in_session(connection, root, outbox)


def set_expiries(tree: Tree, state: RunState) -> None:
    """Gives the top-level run, which is paused, a timer for each open call that expires, and no others."""
    wanted = {tool.tool_call_id: tool.expires_at for tool in state.waiting if tool.expires_at is not None}
    own = (steps.c.root == tree.root.id, steps.c.kind == EXPIRY)
    if state.status is not RunStatus.paused:
        wanted = {}
    known = set(tree.connection.scalars(sa.select(steps.c.payload).where(*own)))
    if known - wanted.keys():
        tree.connection.execute(steps.delete().where(*own, steps.c.payload.in_(known - wanted.keys())))
    for call_id in wanted.keys() - known:
        timer = {"status": StepStatus.waiting.value, "until": wanted[call_id], "payload": call_id}
        tree.add_steps(new_step(tree.root, tree.root.run_id, EXPIRY, tree.now, started_at=tree.now, **timer))


def seconds_to_next(ledger: Ledger) -> float | None:
    """The time until the next timer or backoff ends. 0 while any step has work, and None if nothing will come."""
    at_work = steps.c.status.in_([StepStatus.ready.value, StepStatus.running.value])
    backs_off = (steps.c.status == StepStatus.delayed.value) & steps.c.reason.is_(None)
    when = sa.case(
        (at_work, NOW), (backs_off, steps.c.due), (steps.c.status == StepStatus.waiting.value, steps.c.until)
    )
    with ledger.connect() as connection:
        seconds: float | None = connection.scalar(sa.select(sa.func.min(when) - NOW))
    return None if seconds is None else max(0, seconds)


def bring_forward(ledger: Ledger, seconds: float) -> None:
    """For tests: makes it as if that much time had passed for timers, backoffs and kept signals."""
    with ledger.transaction() as connection:
        connection.execute(steps.update().where(sa.text(TIMER)).values(until=steps.c.until - seconds))
        connection.execute(steps.update().filter_by(status=StepStatus.delayed.value).values(due=steps.c.due - seconds))
        connection.execute(signals.update().values(expires_at=signals.c.expires_at - seconds))


def _fire_in_session(connection: sa.Connection, root: int, outbox: Outbox) -> None:
    """Starts a run, or declines its expired calls. Either way the run joins its session's queue."""
    if (tree := session_queue.lock_with_session(connection, root, outbox)) is None:
        return
    take = steps.delete().where(steps.c.root == root, *DUE, ~_NEEDS_NO_LOCK).returning(steps)
    due = [Step.of(row) for row in connection.execute(take)]
    for step in due:
        if step.kind != EXPIRY:
            step.status, step.due, step.until = session_queue.join(tree).value, tree.now, None
            tree.add_steps(step)
    # A run that isn't paused just now gets its timers back at its next pause.
    if tree.root.status == RunStatus.paused:
        with suppress(Unreadable):  # a later release's run must not stop the sweep. A late answer declines it too
            waiting = Codec(connection, tree.root).shown_state(tree.root.state).waiting
            expired = {step.payload for step in due}
            if answers := [declined(tool, EXPIRED) for tool in waiting if tool.tool_call_id in expired]:
                control.answer(tree, waiting, answers)
