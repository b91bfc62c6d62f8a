"""The links between runs and their forks. A link goes when either of its runs is deleted."""

from __future__ import annotations

from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_core.errors import UnknownRun
from agent_workers.ledger.rows import Run
from agent_workers.ledger.tables import forks, runs

IS_LINKED = (sa.exists().where(forks.c.run == runs.c.id) | sa.exists().where(forks.c.original == runs.c.id)).label(
    "is_linked"
)


class Origin(NamedTuple):
    run: Run
    at: int


def link(connection: sa.Connection, fork: Run, origin: Origin) -> None:
    """Raises if the original has been deleted since it was read, so that no copy of erased data is accepted."""
    original = sa.select(runs.c.id).filter_by(id=origin.run.id).with_for_update(read=True, key_share=True)
    if connection.scalar(original) is None:
        raise UnknownRun(f"Run {origin.run.run_id} has been deleted.")
    connection.execute(forks.insert().values(run=fork.id, original=origin.run.id, at=origin.at))


def links(connection: sa.Connection, key: int) -> dict[str, Any]:
    """The fields of `RunInfo` that name the run's original and its forks."""
    original = sa.select(runs.c.run_id, forks.c.at).join(forks, forks.c.original == runs.c.id).where(forks.c.run == key)
    its_forks = sa.select(runs.c.run_id).join(forks, forks.c.run == runs.c.id).where(forks.c.original == key)
    run_id, at = connection.execute(original).first() or (None, None)
    return {"forked_from": run_id, "forked_at": at, "forks": connection.scalars(its_forks.order_by(runs.c.id)).all()}
