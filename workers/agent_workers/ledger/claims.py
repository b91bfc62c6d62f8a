"""Claiming a step, renewing its lease, and giving it up without an outcome."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from agent_core.errors import AgentError
from agent_core.run.calls import OUTCOME_UNKNOWN
from agent_core.values.failure import Failure
from agent_core.values.outcomes import Failed, ToolReturned
from agent_workers.errors import WorkerLost
from agent_workers.ledger import formats, shortcuts
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import ACTIVE, Outbox, Run, Step, StepStatus, read_run
from agent_workers.ledger.statements import CLAIMED_RUN_COLUMNS, RUNS_OF_STEP, claim_step
from agent_workers.ledger.states import StoredState
from agent_workers.ledger.tables import NOW, equals, runs, steps
from agent_workers.ledger.tree import Tree

MOST_LOST_WORKERS = 5
_SUSPECT_AFTER = 2
"""Once this many workers have died while holding a step, the step is suspected of killing them."""


@dataclass(frozen=True)
class LeaseOwner:
    """A worker process, as the ledger knows it."""

    name: str
    lease_seconds: float


@dataclass
class Claim:
    step: Step
    run: Run
    entries: int
    """The length of the tree's journal when the run was read."""
    updated_at: float
    """When the top-level run had last changed. If a commit changed it, this is the time of the last journal entry."""
    stored: StoredState | None = None
    """The run's state, if it has been read already. A commit clears this field, since the machine changes the state."""


@dataclass
class ClaimRequest:
    """A request to claim a step. It keeps its token, so it can safely be repeated after a broken connection."""

    step_id: str
    may_be_suspect: bool = False
    token: str = field(default_factory=formats.new_token)


_CLAIM_STEP = claim_step(sa.bindparam("step_id"), sa.bindparam("our_token")).returning(steps)
_READ_RUN = sa.select(*CLAIMED_RUN_COLUMNS).where(steps.c.id == sa.bindparam("step_id"), *RUNS_OF_STEP)


def claim(ledger: Ledger, request: ClaimRequest, lease_owner: LeaseOwner) -> Claim | None:
    """Claims a step for one attempt. If the worker then crashes, the step's lease runs out.

    Returns None if the step isn't ready, as when another worker holds it or has finished it. It also returns None for a
    step that is suspected of killing workers, unless the request allows such steps.
    """
    values = {"step_id": request.step_id, "our_token": request.token} | _terms(lease_owner, request.may_be_suspect)
    with ledger.connect() as connection:
        step = connection.execute(_CLAIM_STEP, values).one_or_none()
        run = connection.execute(_READ_RUN, {"step_id": step.id}).first() if step else None
    return _read_claim((*step, *run)) if step and run else None


def claim_by_shortcut(ledger: Ledger, requests: list[ClaimRequest], lease_owner: LeaseOwner) -> list[Claim | None]:
    """Claims the steps in one statement. It leaves to `claim` a step that is locked, and any suspect."""
    wanted = {request.token: request.step_id for request in requests}
    rows = shortcuts.claim(ledger, wanted, _terms(lease_owner, may_be_suspect=False)) if ledger.is_postgresql else []
    claimed = {each.step.token: each for each in map(_read_claim, rows)}
    return [claimed.get(request.token) for request in requests]


def _terms(lease_owner: LeaseOwner, may_be_suspect: bool) -> dict[str, Any]:
    lost_under = 2**31 - 1 if may_be_suspect else _SUSPECT_AFTER
    return {"lease_owner": lease_owner.name, "lease": float(lease_owner.lease_seconds), "lost_under": lost_under}


def _read_claim(row: Sequence[Any]) -> Claim:
    return Claim(Step.of(row), read_run(row[len(Step.__slots__) :]), *row[-2:])


def start_clock(ledger: Ledger, run: Run, seconds: float) -> None:
    """Sets the run's deadline to `seconds` from now, or to the time that was left when the run paused."""
    stopped = (runs.c.id == run.id, runs.c.deadline.is_(None), runs.c.status.in_(ACTIVE))
    start = runs.update().where(*stopped).values(deadline=NOW + sa.func.coalesce(runs.c.seconds_left, seconds))
    with ledger.connect() as connection:
        run.deadline = connection.scalar(start.returning(runs.c.deadline))


def still_held(ledger: Ledger, held: Collection[Step]) -> set[str]:
    """The tokens of the steps in `held` whose claims are still valid."""
    with ledger.connect() as connection:
        return set(connection.scalars(sa.select(steps.c.token).where(*_among(ledger, held))))


def renew(ledger: Ledger, held: Collection[Step], lease_owner: LeaseOwner) -> None:
    """Extends the leases of these steps."""
    # Skip locked steps: they are being committed or dropped, and waiting for one could deadlock.
    free = sa.select(steps.c.id).where(*_among(ledger, held)).with_for_update(skip_locked=True)
    with ledger.connect() as connection:
        connection.execute(steps.update().where(steps.c.id.in_(free)).values(due=NOW + lease_owner.lease_seconds))


def unclaim(ledger: Ledger, step: Step, status: StepStatus, *, delay: float = 0, **columns: Any) -> None:
    """Gives up a claimed step that wasn't begun. The attempt doesn't count."""
    values = {"status": status.value, "due": NOW + delay, "attempt": steps.c.attempt - 1, **columns}
    forget = dict.fromkeys(("token", "worker"))
    with ledger.connect() as connection:
        connection.execute(steps.update().where(*_among(ledger, [step])).values(**values, **forget))


def put_back(ledger: Ledger, claim: Claim) -> None:
    """Gives up a step that its tenant has no room for. It keeps its place among that tenant's steps."""
    unclaim(ledger, claim.step, StepStatus.ready, due=claim.updated_at, offered_at=None)


def postpone(ledger: Ledger, step_id: str, delay: float) -> None:
    """Delays a ready step without claiming it, so that this worker's death wouldn't count against the step."""
    ready = (steps.c.id == step_id, steps.c.status == StepStatus.ready.value)
    with ledger.connect() as connection:
        connection.execute(steps.update().where(*ready).values(status=StepStatus.delayed.value, due=NOW + delay))


def release_steps(ledger: Ledger, held: Collection[Step], outbox: Outbox) -> None:
    """Frees the steps that a stopping worker has begun. Their count of lost workers doesn't go up."""
    _reclaim(ledger, _among(ledger, held), outbox, lost=0)


def reclaim_expired(ledger: Ledger, outbox: Outbox) -> list[Step]:
    """Frees the steps whose lease has run out."""
    return _reclaim(ledger, (equals(steps.c.status, StepStatus.running), steps.c.due < NOW), outbox, lost=1)


def take_from_first_release(connection: sa.Connection, run: Run, outbox: Outbox) -> None:
    """Frees the run's steps that workers of 0.1.0 hold. Call it when the run leaves format 1.

    Such a worker would damage the run by committing its step. Locking all of the run's steps also makes a claim that is
    under way wait, and then see the new format.
    """
    found = connection.execute(sa.select(steps).filter_by(root=run.root_id, run=run.id).with_for_update()).all()
    held = [step for step in map(Step.of, found) if step.token and formats.format_of(step.token) == formats.WHOLE]
    outbox.steps += [_free(connection, step, lost=0) for step in held]


def keep_from_first_release(tree: Tree, run: Run) -> None:
    """Moves the run to a later format, before it is given something that a worker of 0.1.0 would drop."""
    if run.format == formats.WHOLE:
        take_from_first_release(tree.connection, run, tree.outbox)
    if run.format != formats.extended(run.format):
        tree.update(run, format=formats.extended(run.format))


def _reclaim(ledger: Ledger, which: tuple[sa.ColumnElement[bool], ...], outbox: Outbox, lost: int) -> list[Step]:
    with ledger.transaction() as connection:
        found = connection.execute(sa.select(steps).where(*which).limit(1000).with_for_update(skip_locked=True)).all()
        freed = [_free(connection, step, lost) for step in map(Step.of, found)]
    outbox.steps += freed
    return freed


def _free(connection: sa.Connection, step: Step, lost: int) -> Step:
    step.lost += lost
    values = {"status": StepStatus.ready.value, "token": None, "due": NOW, "lost": step.lost}
    free = steps.update().filter_by(id=step.id).values(**values, payload=step.payload or _forced_outcome(step))
    return Step.of(connection.execute(free.returning(steps)).one())


def _forced_outcome(step: Step) -> str | None:
    """The outcome to commit for an interrupted step that must not be tried again. None if it may be."""
    if step.effect is not None and step.at_most_once:
        return ToolReturned(effect=step.effect, result=OUTCOME_UNKNOWN, error=True).to_json()
    if step.effect is not None and step.lost >= MOST_LOST_WORKERS:
        error: AgentError = WorkerLost(
            f"Step {step.label} was given up: {step.lost} workers were lost while they ran it."
        )
        return Failed(effect=step.effect, failure=Failure.of(error)).to_json()
    return None


def _among(ledger: Ledger, held: Collection[Step]) -> tuple[sa.ColumnElement[bool], ...]:
    ids, tokens = [step.id for step in held], [step.token or "" for step in held]
    if not ledger.is_postgresql:
        return steps.c.id.in_(ids), steps.c.token.in_(tokens)
    # A worker asks about thousands of steps several times a second, and a parameter for each would cost it a core.
    id_array, token_array = (sa.func.string_to_array(",".join(each), ",") for each in (ids, tokens))
    return steps.c.id == sa.any_(id_array), steps.c.token.in_(sa.select(sa.func.unnest(token_array)))
