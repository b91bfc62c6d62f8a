"""Keys that outlast a failover, formats of runs and workers, parked steps, and states that are stored in parts."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# Workers of 0.1.0 know nothing of formats, so the database refuses their claims of runs in a later one, and puts the
# step off instead. Their tokens are the ones without a colon.
_PUT_OFF = """
    UPDATE aw_steps
    SET status = 'delayed', due = {now} + 0.5, reason = 'A worker of release 0.1.0 can''t read the run''s format.'
    WHERE id = OLD.id
"""
_IS_TOO_NEW = "(SELECT format FROM aw_runs WHERE id = NEW.run) > 1"


def upgrade() -> None:
    # From PostgreSQL 11 on, nothing here reads a table that grows with history, so workers wait only for a moment.
    if op.get_bind().dialect.name == "postgresql":
        op.execute("LOCK TABLE aw_runs, aw_steps, aw_journal, aw_workers")
    op.add_column("aw_runs", sa.Column("format", sa.SmallInteger(), nullable=False, server_default="1"))
    op.add_column("aw_steps", sa.Column("needs", sa.Text(), nullable=False, server_default=""))
    op.add_column("aw_steps", sa.Column("reason", sa.Text()))
    op.drop_index("aw_steps_delayed", "aw_steps")
    _partial_index("aw_steps_delayed", "aw_steps", ["needs", "due"], "status = 'delayed'")
    op.drop_index("aw_steps_halts", "aw_steps")
    _partial_index("aw_steps_endings", "aw_steps", ["due"], "kind IN ('halt', 'persist') AND token IS NULL")
    op.add_column("aw_journal", sa.Column("all_events", sa.Text()))
    op.add_column("aw_workers", sa.Column("format", sa.SmallInteger(), nullable=False, server_default="1"))
    op.create_table(
        "aw_state_parts",
        sa.Column("run", sa.BigInteger(), sa.ForeignKey("aw_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("effect", sa.Integer()),
        sa.Column("content", sa.Text(), nullable=False),
    )
    _partial_index("aw_state_parts_by_effect", "aw_state_parts", ["effect", "run"], "effect IS NOT NULL")
    if op.get_bind().dialect.name == "postgresql":
        _upgrade_postgresql()
    else:
        _upgrade_sqlite()


def _upgrade_postgresql() -> None:
    # As a default, the key also serves the clients and workers of 0.1.0.
    microseconds = "(date_part('epoch', clock_timestamp()) * 1e6)::bigint"
    op.execute(f"ALTER TABLE aw_runs ALTER id SET DEFAULT {microseconds} * 1000 + nextval('aw_runs_id_seq') % 1000")
    op.execute(f"""
        CREATE OR REPLACE FUNCTION aw_check_format() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF {_IS_TOO_NEW} THEN
                {_PUT_OFF.format(now="date_part('epoch', statement_timestamp())")};
                RETURN NULL;
            END IF;
            RETURN NEW;
        END $$
    """)
    op.execute("""
        CREATE TRIGGER aw_check_format BEFORE UPDATE OF token ON aw_steps FOR EACH ROW
        WHEN (strpos(NEW.token, ':') = 0) EXECUTE PROCEDURE aw_check_format()
    """)


def _upgrade_sqlite() -> None:
    op.execute(f"""
        CREATE TRIGGER aw_check_format BEFORE UPDATE OF token ON aw_steps
        WHEN instr(NEW.token, ':') = 0 AND {_IS_TOO_NEW} BEGIN
            {_PUT_OFF.format(now="(julianday('now') - 2440587.5) * 86400.0")};
            SELECT RAISE(IGNORE);
        END
    """)
    # SQLite follows a foreign key only on connections that ask for it.
    op.execute("""
        CREATE TRIGGER aw_delete_state_parts AFTER DELETE ON aw_runs BEGIN
            DELETE FROM aw_state_parts WHERE run = OLD.id;
        END
    """)


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))
