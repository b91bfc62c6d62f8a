"""A place for the records that clients of 0.1.0 can't read, and the index of the files that tools have returned."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":  # in the order in which a commit locks them
        op.execute("LOCK TABLE aw_runs, aw_journal")
    op.add_column("aw_journal", sa.Column("later_records", sa.Text()))
    op.create_table(
        "aw_files",
        sa.Column("run", sa.BigInteger(), sa.ForeignKey("aw_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("filename", sa.Text(), primary_key=True),
        sa.Column("root", sa.BigInteger(), nullable=False),
        sa.Column("mime_type", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
    )
    op.create_index("aw_files_by_root", "aw_files", ["root"])
    if op.get_bind().dialect.name == "sqlite":  # it follows a foreign key only on connections that ask for it
        op.execute("""
            CREATE TRIGGER aw_delete_files AFTER DELETE ON aw_runs BEGIN
                DELETE FROM aw_files WHERE run = OLD.id;
            END
        """)
