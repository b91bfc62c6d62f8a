"""Parking: setting a step aside because this worker lacks its agent or can't read its run.

A parked step is a delayed step that says what it needs, and only a worker which has that wakes it. So the step sends no
message and costs nothing while no such worker is alive. Workers of 0.1.0 wake it like any other delayed step.
"""

from __future__ import annotations

from collections.abc import Collection

import sqlalchemy as sa

from agent_core.values.response import RunStatus
from agent_workers.ledger import claims, fleet, formats, session_queue, skip_scan
from agent_workers.ledger.claims import Claim
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import NOTIFICATION
from agent_workers.ledger.rows import Outbox, Run, StepStatus
from agent_workers.ledger.tables import UNCLAIMED_ENDING, equals, runs, steps

_DELAYED = equals(steps.c.status, StepStatus.delayed)
_ALL_NEEDS = skip_scan.distinct(steps.c.needs, _DELAYED)


def needs_met_by(agents: Collection[str]) -> list[str]:
    """The values of `needs` that this process meets, if it has these agents."""
    return [_needs(format, agent) for format in range(1, formats.NEWEST + 1) for agent in ("", *agents)]


def park(ledger: Ledger, claim: Claim, reason: str, delay: float) -> None:
    """Parks a claimed step. The attempt doesn't count, and an outcome in `payload` is kept for the next worker."""
    step, run = claim.step, claim.run
    needs = _needs(run.format, "" if step.kind == NOTIFICATION else run.agent)
    claims.unclaim(ledger, step, StepStatus.delayed, delay=delay, needs=needs, reason=reason, payload=step.payload)


def free_session(ledger: Ledger, run: Run, outbox: Outbox) -> None:
    """Takes a cancelled run that this worker can't store out of its session queue, so that later runs can start.

    Does nothing if a newer worker is alive that can store the run.
    """
    if run.root is not None or run.status != RunStatus.cancelled:
        return
    if run.format > formats.NEWEST and any(worker.format >= run.format for worker in fleet.alive(ledger)):
        return
    _leave_queue(ledger, run.id, outbox)


def unblock_sessions(ledger: Ledger, outbox: Outbox) -> None:
    """Takes a cancelled run out of its session queue if it can't be stored and another agent's run waits behind it.

    This happens when the run's agent has its own stores, and no live worker has the agent. If only the same agent's
    runs wait, the queue is left alone: they can't start either, and should find the cancelled run stored when they do.
    """
    if not (absent := fleet.with_own_stores(ledger) - fleet.served(ledger)):
        return
    others = runs.alias()
    blocks_another_agent = sa.exists().where(
        others.c.tenant == runs.c.tenant,
        others.c.session_id == runs.c.session_id,
        others.c.place > runs.c.place,
        others.c.agent != runs.c.agent,
    )
    unstored = runs.c.id.in_(sa.select(steps.c.run).where(sa.text(UNCLAIMED_ENDING)))
    blocking = (unstored, runs.c.status == RunStatus.cancelled.value, runs.c.agent.in_(absent), blocks_another_agent)
    with ledger.connect() as connection:
        found = connection.scalars(sa.select(runs.c.id).where(*blocking)).all()
    for key in found:
        _leave_queue(ledger, key, outbox)


def _leave_queue(ledger: Ledger, key: int, outbox: Outbox) -> None:
    with ledger.transaction() as connection:
        if tree := session_queue.lock_with_session(connection, key, outbox):
            connection.execute(runs.update().filter_by(id=key).values(place=None))
            session_queue.start_next(tree)


def unpark_unknown(ledger: Ledger) -> None:
    """Unparks the steps of agents that no worker has ever registered, so that a worker can fail their runs."""
    with ledger.connect() as connection:
        wanted = [needs for needs in connection.scalars(_ALL_NEEDS) if needs.startswith(_needs(formats.WHOLE, ""))]
    if wanted and (unknown := set(wanted) - set(needs_met_by(fleet.profiles(ledger)))):
        parked = sa.select(steps.c.id).where(_DELAYED, steps.c.needs.in_(unknown)).with_for_update(skip_locked=True)
        with ledger.connect() as connection:
            connection.execute(steps.update().where(steps.c.id.in_(parked)).values(needs=""))


def _needs(format: int, agent: str) -> str:
    return f"{format}:{agent}"
