"""The formats in which a run is stored. They let two releases share a ledger.

A run is stored in the oldest format that can hold it, and a worker takes up only the formats that it knows. To store
something that earlier workers would drop or refuse, add a format here, and have `StoredState` choose it for the runs
that hold that thing.
"""

from __future__ import annotations

from agent_core.support.ids import nonce
from agent_workers.errors import Unreadable

WHOLE = 1
"""The state is one JSON text in the run's row. Release 0.1.0 knows no other."""
IN_PARTS = 2
"""The large parts of the state are rows of their own."""
NEWEST = IN_PARTS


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
