"""Deletes the runs that ended longer ago than the setting `RETENTION`. The sweeper sets the pace."""

from __future__ import annotations

import logging
import time
from concurrent.futures import Future
from datetime import timedelta

from agent_core.support.concurrency import in_thread
from agent_workers.ledger import erase
from agent_workers.ledger.database import Ledger
from agent_workers.transport.broker import Broker

log = logging.getLogger(__name__)

PART = 100
_LONGEST_REST = 60


class Retention:
    """Goes through the runs in parts, oldest first, until it meets one that is too young to have ended in time.

    Workers needn't agree on who does it: a run is checked again under its lock, and only one of them finds it.
    """

    def __init__(self, age: timedelta | None, ledger: Ledger, broker: Broker) -> None:
        self._seconds, self._ledger, self._broker = age.total_seconds() if age else 0, ledger, broker
        self._after: int | None = None
        self._next_at = float("-inf")
        self._background: Future[None] | None = None

    def tick(self) -> None:
        """Starts the next part if it is time. The part has a thread of its own, so that no repair waits for it."""
        is_free = self._background is None or self._background.done()
        if self._seconds and is_free and time.monotonic() >= self._next_at:
            self._background = in_thread(self._prune_and_rest)

    def prune_part(self) -> bool:
        """Returns whether more of the runs may be due."""
        due, after = erase.ended_among_oldest(self._ledger, self._seconds, self._after, PART)
        for run in erase.prune(self._ledger, self._seconds, among=due) if due else ():
            self._broker.delete_streams([run])
        self._after = after
        return after is not None

    def _prune_and_rest(self) -> None:
        began, rest = time.monotonic(), min(self._seconds / 10, _LONGEST_REST)
        try:
            if self.prune_part():
                rest = time.monotonic() - began  # so that a long history takes at most half of one thread
        except Exception as error:
            log.warning("Old runs were left for a later sweep: %r", error)
        self._next_at = time.monotonic() + rest
