"""Lets a session go on past a cancelled run that no live worker can store."""

from __future__ import annotations

import sqlalchemy as sa

from agent_core.values.response import RunStatus
from agent_workers.ledger import directory, fleet, formats, session_queue
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox, Run
from agent_workers.ledger.tables import UNCLAIMED_ENDING, runs, steps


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
    if not (absent := directory.with_own_stores(ledger) - fleet.served(ledger)):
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
