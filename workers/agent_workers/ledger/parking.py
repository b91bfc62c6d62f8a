"""Parking: setting a step aside because this worker lacks its agent or can't read its run.

A parked step is a delayed step that says what it needs, and only a worker which has that wakes it. So the step sends no
message and costs nothing while no such worker is alive. Workers of 0.1.0 wake it like any other delayed step.
"""

from __future__ import annotations

from collections.abc import Collection

import sqlalchemy as sa

from agent_workers.ledger import claims, directory, formats, skip_scan
from agent_workers.ledger.claims import Claim
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.planning import NOTIFICATION
from agent_workers.ledger.rows import StepStatus
from agent_workers.ledger.tables import equals, steps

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


def unpark_unknown(ledger: Ledger) -> None:
    """Unparks the steps of agents that no worker has ever registered, so that a worker can fail their runs."""
    with ledger.connect() as connection:
        wanted = [needs for needs in connection.scalars(_ALL_NEEDS) if needs.startswith(_needs(formats.WHOLE, ""))]
    if wanted and (unknown := set(wanted) - set(needs_met_by(directory.profiles(ledger)))):
        parked = sa.select(steps.c.id).where(_DELAYED, steps.c.needs.in_(unknown)).with_for_update(skip_locked=True)
        with ledger.connect() as connection:
            connection.execute(steps.update().where(steps.c.id.in_(parked)).values(needs=""))


def _needs(format: int, agent: str) -> str:
    return f"{format}:{agent}"
