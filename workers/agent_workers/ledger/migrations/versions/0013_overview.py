"""The indexes of the overview, and what it shows of a worker."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_INDEXES = {
    "aw_runs": "aw_runs_by_outcome ON aw_runs (status, tenant, created_at, id, ended_at) WHERE root IS NULL",
    "aw_journal": """aw_journal_failures ON aw_journal (name, root, kind)
        WHERE status IN ('failed', 'retried') AND kind IN ('tool', 'model', 'compact')""",
}
_SMALL_BYTES = 20_000_000


def upgrade() -> None:
    bind = op.get_bind()
    if bind.dialect.name == "postgresql":  # in the order in which a commit locks them
        op.execute("LOCK TABLE aw_runs, aw_journal")
    # The fleet waits while an index is built here. For a large table, `agent-workers migrate` builds it afterwards.
    for table, index in _INDEXES.items():
        size = sa.text(f"SELECT pg_relation_size('{table}')")
        if bind.dialect.name == "sqlite" or bind.scalar(size) < _SMALL_BYTES:
            op.execute(f"CREATE INDEX {index}")
    op.add_column("aw_workers", sa.Column("version", sa.Text()))
    op.add_column("aw_workers", sa.Column("slots", sa.Integer()))
    op.add_column("aw_workers", sa.Column("heard_at", sa.Double()))
