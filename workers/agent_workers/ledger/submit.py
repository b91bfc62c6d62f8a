"""Accepting a run."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa

from agent_core.errors import Conflict
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from agent_core.values.messages import Message
from agent_core.values.outcomes import Halt
from agent_core.values.response import RunStatus
from agent_core.values.shape import Shape
from agent_core.values.state import RunState
from agent_core.values.waits import Memo
from agent_workers.errors import SessionBusy
from agent_workers.ledger import control, forks, memos, session_queue, session_runs, shortcuts, texts
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.formats import EXTENDED, WHOLE, format_for
from agent_workers.ledger.planning import first_step
from agent_workers.ledger.rows import ACTIVE, Outbox, Priority, Run, StepStatus
from agent_workers.ledger.statements import run_row
from agent_workers.ledger.tables import NOW, runs, tags
from agent_workers.ledger.tree import Tree, insert_run
from agent_workers.ledger.user_limit import UserLimit

OnBusy = Literal["queue", "reject", "interrupt", "steer"]

_NOW = sa.select(NOW)
_STEERED = ""
"""Stands in for the call of a request's memo. No tool call has an empty id."""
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
    start_at: datetime | timedelta | None = None
    correction: list[Message] | None = None
    """For "steer": the request as messages for a run that is under way. None if the agent is a workflow."""
    limits: Limits = field(default_factory=lambda: DEFAULT_LIMITS)
    needs_new_workers: bool = False
    """The request has an option outside the state that a worker of 0.1.0 would ignore."""
    stored_owner: str | None = None
    """The user of the stored session. The session still has an owner after its runs have been pruned."""
    origin: forks.Origin | None = None
    """For a fork, the run and the request at which it starts."""
    user_limit: UserLimit | None = None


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
        # Lock in sorted order, or two batches could each wait for a user or a session that the other holds.
        for limit in sorted({each.user_limit for each in submissions if each.user_limit}):
            limit.lock(connection)
        for session in sorted({(spec.tenant, spec.session_id) for spec in specs if not spec.new_session}):
            session_queue.lock_session(connection, *session)
        return [_accept(connection, submission, outbox) for submission in submissions]


def _submit_by_shortcut(ledger: Ledger, submission: Submission, outbox: Outbox) -> bool:
    """Accepts a run in one statement, if it starts a new session and needs no other rows. Returns whether it did."""
    spec = submission.state.spec
    if not spec.new_session or submission.fingerprint or submission.tags or submission.start_at or submission.origin:
        return False
    if submission.user_limit:
        return False
    run, more, codec = _rows(ledger, submission)
    if codec.blobs.found:
        return False
    step = first_step(run, submission.state, now=0)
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
        if steered := _steer(connection, submission, outbox):
            return steered
        _apply_on_busy(connection, submission, outbox)
    if submission.user_limit:
        submission.user_limit.require_room(connection)
    if submission.start_at:  # it joins the queue when its time has come
        more["place"], status = None, StepStatus.waiting
    elif not spec.new_session:
        more["place"], status = session_queue.next_place(connection, spec.tenant, spec.session_id)

    codec.store_media(connection)
    now = connection.execute(_NOW).scalar_one()
    insert_run(connection, run, now, **more)
    if submission.origin:
        forks.link(connection, run, submission.origin)
    if submission.tags:
        connection.execute(
            tags.insert(), [{"tenant": spec.tenant, "tag": tag, "run": run.id} for tag in submission.tags]
        )
    step = first_step(run, submission.state, now)
    step.status = status.value
    if start_at := submission.start_at:
        step.until = now + start_at.total_seconds() if isinstance(start_at, timedelta) else start_at.timestamp()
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
        format=format_for(submission.state, EXTENDED if submission.needs_new_workers else WHOLE),
        errands=json.dumps(submission.notifications) if submission.notifications else None,
    )
    codec = Codec(source, run)
    run.state = codec.dump(submission.state)
    keys = {"idempotency_key": submission.idempotency_key, "fingerprint": submission.fingerprint}
    asked = {"request": codec.dump(submission.summary), "message_text": texts.of_input(submission.state.input)}
    return run, {**asked, "owner": spec.user_id or spec.owner, "place": 1, **keys}, codec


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


def owner_of_session(ledger: Ledger, run: Run) -> str | None:
    with ledger.connect() as connection:
        owner: str | None = connection.scalar(_LATEST_OWNER, {"tenant": run.tenant, "session_id": run.session_id})
    stored = session_runs.head(ledger, run.tenant, run.session_id)  # it outlasts the user's pruned runs
    return owner or (stored.user_id if stored else None)


def _owner(connection: sa.Connection, submission: Submission) -> str | None:
    """The user who owns the session. Raises `Conflict` if the run is for another user."""
    spec = submission.state.spec
    session = {"tenant": spec.tenant, "session_id": spec.session_id}
    owner: str | None = connection.scalar(_LATEST_OWNER, session) or submission.stored_owner
    if owner and spec.user_id and owner != spec.user_id:
        raise Conflict(f"Session {spec.session_id!r} belongs to another user.")
    return owner or spec.user_id


def _steer(connection: sa.Connection, submission: Submission, outbox: Outbox) -> str | None:
    """Sends the message into the agent's unfinished run in the session, if it has one, and returns that run's id.

    The request has no run of its own by which to know it again, so it leaves a memo with the run that it went to.
    """
    if submission.correction is None:
        return None
    spec, request = submission.state.spec, submission.idempotency_key or submission.state.spec.run_id
    if submission.fingerprint and (earlier := memos.find(connection, spec.tenant, spec.session_id, _STEERED, request)):
        run_id, memo = earlier
        if memo.about != submission.fingerprint:
            raise Conflict(f"The key or id {request!r} was used before, for a different request.")
        return run_id
    session = connection, spec.tenant, spec.session_id
    for key in session_queue.busy_runs(*session) + session_queue.outside(*session, RunStatus.paused):
        tree = Tree.lock(connection, key, outbox)
        if (
            tree
            and tree.root.agent == submission.agent
            and control.post(tree, submission.correction, submission.limits, submission.user_limit)
        ):
            memos.write(
                connection, tree.root, [Memo(call_id=_STEERED, name=request, about=submission.fingerprint or "")]
            )
            return tree.root.run_id
    return None


def _apply_on_busy(connection: sa.Connection, submission: Submission, outbox: Outbox) -> None:
    """If the session has active runs, raises `SessionBusy` or cancels them, as `on_busy` says."""
    spec = submission.state.spec
    if submission.on_busy not in ("reject", "interrupt"):
        return
    for key in session_queue.busy_runs(connection, spec.tenant, spec.session_id):
        tree = Tree.lock(connection, key, outbox)
        if tree is None or tree.root.status not in ACTIVE:
            continue
        if submission.on_busy == "reject":
            raise SessionBusy(f"Session {spec.session_id!r} is busy with run {tree.root.run_id}.")
        tree.halt(tree.root, Halt(reason=f"Interrupted by run {spec.run_id}."))
