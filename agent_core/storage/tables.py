"""The layout of a SQL session store, and the statements that every run uses."""

from __future__ import annotations

import sqlalchemy as sa

from agent_core.storage.database import Database
from agent_core.support.engine import Serial, upsert

SESSION_LOCK = "stored session"
"""The kind of lock that each writer of a session takes. Other releases take it too, so it must never change."""


class SessionTables:
    def __init__(self, database: Database, name: str) -> None:
        self.sessions = sa.Table(
            name,
            database.metadata,
            sa.Column("tenant", sa.Text, primary_key=True),
            sa.Column("session_id", sa.Text, primary_key=True),
            sa.Column("user_id", sa.Text),
            sa.Column("leader_session_id", sa.Text),
            sa.Column("used_at", sa.Double, nullable=False),
            sa.Column("session", sa.Text, nullable=False),
            sa.Index(f"{name}_by_user", "user_id", "tenant", "used_at"),
            sa.Index(f"{name}_by_leader", "leader_session_id", "tenant", "used_at"),
        )
        self.runs = sa.Table(
            f"{name}_runs",
            database.metadata,
            sa.Column("position", Serial, primary_key=True),
            sa.Column("tenant", sa.Text, nullable=False),
            sa.Column("session_id", sa.Text, nullable=False),
            sa.Column("run_id", sa.Text, nullable=False),
            sa.Column("status", sa.Text, nullable=False),
            sa.Column("revision", sa.Integer, nullable=False),
            sa.Column("response", sa.Text, nullable=False),
            sa.Column("snapshot", sa.Text),
            sa.UniqueConstraint("run_id", "tenant", "session_id"),
            sa.Index(f"{name}_runs_in_order", "session_id", "tenant", "position"),
        )
        self.media = sa.Table(
            f"{name}_media",
            database.metadata,
            sa.Column("tenant", sa.Text, primary_key=True),
            sa.Column("session_id", sa.Text, primary_key=True),
            sa.Column("digest", sa.Text, primary_key=True),
            sa.Column("content", sa.LargeBinary, nullable=False),
        )

        dialect = database.engine.dialect.name
        self.get_session = sa.select(self.sessions.c.session).filter_by(
            tenant=sa.bindparam("tenant"), session_id=sa.bindparam("session_id")
        )
        session = upsert(dialect, self.sessions)
        self.put_session = session.on_conflict_do_update(
            index_elements=["tenant", "session_id"],
            set_={column: session.excluded[column] for column in ("user_id", "used_at", "session")},
        )
        run = upsert(dialect, self.runs)
        self.put_run = run.on_conflict_do_update(
            index_elements=["run_id", "tenant", "session_id"],
            set_={column: run.excluded[column] for column in ("status", "revision", "response", "snapshot")},
            where=(self.runs.c.revision < run.excluded.revision) | (self.runs.c.revision == sa.bindparam("replaces")),
        ).returning(self.runs.c.position)
        """Stores a run. Returns no row if this revision or a later one is stored, unless `replaces` names that one."""
