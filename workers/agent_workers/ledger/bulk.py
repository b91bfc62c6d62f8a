"""Retrying or cancelling all the runs that match some filters. Each run has a transaction of its own."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import sqlalchemy as sa

from agent_core.run.guards import CAN_CANCEL, CAN_RETRY
from agent_core.values.response import RunStatus
from agent_workers.ledger import control, listings, session_queue
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox, Run
from agent_workers.ledger.search import Search
from agent_workers.ledger.tables import journal, runs
from agent_workers.ledger.tree import Tree

Action = Literal["retry", "cancel"]
STATUSES: dict[Action, Sequence[RunStatus]] = {"retry": CAN_RETRY, "cancel": CAN_CANCEL}


class Selection:
    """The runs to which the action applied at the time `began`, and still applies.

    A run that is submitted later, or fails later, is left alone. So a run that fails again isn't retried again, even by
    another caller who began at the same time.
    """

    def __init__(
        self, ledger: Ledger, tenant: str, action: Action, filters: Mapping[str, Any], began: float | None = None
    ) -> None:
        began = listings.now(ledger) if began is None else began
        self._ledger, self._action, self.began = ledger, action, began
        if action == "retry":  # oldest first, since each run joins the end of its session's queue
            ending = (journal.c.root == runs.c.id, journal.c.entry == runs.c.closing_entry)
            ended_at = sa.select(journal.c.finished_at).where(*ending).scalar_subquery()
            had_failed = sa.func.coalesce(ended_at, runs.c.updated_at) <= began
            self._search = Search(tenant, filters, CAN_RETRY, [had_failed], newest_first=False)
        else:  # newest first, or each cancellation would start the next run of its session
            self._search = Search(tenant, filters, CAN_CANCEL, [runs.c.created_at <= began])

    def find(self, after: int | None = None, among: Collection[int] | None = None) -> Iterator[int]:
        """The runs' keys, in the order in which to act. With `among`, only those of these keys."""
        also = self._search.also if among is None else [*self._search.also, runs.c.id.in_(among)]
        return replace(self._search, also=also).keys(self._ledger, None if after is None else (after,))

    def apply(self, key: int, outbox: Outbox) -> Run | None:
        """Acts on a key that `find` has given, and returns its run. None if the run has changed since it was found."""
        lock = session_queue.lock_with_session if self._action == "retry" else Tree.lock
        with self._ledger.transaction() as connection:
            if not ((tree := lock(connection, key, outbox)) and self._search.still_matches(connection, key)):
                return None
            if self._action == "retry":
                control.retry_locked(tree)
            else:
                control.cancel_locked(tree, control.BY_CALLER)
            return tree.root
