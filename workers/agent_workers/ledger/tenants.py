"""What an operator allows each tenant."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Annotated, Literal, TypedDict, get_args

import sqlalchemy as sa
from pydantic import ConfigDict, Field

from agent_core.support.engine import upsert
from agent_core.values.options import check_name
from agent_core.values.shape import Shape, explaining
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Priority
from agent_workers.ledger.tables import tenants

_CACHE_SECONDS = 2


class TenantLimits(Shape):
    """The defaults are those of a tenant for which nothing is set."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    share: Annotated[float, Field(ge=0.001, le=1_000_000)] = 1
    """The tenant's weight against the others, under a backlog."""
    max_running: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """The most steps that may run at once, over the whole fleet."""
    max_priority: Priority = "high"
    """A run that asks for more gets this."""
    monthly_cost: Annotated[float, Field(ge=0)] | None = None
    """The dollars that its model requests may cost in a calendar month, in UTC."""

    def allowed(self, priority: Priority) -> Priority:
        lowest: Priority = max(priority, self.max_priority, key=get_args(Priority).index)
        return lowest


class LimitChanges(TypedDict, total=False):
    """A limit that is left out stays as it is, and None restores its default."""

    share: float | None
    max_running: int | None
    max_priority: Literal["high", "normal", "low"] | None
    monthly_cost: float | None


NO_LIMITS = TenantLimits()


def change(ledger: Ledger, tenant: str, changes: LimitChanges) -> TenantLimits:
    """Stores the changes, and returns all of the tenant's limits. Raises ValueError for a wrong one."""
    if tenant:
        check_name("The tenant", tenant)
    if switches := [name for name, value in changes.items() if isinstance(value, bool)]:
        raise TypeError(f"{switches[0]} takes no True or False. None restores its default.")
    with explaining():
        checked = TenantLimits.from_dict({name: value for name, value in changes.items() if value is not None})
    values = {"tenant": tenant, **{name: getattr(checked, name) for name in changes}}
    with ledger.connect() as connection:
        insert = upsert(connection.dialect.name, tenants).values(values)
        stored = insert.on_conflict_do_update(index_elements=["tenant"], set_=values).returning(tenants)
        return _limits_in(connection.execute(stored).mappings().one())


def limits_by_tenant(ledger: Ledger, only: str | None = None) -> dict[str, TenantLimits]:
    """The limits of each tenant for which any were ever set."""
    query = sa.select(tenants).order_by(tenants.c.tenant)
    with ledger.connect() as connection:
        rows = connection.execute(query if only is None else query.filter_by(tenant=only)).mappings()
        return {row["tenant"]: _limits_in(row) for row in rows}


class CachedLimits:
    """Every tenant's limits, read again when they are two seconds old. Any thread may use it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._known: Mapping[str, TenantLimits] = {}
        self._read_at = self._expired_at = float("-inf")

    def of(self, tenant: str) -> TenantLimits:
        return self.all().get(tenant, NO_LIMITS)

    def all(self) -> Mapping[str, TenantLimits]:
        if (now := time.monotonic()) - self._read_at > _CACHE_SECONDS or self._read_at <= self._expired_at:
            self._known, self._read_at = limits_by_tenant(self._ledger), now
        return self._known

    def share_of(self, tenant: str) -> float:
        """The share as it was last read. This makes no query, so a transaction may call it."""
        return self._known.get(tenant, NO_LIMITS).share

    def expire(self) -> None:
        """Outdates what has been read, and what a read that is under way will bring."""
        self._expired_at = time.monotonic()


def _limits_in(row: sa.RowMapping) -> TenantLimits:
    return TenantLimits(**{name: row[name] for name in TenantLimits.model_fields})
