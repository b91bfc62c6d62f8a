"""Lets a step write the ledger's sessions and memories only while its claim is valid.

Those writes come before the step's commit, so the commit's guard would be too late to stop them. After a failover that
a pooler has hidden, they would add a lost run's answer and state to the surviving database.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import sqlalchemy as sa

from agent_core.storage.database import Database
from agent_workers.errors import WorkerLost
from agent_workers.ledger.rows import Step
from agent_workers.ledger.tables import steps

_writer: ContextVar[Step | None] = ContextVar("writer", default=None)

_IS_HELD = sa.select(steps.c.id).filter_by(id=sa.bindparam("step_id"), token=sa.bindparam("token"))


@contextmanager
def writing_for(step: Step) -> Iterator[None]:
    """Within this block, writes through a `FencedDatabase` need the step's claim to be valid."""
    before = _writer.set(step)
    try:
        yield
    finally:
        _writer.reset(before)


class FencedDatabase(Database):
    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with super().writing() as connection:
            if (step := _writer.get()) and not connection.scalar(_IS_HELD, {"step_id": step.id, "token": step.token}):
                raise WorkerLost(f"Step {step.label} is no longer this worker's.")
            yield connection
