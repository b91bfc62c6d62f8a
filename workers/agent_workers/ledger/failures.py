"""The failed attempts of tools and models, in a run and in the runs below it. `aw_journal_failures` has only those."""

from __future__ import annotations

from typing import Any, NamedTuple

import sqlalchemy as sa

from agent_workers.ledger.database import Ledger
from agent_workers.ledger.history import Span, of_tenant
from agent_workers.ledger.tables import FAILED_ATTEMPT, constant, equals, journal, runs

_KINDS = ("tool", "model")
_KIND = sa.case((equals(journal.c.kind, "tool"), constant("tool")), else_=constant("model"))
"""A request for a summary is a model's too."""


class Failing(NamedTuple):
    name: str
    runs: int
    attempts: int


def runs_with(kind: str, name: str) -> sa.Select[int]:
    """The keys of the top-level runs in whose trees the tool or model of that name has failed, for all tenants."""
    return sa.select(journal.c.root).where(sa.text(FAILED_ATTEMPT), _KIND.in_([kind]), journal.c.name == name)


def commonest(ledger: Ledger, tenant: str, span: Span, limit: int) -> dict[str, list[Failing]]:
    """The tools and the models that failed in the most runs, of those that were submitted in the span."""
    # The times aren't parameters, or PostgreSQL might keep one plan for an hour's runs and for a month's.
    start, end = (sa.literal(float(time), literal_execute=True) for time in span)
    each = (journal.c.name, journal.c.root, _KIND.label("tool_or_model"))
    failed = (
        sa.select(*each, sa.func.count().label("attempts")).where(sa.text(FAILED_ATTEMPT)).group_by(*each).subquery()
    )
    group = (failed.c.tool_or_model, failed.c.name)
    query = (
        sa.select(*group, sa.func.count(), sa.cast(sa.func.sum(failed.c.attempts), sa.BigInteger))
        .join(runs, runs.c.id == failed.c.root)
        .where(of_tenant(tenant), runs.c.created_at >= start, runs.c.created_at < end)
        .group_by(*group)
    )
    with ledger.connect() as connection:
        rows: list[Any] = sorted(connection.execute(query), key=lambda row: (-row[2], -row[3], row.name))
    return {wanted: [Failing(*rest) for its_kind, *rest in rows if its_kind == wanted][:limit] for wanted in _KINDS}
