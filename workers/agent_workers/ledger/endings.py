"""When a run ended. A row's `updated_at` can't say, since Persist, notifications and children change it afterwards."""

from __future__ import annotations

import sqlalchemy as sa

from agent_core.values.response import RunStatus
from agent_workers.ledger.planning import HALT, NOTIFICATION
from agent_workers.ledger.rows import UNFINISHED, StepStatus
from agent_workers.ledger.tables import journal, runs

_LATEST_OF_RUN = (
    sa.select(journal.c.finished_at)
    .where(journal.c.root == sa.func.coalesce(runs.c.root, runs.c.id), journal.c.run == runs.c.id)
    .order_by(journal.c.entry.desc())
    .limit(1)
    .correlate(runs)
)
_STORED_AT = _LATEST_OF_RUN.where(journal.c.kind == "persist").scalar_subquery()
_WORK_DROPPED_AT = (
    _LATEST_OF_RUN.with_only_columns(sa.case((journal.c.status == StepStatus.cancelled.value, journal.c.finished_at)))
    .where(journal.c.kind.not_in([HALT, "persist", NOTIFICATION]))
    .scalar_subquery()
)
_FROM_JOURNAL = sa.case((runs.c.status == RunStatus.cancelled.value, _WORK_DROPPED_AT), else_=_STORED_AT)

ENDED_AT = sa.case(
    (runs.c.status.not_in(UNFINISHED), sa.func.coalesce(runs.c.ended_at, _FROM_JOURNAL, runs.c.updated_at))
)
"""When the run completed, failed or was cancelled, or NULL while it hasn't.

For a run that ended before the ledger had `runs.c.ended_at`, this takes a lookup in the journal.
"""
