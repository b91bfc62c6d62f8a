"""When a run ended, and what is known of the attempts that were cut off."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_ENDED = "('COMPLETED', 'ERROR', 'CANCELLED')"
_ENDS_OR_GOES_ON = f"OLD.status <> NEW.status AND (NEW.status IN {_ENDED} OR OLD.status IN {_ENDED})"
_END_TIME = f"CASE WHEN NEW.status IN {_ENDED} THEN NEW.updated_at END"


def upgrade() -> None:
    op.add_column("aw_runs", sa.Column("ended_at", sa.Double()))
    op.create_table(
        "aw_interruptions",
        sa.Column("run", sa.BigInteger(), sa.ForeignKey("aw_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("effect", sa.Integer(), primary_key=True),
        sa.Column("attempt", sa.Integer(), primary_key=True),
        sa.Column("text", sa.Text()),
        sa.Column("reasoning", sa.Text()),
        sa.Column("process", sa.Text()),
        sa.Column("ending", sa.Text()),
        sa.Column("result", sa.Text()),
        sa.Column("ended_at", sa.Double()),
    )
    # A trigger keeps the time, because clients and workers of 0.1.0 end and retry runs too.
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"""
            CREATE OR REPLACE FUNCTION aw_note_ending() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                NEW.ended_at := {_END_TIME};
                RETURN NEW;
            END $$
        """)
        op.execute(f"""
            CREATE TRIGGER aw_note_ending BEFORE UPDATE OF status ON aw_runs FOR EACH ROW
            WHEN ({_ENDS_OR_GOES_ON}) EXECUTE PROCEDURE aw_note_ending()
        """)
    else:
        op.execute(f"""
            CREATE TRIGGER aw_note_ending AFTER UPDATE OF status ON aw_runs WHEN {_ENDS_OR_GOES_ON} BEGIN
                UPDATE aw_runs SET ended_at = {_END_TIME} WHERE id = NEW.id;
            END
        """)
        op.execute("""
            CREATE TRIGGER aw_delete_interruptions AFTER DELETE ON aw_runs BEGIN
                DELETE FROM aw_interruptions WHERE run = OLD.id;
            END
        """)
