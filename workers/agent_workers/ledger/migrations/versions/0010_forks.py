"""What each step changed in the session state, and the links between runs and their forks."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":  # in the order in which a commit locks them
        op.execute("LOCK TABLE aw_runs, aw_journal")
    op.add_column("aw_journal", sa.Column("undo", sa.Text()))
    op.create_table(
        "aw_forks",
        sa.Column("run", sa.BigInteger(), sa.ForeignKey("aw_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("original", sa.BigInteger(), sa.ForeignKey("aw_runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("at", sa.Integer(), nullable=False),
    )
    op.create_index("aw_forks_by_original", "aw_forks", ["original"])
    if op.get_bind().dialect.name == "sqlite":  # it follows a foreign key only on connections that ask for it
        op.execute("""
            CREATE TRIGGER aw_delete_forks AFTER DELETE ON aw_runs BEGIN
                DELETE FROM aw_forks WHERE run = OLD.id OR original = OLD.id;
            END
        """)
