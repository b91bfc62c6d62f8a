"""Accepting a run."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from agent_core.errors import Conflict
from agent_core.values.outcomes import Halt
from agent_core.values.shape import Shape
from agent_core.values.state import RunState
from agent_workers.errors import SessionBusy
from agent_workers.ledger import session_queue, shortcuts
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.formats import format_for
from agent_workers.ledger.planning import first_step
from agent_workers.ledger.rows import ACTIVE, Outbox, Priority, Run, StepStatus
from agent_workers.ledger.statements import run_row
from agent_workers.ledger.tables import NOW, runs, tags
from agent_workers.ledger.tree import Tree, insert_run

OnBusy = Literal["queue", "reject", "interrupt"]

_NOW = sa.select(NOW)
_LATEST_OWNER = (
    sa.select(runs.c.owner)
    .where(runs.c.tenant == sa.bindparam("tenant"), runs.c.session_id == sa.bindparam("session_id"))
    .order_by(runs.c.id.desc())
    .limit(1)
)


@dataclass(kw_only=True)
class Submission:
    agent: str
    queue: str
    state: RunState
    summary: Shape
    """What a handle shows of the request."""
    priority: Priority = "normal"
    on_busy: OnBusy = "queue"
    tags: list[str] = field(default_factory=list)
    notifications: dict[str, Any] = field(default_factory=dict)
    """The recipients to notify when the run ends or pauses, keyed by the notification's name."""
    idempotency_key: str | None = None
    fingerprint: str | None = None
    """A hash of the request. Set if the caller gave an idempotency key or a run id, and so may send it again."""
    stored_owner: str | None = None
    """The user of the stored session. The session still has an owner after its runs have been pruned."""


def submit(ledger: Ledger, submissions: list[Submission], outbox: Outbox) -> list[str]:
    """Accepts all of the runs or none, and returns their ids.

    If the caller crashes after the commit, the sweeper sends their first steps.
    """
    if ledger.is_postgresql and len(submissions) == 1 and _submit_by_shortcut(ledger, submissions[0], outbox):
        return [submissions[0].state.spec.run_id]
    try:
        return _submit_portably(ledger, submissions, outbox)
    except sa.exc.IntegrityError:  # another caller submitted the same key at the same moment
        outbox.steps.clear()
        outbox.entries.clear()
        return _submit_portably(ledger, submissions, outbox)


def _submit_portably(ledger: Ledger, submissions: list[Submission], outbox: Outbox) -> list[str]:
    specs = [submission.state.spec for submission in submissions]
    with ledger.transaction() as connection:
        # Lock in sorted order, or two batches could each wait for a session that the other holds.
        for session in sorted({(spec.tenant, spec.session_id) for spec in specs if not spec.new_session}):
            session_queue.lock_session(connection, *session)
        return [_accept(connection, submission, outbox) for submission in submissions]


def _submit_by_shortcut(ledger: Ledger, submission: Submission, outbox: Outbox) -> bool:
    """Accepts a run in one statement, if it starts a new session and needs no other rows. Returns whether it did."""
    spec = submission.state.spec
    if not spec.new_session or submission.fingerprint or submission.tags:
        return False
    run, more, codec = _rows(ledger, submission)
    if codec.blobs.found:
        return False
    step = first_step(run, run.run_id, now=0)
    shortcuts.submit(ledger, run, run_row(run, 0, **more), step)
    outbox.steps.append(step)
    return True


def _accept(connection: sa.Connection, submission: Submission, outbox: Outbox) -> str:
    spec = submission.state.spec
    if submission.fingerprint and (earlier := _earlier_run(connection, submission)):
        return earlier
    run, more, codec = _rows(connection, submission)
    status = StepStatus.ready
    if not spec.new_session:
        more["owner"] = _owner(connection, submission)
        _apply_on_busy(connection, submission, outbox)
        more["place"], status = session_queue.next_place(connection, spec.tenant, spec.session_id)

    codec.store_media(connection)
    now = connection.execute(_NOW).scalar_one()
    insert_run(connection, run, now, **more)
    if submission.tags:
        connection.execute(
            tags.insert(), [{"tenant": spec.tenant, "tag": tag, "run": run.id} for tag in submission.tags]
        )
    step = first_step(run, run.run_id, now)
    step.status = status.value
    Tree(connection, run, now, outbox).add_steps(step)
    return run.run_id


def _rows(source: sa.Connection | Ledger, submission: Submission) -> tuple[Run, dict[str, Any], Codec]:
    """The run, its other columns as they are in a new session, and the codec that holds its media."""
    spec = submission.state.spec
    run = Run(
        tenant=spec.tenant,
        run_id=spec.run_id,
        session_id=spec.session_id,
        user_id=spec.user_id,
        agent=submission.agent,
        agent_name=submission.agent,
        queue=submission.queue,
        priority=submission.priority,
        format=format_for(submission.state),
        errands=json.dumps(submission.notifications) if submission.notifications else None,
    )
    codec = Codec(source, run)
    run.state = codec.dump(submission.state)
    keys = {"idempotency_key": submission.idempotency_key, "fingerprint": submission.fingerprint}
    return run, {"request": codec.dump(submission.summary), "owner": spec.user_id, "place": 1, **keys}, codec


def _earlier_run(connection: sa.Connection, submission: Submission) -> str | None:
    """The id of an earlier run with the same key or id, if any. Raises `Conflict` if its request was different."""
    spec, key = submission.state.spec, submission.idempotency_key
    same = (runs.c.run_id == spec.run_id) | (runs.c.idempotency_key == key if key else sa.false())
    query = sa.select(runs.c.run_id, runs.c.fingerprint).where(runs.c.tenant == spec.tenant, same)
    found = connection.execute(query).all()
    if any(row.fingerprint != submission.fingerprint for row in found):
        what = f"idempotency_key {key!r}" if key else f"run_id {spec.run_id!r}"
        raise Conflict(f"The {what} was used before, for a different request.")
    return found[0].run_id if found else None


def _owner(connection: sa.Connection, submission: Submission) -> str | None:
    """The user who owns the session. Raises `Conflict` if the run is for another user."""
    spec = submission.state.spec
    session = {"tenant": spec.tenant, "session_id": spec.session_id}
    owner: str | None = connection.scalar(_LATEST_OWNER, session) or submission.stored_owner
    if owner and spec.user_id and owner != spec.user_id:
        raise Conflict(f"Session {spec.session_id!r} belongs to another user.")
    return owner or spec.user_id


def _apply_on_busy(connection: sa.Connection, submission: Submission, outbox: Outbox) -> None:
    """If the session has active runs, raises `SessionBusy` or cancels them, as `on_busy` says."""
    spec = submission.state.spec
    for key in (
        session_queue.queued_runs(connection, spec.tenant, spec.session_id) if submission.on_busy != "queue" else ()
    ):
        tree = Tree.lock(connection, key, outbox)
        if tree is None or tree.root.status not in ACTIVE:
            continue
        if submission.on_busy == "reject":
            raise SessionBusy(f"Session {spec.session_id!r} is busy with run {tree.root.run_id}.")
        tree.halt(tree.root, Halt(reason=f"Interrupted by run {spec.run_id}."))
