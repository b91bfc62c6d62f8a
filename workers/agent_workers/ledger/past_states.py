"""A run's session state as it was at an earlier step.

The ledger has only the latest state. A commit that changes it stores how to undo that (`undo.py`), so an earlier
state is the latest with the later commits undone. A step that could have changed the state and didn't stores an empty
text. That tells it from a step of an earlier release, which stored nothing either way.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from agent_core.errors import Conflict
from agent_core.values.outcomes import Outcome, Prepared
from agent_core.values.request import StateChanges
from agent_core.values.state import RunState
from agent_workers.ledger import formats, undo
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Run, Step, StepStatus
from agent_workers.ledger.states import StoredState
from agent_workers.ledger.tables import journal

_MAY_CHANGE = ("prepare", "tool", "reasoning")
"""The kinds of step that may change their run's session state. A member has a session of its own."""
IDS = ("current_session_id", "current_user_id")


def starting_from(state: RunState, outcome: Outcome) -> dict[str, Any]:
    """The session state that this outcome will change. A run starts from its session's, with the caller's changes."""
    if state.input is None or not isinstance(outcome, Prepared):
        return state.session_state
    start = (state.input.state_changes or StateChanges()).applied_to(outcome.stored_state)
    ids = {key: value for key, value in outcome.changes.values.items() if key in IDS}
    return StateChanges(values=ids, deleted=[key for key in outcome.changes.deleted if key in IDS]).applied_to(start)


def undo_column(step: Step, before: dict[str, Any], after: dict[str, Any]) -> str | None:
    return undo.between(before, after) or ("" if step.kind in _MAY_CHANGE else None)


def is_unknown(kind: str, status: str, undo_text: str | None) -> bool:
    """Whether a journal entry may have changed the state without saying how."""
    return undo_text is None and kind in _MAY_CHANGE and status != StepStatus.cancelled


def never_had_any(latest: dict[str, Any]) -> bool:
    """For a run whose changes are unknown. One that is left with no state of its own has most likely never had any."""
    return not latest.keys() - IDS


def at_start(ledger: Ledger, run: Run) -> dict[str, Any]:
    """The session state with which the run began, before any of its functions was called. Raises as `before` does."""
    return before(ledger, run, 0)


def before(ledger: Ledger, run: Run, entry: int) -> dict[str, Any]:
    """The run's session state just before that entry of its tree's journal.

    Raises `Conflict` if a worker of an earlier release may have changed the state since.
    """
    formats.require_known(run.format)
    stored = StoredState.read_latest(ledger, run)
    query = (
        sa.select(journal.c.kind, journal.c.status, journal.c.undo)
        .filter_by(root=run.root_id, run=run.id)
        .where(journal.c.entry.between(max(entry, run.first_entry or 0), stored.entries))
        .order_by(journal.c.entry.desc())
    )
    with ledger.connect() as connection:
        later = connection.execute(query).all()
    state = stored.state.session_state
    if not any(is_unknown(*each) for each in later):
        for each in later:
            state = undo.apply(each.undo or "", state)
    elif not never_had_any(state):
        raise Conflict(
            f"The session state that run {run.run_id} had at that point is unknown: a worker of an earlier release "
            "did some of its later steps, and kept no record of what they changed."
        )
    return state
