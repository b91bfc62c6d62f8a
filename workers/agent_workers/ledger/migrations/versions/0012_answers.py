"""Who answered each paused call, and how."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "aw_answers",
        sa.Column("run", sa.BigInteger, sa.ForeignKey("aw_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("call", sa.Text, primary_key=True),
        sa.Column("how", sa.Text, nullable=False),
        sa.Column("given_by", sa.Text),
        sa.Column("note", sa.Text),
        sa.Column("given_at", sa.Double, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":  # it follows a foreign key only on connections that ask for it
        op.execute("""
            CREATE TRIGGER aw_delete_answers AFTER DELETE ON aw_runs BEGIN
                DELETE FROM aw_answers WHERE run = OLD.id;
            END
        """)
