"""The index of words on a `PgVector` table, and the query that ranks by it.

The index is on an expression, since release 0.1.0 refuses a table with another column. PostgreSQL's `ts_rank` is of no
use with it: it would parse every matching row again, and it counts a rare word no higher than a common one.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY

from agent_core.knowledge.rows import digest

# These are literals, since PostgreSQL uses an index on an expression only for the very same expression.
LANGUAGE = sa.text("'english'")
MAX_CHARACTERS = sa.text("200000")
"""The words of a longer text may exceed a tsvector's megabyte, and its row could then not be written."""
PUNCTUATION = sa.text(
    r"E'[\\x01-\\x2f\\x3a-\\x40\\x5b-\\x60\\x7b-\\xa9\\xab-\\xb1\\xb4\\xb6-\\xb8\\xbb\\xbf\\xd7\\xf7"  # Latin-1
    r"\\u2000-\\u2bff\\ufeff\\ufffd\\U0001f000-\\U0001faff"  # dashes, quotes, symbols and emoji
    r"\\u3000-\\u3004\\u3008-\\u3020\\uff01-\\uff0f\\uff1a-\\uff20]'"  # East Asian
)
"""It becomes spaces. PostgreSQL's parser would take `A7/33.2` for a path, `-4821` for a number and `<b>` for a tag."""

ADDRESS = sa.column("ctid", sa.types.NullType())
"""Where a row lies in its table. That holds for one statement, and is much quicker to group by than the key."""

HAS_INDEX = sa.text("SELECT EXISTS (SELECT FROM pg_indexes WHERE schemaname = :schema AND indexname = :index)")

ESTIMATED_ROWS = sa.text("""
    SELECT reltuples FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = :schema AND relname = :table
""")

# The planner knows too little of the words, and would often parse each row rather than use the index. The estimates
# are also high enough to start the JIT compiler, which takes longer than the query.
PREFER_INDEX = sa.text("SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)")


def has_index(connection: sa.Connection, table: sa.Table) -> bool:
    return bool(connection.scalar(HAS_INDEX, {"schema": table.schema, "index": _index_name(table)}))


def create_index(connection: sa.Connection, table: sa.Table) -> None:
    copy = table.to_metadata(sa.MetaData())  # an index attaches itself to the table that it names
    # With fastupdate, new rows wait in a list that is read in full for each word of a query.
    options: dict[str, Any] = {"postgresql_using": "gin", "postgresql_with": {"fastupdate": "off"}}
    sa.Index(_index_name(table), _vector(copy.c.content), **options).create(connection)


def best(
    table: sa.Table, conditions: Iterable[sa.ColumnElement[bool]], words: str, required: str, limit: int
) -> sa.Select[*tuple[Any, ...]]:
    """The best rows in order. Run it after `PREFER_INDEX`.

    A word adds more to a row's score the fewer rows have it. The shorter row wins a tie.
    """
    found = _rows_of_each_word(table, conditions, words, required)
    estimate = (
        ESTIMATED_ROWS.bindparams(schema=table.schema, table=table.name).columns(reltuples=sa.Float).scalar_subquery()
    )
    all_rows = sa.func.greatest(estimate, sa.func.max(found.c.rows).over(), type_=sa.Float)
    rarity = sa.func.ln((all_rows + 1) / (sa.cast(found.c.rows, sa.Float) + 0.5)).label("rarity")  # as in BM25
    rated = sa.select(found, rarity).where(found.c.rows > 0).subquery()
    hits = sa.select(
        sa.func.unnest(rated.c.addresses).label("address"), sa.func.unnest(rated.c.sizes).label("size"), rated.c.rarity
    ).subquery()
    score = sa.func.sum(hits.c.rarity).label("score")
    totals = sa.select(hits.c.address, hits.c.size, score).group_by(hits.c.address, hits.c.size)
    top = totals.order_by(score.desc(), hits.c.size, hits.c.address).limit(limit).subquery()
    query = sa.select(table).join(top, top.c.address == ADDRESS)
    return query.order_by(top.c.score.desc(), top.c.size, top.c.address)


def _rows_of_each_word(
    table: sa.Table, conditions: Iterable[sa.ColumnElement[bool]], words: str, required: str
) -> sa.Subquery:
    """One look-up in the index for each word. It gives the number of `rows`, with their `addresses` and `sizes`."""
    lexemes = sa.func.tsvector_to_array(_vector(f"{required} {words}"))
    each = sa.select(sa.cast(sa.func.quote_literal(sa.func.unnest(lexemes)), TSQUERY).label("word")).subquery()
    wanted = each.c.word.op("&&")(sa.func.plainto_tsquery(LANGUAGE, _spaced(required))) if required else each.c.word
    found = sa.select(
        sa.func.count().label("rows"),
        sa.func.array_agg(ADDRESS).label("addresses"),
        sa.func.array_agg(sa.func.octet_length(table.c.content)).label("sizes"),
    ).where(
        _vector(table.c.content).bool_op("@@")(wanted),
        # IS TRUE hides a filter from its own index. Starting there, PostgreSQL would parse each row for each word.
        *(sa.Grouping(condition).is_(True) for condition in conditions),
    )
    return sa.select(rows := found.lateral()).select_from(each).join(rows, sa.true()).subquery()


def _index_name(table: sa.Table) -> str:
    return f"ix_keywords_{digest(table.name)}"


def _vector(text: sa.ColumnElement[str] | str) -> sa.ColumnElement[Any]:
    return sa.func.to_tsvector(LANGUAGE, _spaced(text))


def _spaced(text: sa.ColumnElement[str] | str) -> sa.ColumnElement[Any]:
    return sa.func.regexp_replace(sa.func.left(text, MAX_CHARACTERS), PUNCTUATION, sa.text("' '"), sa.text("'g'"))
