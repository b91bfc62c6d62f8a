"""A reader's view of a run's journal, which notices when a failover or a restore has taken entries out of it."""

from __future__ import annotations

from itertools import takewhile

from agent_workers.event_kinds import KINDS_OF_0_1_0
from agent_workers.ledger import reads
from agent_workers.ledger.codec import load_events
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Entry, Run
from agent_workers.transport.streams.wire import Live


class Journal:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._times: list[float] = []
        """The time of each entry read so far. An entry with the same number but another time is a different entry."""
        self._claims: dict[tuple[str | None, int | None], float] = {}
        """For each run id and effect, when the attempt that was committed began."""
        self.unread: dict[int, Entry] = {}
        """The entries that the reader hasn't passed on yet, by number. The reader removes them."""

    def __len__(self) -> int:
        return len(self._times)

    def update(self, root: Run) -> int | None:
        """Reads the new entries, and returns None.

        If entries that were read before have been lost, it starts over with all entries unread, and returns how many of
        the old ones survived.
        """
        known = len(self._times)
        found, survivors = reads.entries(self._ledger, root, max(known - 1, 0)), None
        if known and [entry.time for entry in found[:1]] != self._times[-1:]:
            found = reads.entries(self._ledger, root, 0)
            same = (entry.time == time for entry, time in zip(found, self._times, strict=False))
            survivors = sum(takewhile(bool, same))
            self._times, self._claims, self.unread = [], {}, {}
        for entry in found:
            if entry.number > len(self._times):
                self._times.append(entry.time)
                self._claims[entry.run_ids["run_id"], entry.effect] = entry.started_at or 0
                self.unread[entry.number] = entry
        return survivors

    def is_stale(self, live: Live) -> bool:
        """Whether the event comes from an attempt that followed a lost entry, or that another attempt replaced."""
        if live.after > len(self._times):
            return True
        later = [self._claims.get((live.event.run_id, live.effect), 0), *self._times[live.after - 1 : live.after]]
        return 0 < live.began < max(later)

    def first_maybe_lost(self, copies: list[Entry], until: int) -> int | None:
        """The first entry, up to `until`, that a returning caller may have been given from a history that is now lost.

        `copies` are the stream's copies of the entries, which survive such a loss. Call this before anything is removed
        from `unread`.
        """
        differing = [
            entry.number
            for entry in copies
            if entry.events and (stored := self.unread.get(entry.number)) and not _is_copy(entry, stored)
        ]
        first = min(differing, default=len(self._times) + 1)
        return first if first <= until else None


def _is_copy(copy: Entry, stored: Entry) -> bool:
    """Whether the two have the same events, apart from the kinds added after 0.1.0, which a copy leaves out."""
    oldest = [event for event in load_events(stored.events, {}).values() if event.event in KINDS_OF_0_1_0]
    return oldest == list(load_events(copy.events, {}).values())
