"""A cache of the transcripts that this process has read, so that a run's next step reads only the new records.

A failover or a restore can remove entries from the journal, and new entries then reuse their numbers. So a cached
transcript is trusted only while the journal still has its last entry, with the same time.

Once a run has been cut or has files, the cache keeps only its conversation, which the model's window bounds.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass

from agent_core.errors import UnknownRun
from agent_core.run.conversation import Conversation
from agent_core.run.transcript import Transcript
from agent_core.values.limits import size_of
from agent_core.values.records import Cut, Produced, Record, Replied, Said
from agent_workers.ledger import reads, stretches
from agent_workers.ledger.claims import Claim
from agent_workers.ledger.commit import Committed
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import BEFORE_FIRST_ENTRY, EntryId, Run
from agent_workers.ledger.stretches import Stretch
from agent_workers.worker.outages import RetryOnOutage
from agent_workers.worker.sharing import Sharing

_MOST_RUNS = 256
_MOST_BYTES = 32_000_000
_MOST_READ_AHEAD = 32
"""Entries. Many long transcripts in one reply would take much memory."""


class CachedTranscript:
    def __init__(self) -> None:
        self.size = 0
        """Roughly the bytes that it held when it was last put into the cache."""
        self._reset()

    def _reset(self) -> None:
        self._whole: Transcript | None = (empty := Transcript())
        self._conversation, self._media_bytes, self._thinking_bytes = empty.conversation, 0, 0
        self.entry_id = BEFORE_FIRST_ENTRY
        """The last journal entry that has been read."""

    def conversation(self, ledger: Ledger, claim: Claim) -> Conversation:
        """The conversation as of the claim. Reads the missing records, or all of them if the journal has lost some."""
        if not self._ends_at(claim):
            if (found := stretches.read(ledger, self._missing(claim))) is None:
                self._reset()
                found = stretches.read(ledger, self._missing(claim))
            if found is None:
                raise UnknownRun(f"The ledger no longer has the history of run {claim.run.run_id}.")
            self._extend(*found)
        return self._conversation

    async def read_ahead(self, claim: Claim, share: Sharing) -> None:
        """Reads a few missing records along with other steps, which saves `conversation` a statement of its own."""
        is_worth_it = not self._ends_at(claim) and claim.entries - self.entry_id.entry <= _MOST_READ_AHEAD
        if is_worth_it and (found := await share(stretches.read_many, self._missing(claim))):
            self._extend(*found)

    def transcript(self, ledger: Ledger, claim: Claim) -> Transcript:
        """The whole transcript as of the claim."""
        if self._whole is None:
            self._reset()
        self.conversation(ledger, claim)
        assert self._whole is not None
        return self._whole

    def note_commit(self, claim: Claim, committed: Committed) -> None:
        """Appends the commit's records, which saves the next step a read.

        Does nothing if another entry came in between.
        """
        if self._ends_at(claim) and committed.entry_id.entry == claim.entries + 1:
            self._extend(committed.decision.records, committed.entry_id)

    def shrink(self) -> None:
        """Drops the whole transcript if the model is no longer shown all of it."""
        if self._whole and not self._whole.is_all_shown:
            self._whole = None
        wholes = sum(len(result.text) for result in self._conversation.wholes.values())
        beside = wholes + self._media_bytes + self._thinking_bytes
        self.size = self._conversation.size + len(self._conversation.last_sent.json) + beside

    def _missing(self, claim: Claim) -> Stretch:
        return Stretch(claim.run, self.entry_id, max(self.entry_id.entry, claim.entries))

    def _ends_at(self, claim: Claim) -> bool:
        return self.entry_id == (EntryId(claim.entries, claim.updated_at) if claim.entries else BEFORE_FIRST_ENTRY)

    def _extend(self, records: list[Record], entry_id: EntryId) -> None:
        self.entry_id = entry_id
        if self._whole:
            self._whole.extend(records)
            self._conversation = self._whole.conversation
        else:
            for record in records:
                self._conversation.add(record)
        if any(isinstance(record, Said | Produced | Cut) for record in records):
            media = (item for message in self._conversation.messages() for item in message.media)
            self._media_bytes = sum(len(item.content or b"") for item in media)
        added = [record.message for record in records if isinstance(record, Said | Replied)]
        if any(isinstance(record, Cut) for record in records):
            self._thinking_bytes, added = 0, self._conversation.messages()
        self._thinking_bytes += sum(size_of(each.provider_data) for each in added if each.provider_data)


@dataclass(frozen=True)
class ClaimReader:
    """Reads a run's records for one claimed step."""

    cached: CachedTranscript
    ledger: Ledger
    claim: Claim
    retry_on_outage: RetryOnOutage

    def transcript(self) -> Transcript:
        return self.retry_on_outage(self.cached.transcript, self.ledger, self.claim)

    def conversation(self) -> Conversation:
        return self.retry_on_outage(self.cached.conversation, self.ledger, self.claim)

    def records_with(self, text: str) -> list[Record]:
        return self.retry_on_outage(reads.records_with, self.ledger, self.claim.run, text)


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
        cached.shrink()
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
