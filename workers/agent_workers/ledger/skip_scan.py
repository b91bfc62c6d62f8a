"""Finding a column's distinct values without reading all its rows, which PostgreSQL's DISTINCT would do."""

from __future__ import annotations

import sqlalchemy as sa

from agent_workers.ledger.database import AnySelect
from agent_workers.ledger.tables import constant


def distinct(column: sa.Column[str], *conditions: sa.ColumnElement[bool]) -> AnySelect:
    """A query for the values in the rows that match, in order. It costs one index lookup for each value."""
    first = sa.select(column).where(*conditions).order_by(column).limit(constant(1))
    found = sa.select(first.scalar_subquery().label("value")).cte("found", recursive=True)
    following = first.where(column > found.c.value).scalar_subquery()
    found = found.union_all(sa.select(following).where(found.c.value.is_not(None)))
    return sa.select(found.c.value).where(found.c.value.is_not(None))
