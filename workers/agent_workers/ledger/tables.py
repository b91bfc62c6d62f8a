"""The ledger's tables. Times are Unix seconds on the database's clock.

An open step is a row of `steps`. Committing it moves it to `journal`, so the table that workers search stays as
small as the work in hand, however much has been done.

A run's key is the time of its creation in nanoseconds. Processes and Redis remember keys, and a plain counter would
give them out again after a failover or a restore.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from agent_core.support.engine import Serial

metadata = sa.MetaData()


class Time(sa.Double[float]):
    """A point in time, as opposed to a duration. The shortcuts add the database's clock to such columns."""


def _partial(name: str, *columns: str | sa.TextClause, where: str, unique: bool = False) -> sa.Index:
    return sa.Index(name, *columns, unique=unique, postgresql_where=sa.text(where), sqlite_where=sa.text(where))


PENDING_FOR_A_USER = "status = 'PENDING' AND root IS NULL AND user_id IS NOT NULL"

runs = sa.Table(
    "aw_runs",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("session_id", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text),
    sa.Column(
        "agent", sa.Text, nullable=False, doc="The registered agent: the run's own, or that at the top of its team"
    ),
    sa.Column("path", sa.Text, nullable=False, doc="The members from that agent down to this run's, joined by /"),
    sa.Column("agent_id", sa.Text),
    sa.Column("agent_name", sa.Text),
    sa.Column("queue", sa.Text, nullable=False),
    sa.Column("priority", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("format", sa.SmallInteger, nullable=False, server_default="1", doc="See formats.py"),
    sa.Column("deadline", Time),
    sa.Column("seconds_left", sa.Double, doc="What is left of the run's timeout, while the run isn't running"),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("updated_at", Time, nullable=False),
    sa.Column("ended_at", Time, doc="A trigger sets it as the run ends, and clears it on a retry. See endings.py"),
    # Child runs only
    sa.Column("root", sa.BigInteger),
    sa.Column("parent_run_id", sa.Text),
    sa.Column("parent_step", sa.Text),
    sa.Column(
        "first_entry", sa.Integer, doc="The journal's length when the run began, so reads skip its elder siblings"
    ),
    # Top-level runs only
    sa.Column("entries", sa.Integer, nullable=False, doc="The length of the tree's journal"),
    sa.Column("closing_entry", sa.Integer, doc="The journal entry that ended or paused the run, until it is reopened"),
    sa.Column("place", sa.BigInteger, doc="The run's place in its session queue. The lowest goes first"),
    sa.Column("followed", sa.Boolean, doc="Another run has queued behind this one, and must be started after it"),
    sa.Column("owner", sa.Text, doc="The user to whom the session belongs"),
    sa.Column("request", sa.Text, doc="What a handle shows: the message, metadata and tags"),
    sa.Column("errands", sa.Text, doc="The notifications to send when the run ends or pauses"),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("fingerprint", sa.Text),
    sa.Column("mail", sa.Text, doc="The messages that were sent into the run since its last commit"),
    sa.Column("version", sa.Text),
    sa.Column("message_text", sa.Text, doc="The message, for searches. See texts.py"),
    sa.Column("answer_text", sa.Text, doc="The same for the answer, once the run has completed"),
    # No index starts with the tenant. Until it has statistics, PostgreSQL would use such an index for any lookup.
    sa.Index("aw_runs_by_run_id", "run_id", "tenant", unique=True),
    _partial("aw_runs_by_key", "idempotency_key", "tenant", where="idempotency_key IS NOT NULL", unique=True),
    sa.Index("aw_runs_by_session", "session_id", "tenant", "id"),
    sa.Index("aw_runs_by_status", "status", "tenant", "id"),
    _partial("aw_runs_by_user", "user_id", "tenant", "id", where="user_id IS NOT NULL"),
    _partial("aw_runs_pending_by_user", "user_id", "tenant", where=PENDING_FOR_A_USER),
    _partial("aw_runs_by_root", "root", where="root IS NOT NULL"),
    _partial("aw_runs_in_line", "session_id", "tenant", "place", where="place IS NOT NULL"),
    _partial("aw_runs_by_deadline", "deadline", where="deadline IS NOT NULL"),
    _partial("aw_runs_by_agent", "agent", "tenant", "id", where="root IS NULL"),
    _partial("aw_runs_by_version", "version", "tenant", "id", where="root IS NULL AND version IS NOT NULL"),
    _partial("aw_runs_by_time", "created_at", "id", where="root IS NULL"),
    _partial("aw_runs_by_outcome", "status", "tenant", "created_at", "id", "ended_at", where="root IS NULL"),
    sqlite_autoincrement=True,
)

state_parts = sa.Table(
    "aw_state_parts",
    metadata,
    sa.Column("run", sa.BigInteger, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True, doc="See states.py"),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("effect", sa.Integer, doc="For a running call, the effect that it waits for"),
    sa.Column("content", sa.Text, nullable=False),
    _partial("aw_state_parts_by_effect", "effect", "run", where="effect IS NOT NULL"),
)

UNCLAIMED_ENDING = "kind IN ('halt', 'persist') AND token IS NULL"
TIMER = "status = 'waiting' AND until IS NOT NULL"
AWAITS_SIGNAL = "status = 'waiting' AND kind = 'signal'"

steps = sa.Table(
    "aw_steps",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("run", sa.BigInteger, nullable=False),
    sa.Column("root", sa.BigInteger, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("root_run_id", sa.Text, nullable=False),
    sa.Column("effect", sa.Integer, doc="The id of the step's effect in the run's state"),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("label", sa.Text, nullable=False, doc="The name that Flower shows for the step's task"),
    sa.Column("queue", sa.Text, nullable=False),
    sa.Column("rank", sa.SmallInteger, nullable=False, doc="The step's Celery priority: the lowest goes first"),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("due", Time, nullable=False, doc="When a delay or a lease ends. In other statuses, when the wait began"),
    sa.Column("resends", sa.Integer, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False, doc="Failed attempts of the steps that this one retries"),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("lost", sa.Integer, nullable=False, doc="How many workers let their lease on the step run out"),
    sa.Column("token", sa.Text),
    sa.Column("worker", sa.Text),
    sa.Column("started_at", Time),
    sa.Column("at_most_once", sa.Boolean, nullable=False),
    sa.Column("gate_key", sa.Text),
    sa.Column("gate", sa.Text),
    sa.Column("cost", sa.Integer, nullable=False, doc="The tokens that the step needs at its gate"),
    sa.Column("child_run_id", sa.Text),
    sa.Column("payload", sa.Text, doc="An outcome that only needs committing, or a notification's data"),
    sa.Column("needs", sa.Text, nullable=False, server_default="", doc="What a worker needs to wake it (parking.py)"),
    sa.Column("reason", sa.Text, doc="Why the step was last parked"),
    sa.Column("until", Time, doc="When a waiting step's time is up"),
    sa.Column("tenant", sa.Text, doc="The run's. A trigger fills it in for release 0.1.0"),
    sa.Column("offered_at", Time, doc="When a held step was given its tenant's turn (turns.py)"),
    sa.Index("aw_steps_by_root", "root"),
    _partial("aw_steps_ready", "queue", "rank", "due", where="status = 'ready'"),
    _partial(
        "aw_steps_ready_by_tenant",
        *("queue", "tenant", sa.text("(gate_key IS NULL)"), "rank", "due"),
        where="status = 'ready'",
    ),
    _partial("aw_steps_gated_by_tenant", "gate_key", "tenant", "rank", "due", where="status = 'gated'"),
    _partial("aw_steps_delayed", "needs", "due", where="status = 'delayed'"),
    _partial("aw_steps_running", "due", where="status = 'running'"),
    _partial("aw_steps_at_gates", "status", "gate_key", "rank", "due", where="gate_key IS NOT NULL"),
    _partial("aw_steps_endings", "due", where=UNCLAIMED_ENDING),
    _partial("aw_steps_timers", "until", where=TIMER),
    _partial("aw_steps_by_signal", "name", where=AWAITS_SIGNAL),
)

FAILED_ATTEMPT = "status IN ('failed', 'retried') AND kind IN ('tool', 'model', 'compact')"

journal = sa.Table(
    "aw_journal_entries",  # aw_journal is the view of it that release 0.1.0 uses
    metadata,
    sa.Column("root", sa.BigInteger, primary_key=True),
    sa.Column("run", sa.BigInteger, nullable=False),
    sa.Column("started_at", Time),
    sa.Column("finished_at", Time, nullable=False),
    sa.Column("entry", sa.Integer, primary_key=True),
    sa.Column("effect", sa.Integer),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("worker", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("child_run_id", sa.Text),
    sa.Column("records", sa.Text, doc="The records of the kinds that clients of 0.1.0 know"),
    sa.Column("events", sa.Text, doc="The events of the kinds that clients of 0.1.0 know"),
    sa.Column("all_events", sa.Text, doc="All of the events, if some are of later kinds"),
    sa.Column("later_records", sa.Text, doc="The records of later kinds, which count as following the others"),
    sa.Column("undo", sa.Text, doc="How to undo the step's changes to the session state. See past_states.py"),
    sa.Column("implied_at", sa.BigInteger, doc="Stands in for the events. See implied_events.py"),
    _partial("aw_journal_failures", "name", "root", "kind", where=FAILED_ATTEMPT),
)
HAS_RECORDS = journal.c.records.is_not(None) | journal.c.later_records.is_not(None)

interruptions = sa.Table(
    "aw_interruptions",
    metadata,
    sa.Column("run", sa.BigInteger, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("effect", sa.Integer, primary_key=True),
    sa.Column("attempt", sa.Integer, primary_key=True),
    sa.Column("text", sa.Text, doc="What the attempt had streamed"),
    sa.Column("reasoning", sa.Text),
    # Tools only
    sa.Column("process", sa.Text, doc="The id in aw_workers of the process in which the tool went on"),
    sa.Column("ending", sa.Text, doc="See interruptions.py"),
    sa.Column("result", sa.Text),
    sa.Column("ended_at", Time),
)

files = sa.Table(
    "aw_files",
    metadata,
    sa.Column("run", sa.BigInteger, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("filename", sa.Text, primary_key=True),
    sa.Column("root", sa.BigInteger, nullable=False),
    sa.Column("mime_type", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.Text, nullable=False, doc="The key of its bytes in aw_media"),
    sa.Index("aw_files_by_root", "root"),
)

forks = sa.Table(
    "aw_forks",
    metadata,
    sa.Column("run", sa.BigInteger, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("original", sa.BigInteger, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), nullable=False),
    sa.Column("at", sa.Integer, nullable=False, doc="The original's model request before which the fork starts"),
    sa.Index("aw_forks_by_original", "original"),
)

memos = sa.Table(
    "aw_memos",
    metadata,
    sa.Column("run", sa.BigInteger, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("call", sa.Text, primary_key=True, doc="Derived from the call's id, which may be of any length"),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("content", sa.Text, nullable=False),
)

answers = sa.Table(
    "aw_answers",
    metadata,
    sa.Column("run", sa.BigInteger, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True, doc="At the top"),
    sa.Column("call", sa.Text, primary_key=True, doc="A hash of the call's id, which may be of any length"),
    sa.Column("how", sa.Text, nullable=False),
    sa.Column("given_by", sa.Text),
    sa.Column("note", sa.Text),
    sa.Column("given_at", Time, nullable=False),
)

signals = sa.Table(
    "aw_signals",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
    sa.Column("expires_at", Time, nullable=False),
    sa.Column("run", sa.BigInteger, doc="For a Celery task's result, the top-level run with which it is deleted"),
    sa.Index("aw_signals_by_expiry", "expires_at"),
    sa.Index("aw_signals_by_run", "run"),
)

tags = sa.Table(
    "aw_tags",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("tag", sa.Text, primary_key=True),
    sa.Column("run", sa.BigInteger, primary_key=True),
    sa.Index("aw_tags_by_run", "run"),
)

media = sa.Table(
    "aw_media",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("session_id", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

leftovers = sa.Table(
    "aw_leftovers",
    metadata,
    sa.Column("session_id", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text),
    sa.Column("content", sa.Text, nullable=False, doc="See leftovers.py. It holds ids, and none of the run's text"),
    sa.Column("doomed", sa.Boolean, nullable=False, doc="The run's session is being deleted"),
    sa.Column("expires_at", Time),
    sa.Index("aw_leftovers_by_user", "user_id", "tenant"),
)

charges = sa.Table(
    "aw_charges",
    metadata,
    sa.Column(
        "root", sa.BigInteger, primary_key=True, doc="With `entry`, the request's journal entry, or its former one"
    ),
    sa.Column("at", Time, nullable=False),
    sa.Column("batch", sa.BigInteger, doc="The batch in which it was added to the daily totals"),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.Double),
    sa.Column("entry", sa.Integer, primary_key=True),
    sa.Column("first_of_run", sa.Boolean, nullable=False, doc="This charge counts the top-level run"),
    sa.Column("first_of_model", sa.Boolean, nullable=False, doc="This charge counts it in its model's row"),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    # Those of the top-level run
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text),
    sa.Column("tags", sa.JSON),
    sa.Index("aw_charges_by_time", "at", "tenant"),
    _partial("aw_charges_unsummed", "tenant", "at", where="batch IS NULL"),
    _partial("aw_charges_by_user", "user_id", "tenant", where="user_id IS NOT NULL"),
)

daily_totals = sa.Table(
    "aw_daily_totals",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True, doc="What the key names: an agent, user, model or tag"),
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True, doc="Days since 1970, in UTC"),
    sa.Column("key", sa.Text, primary_key=True, doc="Empty for no user or no tag"),
    sa.Column("runs", sa.Integer, nullable=False),
    sa.Column("unpriced", sa.Integer, nullable=False, doc="The requests whose cost is unknown"),
    sa.Column("input_tokens", sa.BigInteger, nullable=False),
    sa.Column("output_tokens", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.Double, nullable=False, doc="Of the other requests"),
)

uncharged = sa.Table(
    "aw_uncharged",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column(
        "lowest", sa.BigInteger, nullable=False, doc="The runs with these keys may have requests without a charge"
    ),
    sa.Column("highest", sa.BigInteger, nullable=False),
)

agents = sa.Table(
    "aw_agents",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("profile", sa.Text, nullable=False),
    sa.Column("seen_at", Time, nullable=False),
)

workers = sa.Table(
    "aw_workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("queues", sa.JSON, nullable=False),
    sa.Column("agents", sa.JSON, nullable=False),
    sa.Column("lease_ends", Time, nullable=False),
    sa.Column("format", sa.SmallInteger, nullable=False, server_default="1", doc="The newest format that it reads"),
    # Earlier releases leave these empty
    sa.Column("version", sa.Text),
    sa.Column("slots", sa.Integer),
    sa.Column("heard_at", Time),
)

tenants = sa.Table(
    "aw_tenants",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("share", sa.Double, nullable=False, server_default="1", doc="tenants.py says what each limit means"),
    sa.Column("max_running", sa.Integer),
    sa.Column("max_priority", sa.Text, nullable=False, server_default="high"),
    sa.Column("monthly_cost", sa.Double),
)

keys = sa.Table(
    "aw_keys",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True, doc="Two hashes of the key. See keys.py"),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("revoked_at", Time),
    _partial("aw_keys_by_name", "name", "tenant", where="revoked_at IS NULL", unique=True),
)

token_secret = sa.Table(
    "aw_token_secret",
    metadata,
    sa.Column("secret", sa.Text, primary_key=True, doc="The table has one row. See client/tokens.py"),
)


class _Now(sa.sql.expression.FunctionElement[float]):
    type = sa.Double()
    inherit_cache = True


NOW = _Now()


@compiles(_Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


@compiles(_Now)
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


def constant(value: str | int) -> sa.ColumnElement[Any]:
    """Writes a constant of ours into the SQL itself, instead of sending it as a parameter. Nothing is escaped."""
    return sa.literal_column(f"'{value}'" if isinstance(value, str) else str(value))


def equals(column: sa.Column[str], value: str) -> sa.ColumnElement[bool]:
    """Compares with a `constant`, since a prepared statement with a parameter can't use a partial index."""
    return column == constant(value)


def position(connection: sa.Connection, text: sa.Column[str], part: str) -> sa.ColumnElement[int]:
    """Where the part first stands in the text, from 1, or else 0. Unlike in LIKE, no character has a meaning."""
    find = sa.func.strpos if connection.dialect.name == "postgresql" else sa.func.instr
    return find(text, part, type_=sa.Integer)


def is_time(column: sa.ColumnElement[Any]) -> bool:
    return isinstance(column.type, Time)
