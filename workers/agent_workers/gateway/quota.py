"""Keeps one tenant from filling the queue. Requests that arrive together may overshoot by their own number."""

from __future__ import annotations

import sqlalchemy as sa

from agent_core import RunStatus
from agent_workers.client.direct import DirectBackend
from agent_workers.client.request import RunRequest
from agent_workers.errors import TooManyRuns
from agent_workers.ledger.tables import runs
from agent_workers.views import RunInfo

_COUNT = sa.select(sa.func.count()).select_from(runs).where(runs.c.tenant == sa.bindparam("tenant"))
_PENDING = _COUNT.where(runs.c.status == RunStatus.pending.value)


def submit_within_quota(backend: DirectBackend, agent: str, requests: list[RunRequest]) -> list[RunInfo]:
    """A request that is sent again needs no room: its caller must not be told that an accepted run was refused."""
    try:
        require_room(backend, len(requests))
    except TooManyRuns:
        if (new := len(requests) - _accepted_before(backend, requests)) > 0:
            require_room(backend, new)
    return backend.submit_many(agent, requests)


def require_room(backend: DirectBackend, count: int = 1) -> None:
    with backend.ledger.connect() as connection:
        pending = connection.execute(_PENDING, {"tenant": backend.tenant}).scalar_one()
    if pending + count > (most := backend.settings.max_pending_runs):
        raise TooManyRuns(
            f"With {pending:,} runs pending, {count:,} more would pass the limit MAX_PENDING_RUNS ({most:,}). "
            "Try again when some have started."
        )


def _accepted_before(backend: DirectBackend, requests: list[RunRequest]) -> int:
    same_id = runs.c.run_id.in_([each.run_id for each in requests if each.run_id])
    same_key = runs.c.idempotency_key.in_([each.idempotency_key for each in requests if each.idempotency_key])
    with backend.ledger.connect() as connection:
        return connection.execute(_COUNT.where(same_id | same_key), {"tenant": backend.tenant}).scalar_one()
