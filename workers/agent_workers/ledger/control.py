"""What a caller can do to a run: cancel it, answer its pause, or retry it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from agent_core.errors import Conflict, UnknownRun
from agent_core.run.guards import CAN_CANCEL, CAN_RESUME, CAN_RETRY
from agent_core.run.pauses import read_answers
from agent_core.values.executions import ToolExecution
from agent_core.values.limits import DEFAULT_LIMITS, Limits
from agent_core.values.outcomes import Halt, Outcome, Resume, Retry
from agent_core.values.response import RunStatus
from agent_workers.ledger import session_queue
from agent_workers.ledger.codec import Codec
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Entry, Outbox, Run
from agent_workers.ledger.tree import Tree


def cancel(ledger: Ledger, root_id: int, reason: str, outbox: Outbox) -> None:
    """Cancels a run and its members. Does nothing to a run that has ended."""
    with ledger.transaction() as connection:
        if (tree := Tree.lock(connection, root_id, outbox)) and tree.root.status in CAN_CANCEL:
            tree.halt(tree.root, Halt(reason=reason))
            # An entry marked `closes` makes event readers check the ledger, where they see the cancellation.
            outbox.entries.append((tree.root, Entry(tree.root.entries, closes=True)))


def resume(
    ledger: Ledger,
    run: Run,
    tools: Sequence[ToolExecution | dict[str, Any]],
    outbox: Outbox,
    limits: Limits = DEFAULT_LIMITS,
    **options: Any,
) -> None:
    """Answers a paused run. `options` are further fields of `Resume`.

    If two callers answer at once, the second gets `Conflict`.
    """
    with _locked(ledger, run, CAN_RESUME, outbox) as tree:
        state = Codec(tree.connection, tree.root).state(tree.root.state)
        _reopen(tree, Resume(answers=read_answers(state, tools, int(tree.now), limits), **options))


def retry(ledger: Ledger, run: Run, outbox: Outbox) -> None:
    with _locked(ledger, run, CAN_RETRY, outbox) as tree:
        _reopen(tree, Retry(), seconds_left=None)


@contextmanager
def _locked(ledger: Ledger, run: Run, allowed: Sequence[RunStatus], outbox: Outbox) -> Iterator[Tree]:
    """Locks a top-level run and its session. Raises `Conflict` unless the run's status is one of `allowed`."""
    if run.root is not None:
        raise Conflict(f"Run {run.run_id} is a team member's. It is continued through the run at the top of its team.")
    with ledger.transaction() as connection:
        session_queue.lock_session(connection, run.tenant, run.session_id)
        if (tree := Tree.lock(connection, run.id, outbox)) is None:
            raise UnknownRun(f"Run {run.run_id} has been deleted.")
        if tree.root.status not in allowed:
            raise Conflict(f"Run {run.run_id} is {tree.root.status}, not {' or '.join(allowed)}.")
        yield tree


def _reopen(tree: Tree, outcome: Outcome, **values: Any) -> None:
    """Puts the run at the end of its session queue, with a step that carries the outcome."""
    place, status = session_queue.next_place(tree.connection, tree.root.tenant, tree.root.session_id)
    tree.update(tree.root, status=RunStatus.pending.value, closing_entry=None, place=place, **values)
    tree.signal(tree.root, outcome, status)
