"""Parts of PostgreSQL statements that take their rows as JSON, so that one prepared statement serves any number."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.dialects import postgresql

from agent_workers.ledger.tables import NOW, is_time

_Value = sa.ColumnElement[Any]


def given_rows(**types: Any) -> sa.TableValuedAlias:
    """The rows of the parameter `given`."""
    rows = sa.func.json_to_recordset(_parameter("given"))
    return rows.table_valued(*map(sa.column, types, types.values())).render_derived("given", with_types=True)


def locked(table: sa.Table, key: _Value, *conditions: _Value) -> sa.FromClause:
    """Locks the row with that key, unless it is locked already.

    Join on the key again. PostgreSQL then expects one row in all and not a hundred, for which it would plan to read
    whole tables while they are small, and keep that plan.
    """
    whole: _Value = sa.literal_column(table.name)
    row = sa.select(table.c.id, whole.label("old")).where(table.c.id == key, *conditions)
    return row.with_for_update(skip_locked=True).correlate_except(table).lateral(f"locked_{table.name}")


def insert_rows(table: sa.Table, values: dict[str, _Value], *conditions: _Value) -> postgresql.Insert:
    return postgresql.insert(table).from_select(list(values), sa.select(*values.values()).where(*conditions))


def new_rows(table: sa.Table, names: Iterable[str], absolute: str = "") -> dict[str, _Value]:
    """The rows of the parameter that is named after the table. The clock is added to each time but `absolute`."""
    rows = sa.func.json_populate_recordset(sa.literal_column(f"NULL::{table.name}"), _parameter(table.name))
    new = rows.table_valued(*table.c.keys(), name="r").c
    return {name: new[name] + NOW if is_time(table.c[name]) and name != absolute else new[name] for name in names}


def _parameter(name: str) -> _Value:
    return sa.cast(sa.bindparam(name, type_=sa.types.NULLTYPE), sa.JSON)


def as_json(*rows: dict[str, Any]) -> str:
    return to_json(rows).decode()
