"""A reader's view of a run's journal, which notices when a failover or a restore has taken entries out of it."""

from __future__ import annotations

from itertools import takewhile

from agent_workers.event_kinds import FIRST_KINDS
from agent_workers.ledger import reads
from agent_workers.ledger.codec import load_events
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Entry, Run
from agent_workers.transport.streams.wire import Live


class Journal:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._times: list[float] = []
        """Of each entry that has been read. An entry with the same number and another time is another entry."""
        self._claims: dict[tuple[str | None, int | None], float] = {}
        """When the committed attempt at each run's effect began."""
        self.unread: dict[int, Entry] = {}
        """By number. The reader takes them out as it passes them on."""

    def __len__(self) -> int:
        return len(self._times)

    def update(self, root: Run) -> int | None:
        """Reads the new entries. If earlier ones were lost, all are unread again, and it gives how many survived."""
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
                self._claims[entry.signature["run_id"], entry.effect] = entry.started_at or 0
                self.unread[entry.number] = entry
        return survivors

    def disowns(self, live: Live) -> bool:
        """Whether the event comes from an attempt that followed a lost entry, or that another attempt replaced."""
        if live.after > len(self._times):
            return True
        later = [self._claims.get((live.event.run_id, live.effect), 0), *self._times[live.after - 1 : live.after]]
        return 0 < live.began < max(later)

    def first_doubt(self, told: list[Entry], until: int) -> int | None:
        """For a reader that had got to entry `until`: the first entry that it may have had from a lost history.

        `told` are the stream's copies, which outlive a loss. Call this before anything is taken out of `unread`.
        """
        differing = [
            entry.number
            for entry in told
            if entry.events and (stored := self.unread.get(entry.number)) and not _is_copy(entry, stored)
        ]
        first = min(differing, default=len(self._times) + 1)
        return first if first <= until else None


def _is_copy(told: Entry, stored: Entry) -> bool:
    """A copy lacks the later kinds of event."""
    oldest = [event for event in load_events(stored.events, {}).values() if event.event in FIRST_KINDS]
    return oldest == list(load_events(told.events, {}).values())
