"""Transcripts that this process has read. Records never change, so a late step reads only the new ones."""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from agent_core.run.records import Record, Said
from agent_core.run.transcript import Transcript
from agent_workers.ledger import reads
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Run

_MOST_RUNS = 256
_MOST_BYTES = 32_000_000


@dataclass
class Reading:
    transcript: Transcript = field(default_factory=Transcript)
    entry: int = 0
    media_bytes: int = 0

    def extend(self, records: list[Record], entry: int) -> None:
        self.transcript.extend(records)
        media = (item for record in records if isinstance(record, Said) for item in record.message.media)
        self.entry, self.media_bytes = entry, self.media_bytes + sum(len(item.content or b"") for item in media)

    @property
    def size(self) -> int:
        return self.transcript.size + self.media_bytes


class Transcripts:
    """A step borrows its run's reading and gives it back, so no two threads ever share one."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._kept: OrderedDict[int, Reading] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def borrow(self, run: Run) -> Reading:
        with self._lock:
            return self._remove(run.id) or Reading()

    def read(self, reading: Reading, run: Run, entry: int) -> Transcript:
        if reading.entry < entry:
            reading.extend(reads.records(self._ledger, run, reading.entry, entry), entry)
        return reading.transcript

    def give_back(self, run: Run, reading: Reading) -> None:
        with self._lock:
            other = self._remove(run.id)
            self._kept[run.id] = reading = other if other and other.entry > reading.entry else reading
            self._bytes += reading.size
            while len(self._kept) > _MOST_RUNS or self._bytes > _MOST_BYTES:
                self._remove(next(iter(self._kept)))

    def _remove(self, key: int) -> Reading | None:
        reading = self._kept.pop(key, None)
        self._bytes -= reading.size if reading else 0
        return reading
