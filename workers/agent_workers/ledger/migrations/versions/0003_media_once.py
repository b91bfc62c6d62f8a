"""A session's media point to the ledger's copy, as `ledger/media.py` describes. No stored bytes move.

Release 0.1.0 knows nothing of `holder`, and expects the bytes in `aw_sessions_media.content`.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OLD_ROW = "tenant = OLD.tenant AND digest = OLD.digest"
_IS_KEPT = f"EXISTS (SELECT 1 FROM aw_sessions_media WHERE {_OLD_ROW} AND holder = OLD.session_id)"
_ITS_BYTES = f"aw_media WHERE {_OLD_ROW} AND session_id = OLD.holder"
_HAS_RUNS = "EXISTS (SELECT 1 FROM aw_runs WHERE tenant = OLD.tenant AND session_id = OLD.holder)"
_RELEASE = f"DELETE FROM {_ITS_BYTES} AND NOT {_HAS_RUNS};"


def upgrade() -> None:
    if not sa.inspect(op.get_bind()).has_table("aw_sessions_media"):  # a store makes its tables when first used
        key = (sa.Column(name, sa.Text, primary_key=True) for name in ("tenant", "session_id", "digest"))
        op.create_table("aw_sessions_media", *key, sa.Column("content", sa.LargeBinary, nullable=False))
    op.add_column("aw_sessions_media", sa.Column("holder", sa.Text))
    op.create_index("aw_sessions_media_by_holder", "aw_sessions_media", ["holder", "tenant", "digest"])
    if op.get_bind().dialect.name == "postgresql":
        _on_postgresql()
    else:
        _on_sqlite()


def _on_postgresql() -> None:
    """A view takes the table's name, and shows release 0.1.0 the bytes."""

    def trigger(name: str, when: str, body: str) -> None:
        op.execute(f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$")
        op.execute(f"CREATE TRIGGER {name} {when} FOR EACH ROW EXECUTE PROCEDURE {name}()")

    op.rename_table("aw_sessions_media", "aw_kept_media")
    op.execute("""
        CREATE VIEW aw_sessions_media AS
        SELECT kept.tenant, kept.session_id, kept.digest, coalesce(shared.content, kept.content) AS content, kept.holder
        FROM aw_kept_media kept LEFT JOIN aw_media shared
            ON shared.tenant = kept.tenant AND shared.session_id = kept.holder AND shared.digest = kept.digest
    """)
    insert = "INSERT INTO aw_kept_media VALUES (NEW.*) ON CONFLICT DO NOTHING; RETURN NEW;"
    trigger("aw_sessions_media_insert", "INSTEAD OF INSERT ON aw_sessions_media", insert)
    delete = f"""
        DELETE FROM aw_kept_media WHERE {_OLD_ROW} AND session_id = OLD.session_id;
        PERFORM 1 FROM {_ITS_BYTES} FOR UPDATE;  -- waits for a submit that relies on the bytes
        {_RELEASE}
        RETURN OLD;
    """
    trigger("aw_sessions_media_delete", "INSTEAD OF DELETE ON aw_sessions_media", delete)
    trigger("aw_media_keep", "BEFORE DELETE ON aw_media", f"IF {_IS_KEPT} THEN RETURN NULL; END IF; RETURN OLD;")


def _on_sqlite() -> None:
    """SQLite would refuse the upserts of 0.1.0 on a view. So sessions get copies while such a worker is present."""

    def trigger(name: str, when: str, body: str) -> None:
        op.execute(f"CREATE TRIGGER {name} {when} BEGIN {body} END")

    trigger("aw_media_keep", f"BEFORE DELETE ON aw_media WHEN {_IS_KEPT}", "SELECT RAISE(IGNORE);")
    trigger("aw_media_release", "AFTER DELETE ON aw_sessions_media", _RELEASE)
    trigger("aw_media_release_copied", "AFTER UPDATE OF holder ON aw_sessions_media", _RELEASE)
    copy = """
        UPDATE aw_sessions_media SET holder = NULL, content = (
            SELECT content FROM aw_media
            WHERE tenant = aw_sessions_media.tenant AND session_id = holder AND digest = aw_sessions_media.digest
        ) WHERE holder IS NOT NULL;
    """
    old_worker = "EXISTS (SELECT 1 FROM aw_workers WHERE format = 1)"
    trigger("aw_media_copy_all", "AFTER INSERT ON aw_workers WHEN NEW.format = 1", copy)
    trigger("aw_media_copy_new", f"AFTER INSERT ON aw_sessions_media WHEN {old_worker}", copy)
