"""Notes of what runs have left in Redis and in Celery's results."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "aw_leftovers",
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("doomed", sa.Boolean, nullable=False),
        sa.Column("expires_at", sa.Double),
    )
    op.create_index("aw_leftovers_by_user", "aw_leftovers", ["user_id", "tenant"])
