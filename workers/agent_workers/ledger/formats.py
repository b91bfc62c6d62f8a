"""The formats in which a run is stored. They let two releases share a ledger.

A run is stored in the oldest format that can hold it, and a worker takes up only the formats that it knows. To store
something that earlier workers would drop or refuse, add a format here, and have `format_for` choose it for the runs
that hold that thing.
"""

from __future__ import annotations

from agent_core.support.ids import nonce
from agent_core.values.state import RunState
from agent_workers.errors import Unreadable

WHOLE = 1
"""The state is one JSON text in the run's row. Release 0.1.0 knows no other."""
IN_PARTS = 2
"""The large parts of the state are rows of their own."""
EXTENDED = 3
"""Like `WHOLE`, but the run has what a worker of 0.1.0 would ignore, such as a cut, files, a cost budget or a wait."""
EXTENDED_IN_PARTS = 4
FORKED = 5
"""Like `EXTENDED`, for a fork. A worker that knows no forks would start it afresh."""
FORKED_IN_PARTS = 6
NEWEST = FORKED_IN_PARTS

ALL_WHOLE = (WHOLE, EXTENDED, FORKED)


def format_for(state: RunState, before: int = WHOLE, *, in_parts: bool = False) -> int:
    """The oldest format that can hold the run, whose format was `before`. A run that is extended stays so."""
    if state.spec.is_fork:
        return FORKED_IN_PARTS if in_parts else FORKED
    parent = state.spec.parent
    later: tuple[object, ...] = (
        state.cuts,
        state.filenames,
        state.text_only,
        state.strict_about_order,
        state.spec.cost_budget,
        state.spec.markdown,
        state.waits,
        state.unread,
    )
    later += (state.input and state.input.data, parent and parent.depth)
    if state.input:  # from its first commit on, `StoredState.plan` sees to this
        later += tuple(each.exact for each in (state.spec, parent, state.input.state_changes) if each)
    plain = IN_PARTS if in_parts else WHOLE
    return extended(plain) if before >= EXTENDED or any(each is not None for each in later) else plain


def extended(format: int) -> int:
    """The format with the same layout that workers of 0.1.0 leave alone."""
    return max(format, EXTENDED if format in ALL_WHOLE else EXTENDED_IN_PARTS)


def require_known(format: int) -> None:
    if format > NEWEST:
        raise Unreadable(f"The run is stored in format {format}, by a later release. This one reads up to {NEWEST}.")


def new_token() -> str:
    """A token for a claim, which starts with the newest format that this worker reads.

    Tokens of 0.1.0 have no such prefix. That is how a trigger refuses its claims of runs in later formats.
    """
    return f"{NEWEST}:{nonce()}"


def format_of(token: str) -> int:
    return int(token.rpartition(":")[0] or WHOLE)
