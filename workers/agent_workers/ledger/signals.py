"""Signals. Each is sent once, wakes every step that waits for its key, and is kept for those that come later.

Sending a signal and beginning to wait for it take the same lock, or each could miss what the other hasn't committed.
"""

from __future__ import annotations

import json
from typing import Any

import sqlalchemy as sa

from agent_core.errors import Conflict
from agent_core.support.engine import lock_name, upsert
from agent_core.values.outcomes import Woke
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox, Step, StepStatus
from agent_workers.ledger.tables import NOW, runs, signals, steps
from agent_workers.ledger.tree import LOCK_SIGNAL_STEPS

KEPT_SECONDS = 7 * 86_400
_BATCH = 1000


def send(ledger: Ledger, tenant: str, key: str, value: Any, outbox: Outbox, run: int | None = None) -> None:
    """Stores the signal and wakes its waits. Raises `Conflict` if the key has another value.

    If the caller crashes after the commit, the sweeper sends the woken steps. With the key of a top-level `run`, the
    signal is deleted with that run.
    """
    text = json.dumps(value)
    with ledger.transaction() as connection:
        if (earlier := _locked_value(connection, tenant, key)) is not None:
            if _canonical(earlier) != _canonical(text):
                raise Conflict(f"The signal {key!r} was sent before, with another value. Each key takes one.")
            return
        values = {"value": text, "expires_at": NOW + KEPT_SECONDS, "run": run}
        insert = upsert(connection.dialect.name, signals).values(tenant=tenant, key=key, **values)
        connection.execute(insert.on_conflict_do_update(index_elements=signals.primary_key, set_=values))

        own = sa.select(runs.c.tenant).where(runs.c.id == steps.c.run).scalar_subquery() == tenant
        in_time = steps.c.until.is_(None) | (steps.c.until > NOW)
        wake = steps.update().where(steps.c.id.in_(LOCK_SIGNAL_STEPS.where(steps.c.name == key, own, in_time)))
        # Each step's outcome names its own effect, so the text is put together in SQL.
        rest = Woke(effect=0, signalled=True, value=value).model_dump_json(exclude={"effect"}).removeprefix("{")
        payload = '{"effect":' + sa.cast(steps.c.effect, sa.Text) + f",{rest}"
        woken = connection.execute(
            wake.values(status=StepStatus.ready.value, due=NOW, payload=payload).returning(steps)
        )
        outbox.steps += map(Step.of, woken.all())


def take_if_sent(connection: sa.Connection, tenant: str, step: Step) -> None:
    """Makes a new wait for a signal ready, if that has come. Call it in the transaction that inserts the step."""
    if (text := _locked_value(connection, tenant, step.name)) is not None:
        outcome = Woke(effect=step.effect or 0, signalled=True, value=json.loads(text))
        step.status, step.payload = StepStatus.ready.value, outcome.to_json()


def drop_expired(ledger: Ledger) -> int:
    """Deletes some of the signals whose time is over, and returns their number."""
    key = sa.tuple_(signals.c.key, signals.c.tenant)
    expired = sa.select(signals.c.key, signals.c.tenant).where(signals.c.expires_at < NOW).limit(_BATCH)
    with ledger.connect() as connection:
        return connection.execute(signals.delete().where(key.in_(expired.with_for_update(skip_locked=True)))).rowcount


def _locked_value(connection: sa.Connection, tenant: str, key: str) -> str | None:
    lock_name(connection, "signal", tenant, key)
    query = sa.select(signals.c.value).filter_by(tenant=tenant, key=key).where(signals.c.expires_at >= NOW)
    value: str | None = connection.scalar(query)
    return value


def _canonical(text: str) -> str:
    return json.dumps(json.loads(text), sort_keys=True)
