"""A cache of the transcripts that this process has read, so that a run's next step reads only the new records.

A failover or a restore can remove entries from the journal, and new entries then reuse their numbers. So a cached
transcript is trusted only while the journal still has its last entry, with the same time.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from agent_core.errors import UnknownRun
from agent_core.run.transcript import Transcript
from agent_core.values.records import Record, Said
from agent_workers.ledger import reads
from agent_workers.ledger.claims import Claim
from agent_workers.ledger.commit import Committed
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import BEFORE_FIRST_ENTRY, EntryId, Run

_MOST_RUNS = 256
_MOST_BYTES = 32_000_000


@dataclass
class CachedTranscript:
    transcript: Transcript = field(default_factory=Transcript)
    entry_id: EntryId = BEFORE_FIRST_ENTRY
    """The last journal entry that the transcript includes."""
    media_bytes: int = 0

    def for_claim(self, ledger: Ledger, claim: Claim) -> Transcript:
        """The transcript as of the claim. Reads the missing records, or all of them if the journal has lost some."""
        if not self._ends_at(claim):
            until = max(self.entry_id.entry, claim.entries)
            if (found := reads.records_after(ledger, claim.run, self.entry_id, until)) is None:
                self.transcript, self.entry_id, self.media_bytes = Transcript(), BEFORE_FIRST_ENTRY, 0
                found = reads.records_after(ledger, claim.run, BEFORE_FIRST_ENTRY, claim.entries)
            if found is None:
                raise UnknownRun(f"The ledger no longer has the history of run {claim.run.run_id}.")
            self._extend(*found)
        return self.transcript

    def note_commit(self, claim: Claim, committed: Committed) -> None:
        """Appends the commit's records, which saves the next step a read.

        Does nothing if another entry came in between.
        """
        if self._ends_at(claim) and committed.entry_id.entry == claim.entries + 1:
            self._extend(committed.decision.records, committed.entry_id)

    @property
    def size(self) -> int:
        return self.transcript.size + self.media_bytes

    def _ends_at(self, claim: Claim) -> bool:
        return self.entry_id == (EntryId(claim.entries, claim.updated_at) if claim.entries else BEFORE_FIRST_ENTRY)

    def _extend(self, records: list[Record], entry_id: EntryId) -> None:
        self.transcript.extend(records)
        media = (item for record in records if isinstance(record, Said) for item in record.message.media)
        self.entry_id, self.media_bytes = entry_id, self.media_bytes + sum(len(item.content or b"") for item in media)


class TranscriptCache:
    """A step takes its run's transcript out of the cache and later puts it back, so no two threads ever share one."""

    def __init__(self) -> None:
        self._kept: OrderedDict[int, CachedTranscript] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def take(self, run: Run) -> CachedTranscript:
        with self._lock:
            return self._remove(run.id) or CachedTranscript()

    def put(self, run: Run, cached: CachedTranscript) -> None:
        """Caches the transcript, and evicts the least recently used.

        If a parallel step has put one back for the same run meanwhile, the newer of the two is kept.
        """
        with self._lock:
            other = self._remove(run.id)
            self._kept[run.id] = cached = other if other and other.entry_id.time > cached.entry_id.time else cached
            self._bytes += cached.size
            while len(self._kept) > _MOST_RUNS or self._bytes > _MOST_BYTES:
                self._remove(next(iter(self._kept)))

    def _remove(self, key: int) -> CachedTranscript | None:
        cached = self._kept.pop(key, None)
        self._bytes -= cached.size if cached else 0
        return cached
