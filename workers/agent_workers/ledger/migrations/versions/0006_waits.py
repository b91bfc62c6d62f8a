"""Timers on steps, the stored results of tools' steps and waits, signals, and each run's mailbox."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":  # in the order in which a commit locks them
        op.execute("LOCK TABLE aw_runs, aw_steps")
    op.add_column("aw_runs", sa.Column("mail", sa.Text()))
    op.add_column("aw_runs", sa.Column("first_entry", sa.Integer()))
    op.add_column("aw_steps", sa.Column("until", sa.Double()))
    _index_steps("aw_steps_timers", "until", "status = 'waiting' AND until IS NOT NULL")
    _index_steps("aw_steps_by_signal", "name", "status = 'waiting' AND kind = 'signal'")
    op.create_table(
        "aw_memos",
        sa.Column("run", sa.BigInteger(), sa.ForeignKey("aw_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("call", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("content", sa.Text(), nullable=False),
    )
    op.create_table(
        "aw_signals",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("tenant", sa.Text(), primary_key=True),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("run", sa.BigInteger()),
    )
    op.create_index("aw_signals_by_run", "aw_signals", ["run"])
    op.create_index("aw_signals_by_expiry", "aw_signals", ["expires_at"])
    if op.get_bind().dialect.name == "sqlite":  # it follows a foreign key only on connections that ask for it
        op.execute("""
            CREATE TRIGGER aw_delete_memos AFTER DELETE ON aw_runs BEGIN
                DELETE FROM aw_memos WHERE run = OLD.id;
            END
        """)


def _index_steps(name: str, column: str, where: str) -> None:
    op.create_index(name, "aw_steps", [column], postgresql_where=sa.text(where), sqlite_where=sa.text(where))
