"""Charges: one row for each model request, which its commit writes and nothing deletes.

A charge copies the agent, user and tags of its top-level run, so it needs no other row once the run has been pruned. A
commit only inserts, so the commits of a tenant never wait for each other here.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa

from agent_core.run.decision import Decision
from agent_core.values.records import Spent
from agent_workers.ledger.planning import COMPACT
from agent_workers.ledger.rows import Run, Step
from agent_workers.ledger.tables import charges, constant, tags

REQUEST_KINDS = ("model", COMPACT)
"""The kinds of step that make a request. The entry of a round of reasoning only repeats its child's `Spent` records."""

GIVEN_COLUMNS = [name for name in charges.c.keys() if name not in ("tags", "batch")]  # noqa: SIM118
"""The keys of a `charge_row`."""


def charge_for(root: Run, step: Step, decision: Decision, entry: int, now: float) -> dict[str, Any] | None:
    """The charge for a step that is being committed, or None if no model has replied to it."""
    spent = next((record for record in decision.records if isinstance(record, Spent)), None)
    if spent is None or step.kind not in REQUEST_KINDS:
        return None
    # The state knows of the run's earlier requests even if a worker of 0.1.0 made them, and they have no charges yet.
    state = decision.state
    firsts = {"first_of_run": state.model_calls == 1, "first_of_model": state.usage[spent.model].requests == 1}
    return charge_row(root, spent, entry, now) | firsts


def charge_row(root: Run, spent: Spent, entry: int, now: float) -> dict[str, Any]:
    """A charge that offers to count its run. `insert_from` takes that back if another charge has counted it."""
    return {
        "root": root.id,
        "entry": entry,
        "at": now,
        "tenant": root.tenant,
        "agent": root.agent,
        "user_id": root.user_id,
        "model": spent.model,
        "input_tokens": spent.usage.input_tokens,
        "output_tokens": spent.usage.output_tokens,
        "cost": spent.cost,
        "first_of_run": True,
        "first_of_model": True,
    }


def write(connection: sa.Connection, charge: dict[str, Any]) -> None:
    """The caller must hold the lock of the top-level run."""
    connection.execute(_insert(tuple(charge), connection.dialect.name), charge)


def insert_from(
    given: Mapping[str, sa.ColumnElement[Any]], dialect: str, *only_if: sa.ColumnElement[bool]
) -> sa.Insert:
    """The statement that stores a charge, given SQL for each value of its row. Both forms of a commit use it."""
    earlier = charges.alias("earlier").c

    def none_earlier(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
        """For NOT EXISTS, PostgreSQL would plan to read the whole table while it is small, and keep that plan."""
        in_tree = sa.select(earlier.entry).where(earlier.root == given["root"], *conditions)
        return in_tree.order_by(earlier.entry).limit(constant(1)).scalar_subquery().is_(None)

    as_json = sa.func.json_agg if dialect == "postgresql" else sa.func.json_group_array
    same_model = earlier.model == given["model"]
    values = {
        **given,
        "first_of_run": given["first_of_run"] & none_earlier(earlier.first_of_run),
        "first_of_model": given["first_of_model"] & none_earlier(earlier.first_of_model, same_model),
        "tags": sa.select(as_json(tags.c.tag)).where(tags.c.run == given["root"]).scalar_subquery(),
    }
    return charges.insert().from_select(list(values), sa.select(*values.values()).where(*only_if))


@cache
def _insert(names: tuple[str, ...], dialect: str) -> sa.Insert:
    return insert_from({name: sa.bindparam(name, type_=charges.c[name].type) for name in names}, dialect)
