"""Steps that wait at a gate. An admitted step is itself the permit, so a dead worker can't keep one."""

from __future__ import annotations

from collections.abc import Callable

import sqlalchemy as sa

from agent_core.support.engine import lock_name
from agent_core.values.gate import Gate
from agent_workers.ledger import fleet
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox, Step, StepStatus
from agent_workers.ledger.tables import NOW, steps

_MOST_AT_ONCE = 500
_LOCK_NOT_AVAILABLE = "55P03"

GATED = (steps.c.gate_key.is_not(None), steps.c.status == StepStatus.gated.value)


def with_waiting_steps(ledger: Ledger) -> list[str]:
    """The keys of the gates at which steps wait. It costs one index lookup for each gate, however many steps wait."""
    keys: list[str] = []
    with ledger.connect() as connection:
        while key := connection.scalar(sa.select(sa.func.min(steps.c.gate_key)).where(*GATED, _after(keys))):
            keys.append(key)
    return keys


def admit(ledger: Ledger, key: str, room: Callable[[Gate], tuple[int, int]], outbox: Outbox) -> None:
    """Admits as many waiting steps as fit, the most urgent first.

    `room` returns the number of calls and tokens that the gate's rate allows at present.
    """
    in_order = sa.select(steps.c.id, steps.c.cost, steps.c.gate).where(*GATED, steps.c.gate_key == key)
    in_order = in_order.order_by(steps.c.rank, steps.c.due)
    with ledger.connect() as connection:
        first = connection.execute(in_order.limit(1)).first()
    if first is None:
        return
    gate = Gate.model_validate_json(first.gate)
    calls, tokens = room(gate)
    if not calls or not tokens:
        return

    served = steps.c.queue.in_({queue for worker in fleet.alive(ledger) for queue in worker.queues})
    with ledger.transaction() as connection:
        if not _lock_gate(connection, key):
            return
        # A step on a queue that no worker serves may hold a permit only while no other step wants one.
        if connection.execute(in_order.where(served).limit(1)).first():
            in_order = in_order.where(served)
            _revoke_permits(connection, key, ~served)
        has_permit = steps.c.status.in_([StepStatus.ready.value, StepStatus.running.value])
        admitted = connection.execute(
            sa.select(steps.c.status, steps.c.cost).where(has_permit, steps.c.gate_key == key)
        ).all()
        # The rate is counted when a step starts, so reserve room for the admitted steps that haven't started yet.
        not_started = [row.cost for row in admitted if row.status == StepStatus.ready]
        calls, tokens = calls - len(not_started), tokens - sum(not_started)
        places = min(calls, _MOST_AT_ONCE if gate.concurrency is None else gate.concurrency - len(admitted))
        chosen = []
        for row in connection.execute(in_order.limit(max(places, 0)).with_for_update(skip_locked=True)).all():
            if (tokens := tokens - max(row.cost, 1)) < 0:
                break
            chosen.append(row.id)
        let_in = steps.update().where(steps.c.id.in_(chosen)).values(status=StepStatus.ready.value, due=NOW)
        found = [Step.of(row) for row in connection.execute(let_in.returning(steps))] if chosen else []
    outbox.steps += sorted(found, key=lambda step: chosen.index(step.id))


def _revoke_permits(connection: sa.Connection, key: str, which: sa.ColumnElement[bool]) -> None:
    """Revokes the permits of steps that haven't started. Their messages will find nothing to claim."""
    admitted = sa.select(steps.c.id).where(steps.c.gate_key == key, steps.c.status == StepStatus.ready.value, which)
    revoke = steps.update().where(steps.c.id.in_(admitted.with_for_update(skip_locked=True)))
    connection.execute(revoke.values(status=StepStatus.gated.value))


def _lock_gate(connection: sa.Connection, key: str) -> bool:
    """Locks the gate, or returns False after a short wait. The sweeper will try again.

    A frozen worker may hold the lock, and waiting for it would stall every commit at this gate.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL lock_timeout = '100ms'")
    try:
        lock_name(connection, "gate", key)
    except sa.exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
            raise
        return False
    return True


def _after(keys: list[str]) -> sa.ColumnElement[bool]:
    return steps.c.gate_key > keys[-1] if keys else sa.true()
