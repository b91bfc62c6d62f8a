"""Following a run. The stream delivers events quickly. The ledger fills its gaps, and says when the run has ended."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis

from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.response import RunStatus
from agent_workers.errors import Unavailable
from agent_workers.ledger import reads
from agent_workers.ledger.codec import RUN_ID_FIELDS
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.progress import Progress
from agent_workers.ledger.rows import ACTIVE, Entry, Run
from agent_workers.transport.pool import RedisPool
from agent_workers.transport.streams import wire
from agent_workers.transport.streams.cursor import Cursor
from agent_workers.transport.streams.hub import Messages, Watch
from agent_workers.transport.streams.journal import Journal
from agent_workers.transport.streams.poller import Poll
from agent_workers.views import RunResult

_CANCEL_GRACE = 0.7
"""How long a reader waits for a worker to store a cancelled run, before it stops waiting."""


class Follower(ABC):
    """Follows one run until it is `done`.

    `take` gets each batch of stream messages, or an empty one when it must read the ledger.
    """

    def __init__(self, ledger: Ledger, run: Run) -> None:
        self.run, self.root, self._ledger = run, reads.root_of(ledger, run), ledger
        self.done = False
        self._cancelled_at: float | None = None

    def watch(self, deliver: Callable[[Messages], None]) -> Watch:
        return Watch(wire.stream_key(self.root), deliver)

    def poll(self, wake: Callable[[], None]) -> Poll:
        """Prepares for a wait. The runs' states are let go, since they may be large and the wait long."""
        self.run.state = self.root.state = ""
        return Poll(self._ledger, (self.run.id, self.root.id), self._is_behind, wake)

    def patience(self, deadline: float) -> float | None:
        """How long to wait for the stream or the poller before the follower reads the ledger. None is for ever."""
        left = max(0, deadline - time.monotonic())
        if self._cancelled_at is not None:
            return min(left, _CANCEL_GRACE / 4)
        return left if left < threading.TIMEOUT_MAX / 2 else None

    def take(self, messages: Messages) -> list[RunResponseEvent]:
        events: list[RunResponseEvent] = []
        with suppress(Unavailable):  # the run survives an outage, so the reader keeps trying
            self._take(messages, events)
        return events

    @abstractmethod
    def _take(self, messages: Messages, events: list[RunResponseEvent]) -> None: ...

    def _is_behind(self, progress: Progress) -> bool:
        """Whether the ledger has news. A run that was deleted, or lost and submitted again, is gone from `progress`."""
        return self.run.id not in progress or progress[self.run.id][0] not in ACTIVE

    def _refresh(self) -> bool:
        """Reads the run again. True if it has ended or paused, and no more is to come."""
        run = self.run = reads.run(self._ledger, self.run.tenant, self.run.run_id)
        if run.status == RunStatus.cancelled and run.root is None and run.closing_entry is None:
            self._cancelled_at = self._cancelled_at or time.monotonic()
            return time.monotonic() - self._cancelled_at > _CANCEL_GRACE
        return run.status not in ACTIVE


class ResultFollower(Follower):
    """Waits for the run to end or pause, and reads no events."""

    def __init__(self, ledger: Ledger, run: Run) -> None:
        super().__init__(ledger, run)
        self.done = run.closing_entry is not None
        self.final = reads.result(ledger, run) if self.done else None
        """The result, once the follower is `done`."""

    def watch(self, deliver: Callable[[Messages], None]) -> Watch:
        """Only a top-level run's ending is marked in the stream, so a member's follower wakes at every message."""
        return Watch(wire.stream_key(self.root), deliver, wire.closes if self.run.root is None else None)

    def so_far(self) -> RunResult:
        if not self.run.state:
            self._refresh()
        return reads.result(self._ledger, self.run)

    def _take(self, messages: Messages, events: list[RunResponseEvent]) -> None:
        if self._refresh():
            self.final, self.done = self.so_far(), True  # read here, so that an outage leads to a retry


class EventFollower(Follower):
    """Yields a run's events.

    Committed events come from the ledger alone, since Redis may still hold some that the ledger has lost.
    """

    def __init__(self, ledger: Ledger, run: Run, after: str | None, pool: RedisPool) -> None:
        super().__init__(ledger, run)
        self._cursor, self._journal = Cursor(after), Journal(ledger)
        self._run_ids = {run.run_id}
        self._first_events: list[RunResponseEvent] = []
        if after:
            self._check_start(pool)

    def _check_start(self, pool: RedisPool) -> None:
        """Rewinds if the caller's earlier events came from entries that the ledger has lost.

        Only the stream's copies of those entries can reveal such a loss.
        """
        streamed: list[Entry | wire.Live] = []
        with suppress(redis.RedisError):
            streamed = [wire.unpack(fields) for _, fields in pool.redis.xrange(wire.stream_key(self.root))]
        self._cursor.restore_draft([item for item in streamed if isinstance(item, wire.Live)])
        self._journal.update(self.root)
        entries = [item for item in streamed if isinstance(item, Entry)]
        if maybe_lost := self._journal.first_maybe_lost(entries, self._cursor.seen_until):
            self._rewind(self._first_events, maybe_lost - 1)

    def _is_behind(self, progress: Progress) -> bool:
        _, entries = progress.get(self.root.id, (None, None))
        has_passed_all_on = entries == len(self._journal) == self._cursor.entry and not self._first_events
        return super()._is_behind(progress) or not has_passed_all_on

    def _take(self, messages: Messages, events: list[RunResponseEvent]) -> None:
        events += self._first_events
        self._first_events, should_refresh = [], not messages
        items = [(message_id, wire.unpack(fields)) for message_id, fields in messages]
        if any(_entry_of(item) > len(self._journal) for _, item in items):
            self._read(events)
        for message_id, item in items:
            self._pass_on_entries(events, until=_entry_of(item))
            if isinstance(item, Entry):
                if item.closes and self._refresh():  # at once, since a paused run's children may add more entries
                    return self._finish(events)
                should_refresh |= self.run.root is not None
            elif not self._journal.is_stale(item):
                self._add(events, self._cursor.take_live(item, message_id))
        if should_refresh and self._refresh():
            self._finish(events)
        elif not messages:
            if self.run.root is not None or self.run.entries != len(self._journal):
                self._read(events)
            self._pass_on_entries(events)
        return None

    def _read(self, events: list[RunResponseEvent]) -> None:
        """Reads the journal's new entries, and rewinds if some that were passed on have been lost."""
        # A run that was lost entirely and submitted again has a new key, so the root is taken afresh.
        self.root = self.run if self.run.root is None else self.root
        if (survivors := self._journal.update(self.root)) is not None:
            self._rewind(events, min(survivors, max(self._cursor.entry, self._cursor.seen_until)))

    def _rewind(self, events: list[RunResponseEvent], entry: int) -> None:
        """Resets the caller's text and reasoning to where they stood after that entry.

        The entries that come after it in the surviving journal are passed on later.
        """
        self._cursor = Cursor.after_entry(entry)
        self._pass_on_entries(events, until=entry)
        self._add(events, self._cursor.resets(self._event_of_root(RunEvent.run_content_reset)))

    def _pass_on_entries(self, events: list[RunResponseEvent], until: int | None = None) -> None:
        while self._cursor.entry < (len(self._journal) if until is None else min(until, len(self._journal))):
            self._add(events, self._cursor.take_entry(self._journal.unread.pop(self._cursor.entry + 1)))

    def _finish(self, events: list[RunResponseEvent]) -> None:
        run = self.run
        self._read(events)
        self._pass_on_entries(events, until=run.closing_entry)
        if run.root is None and run.closing_entry is None and not (events and events[-1].is_closing):
            events += self._cursor.reconcile(
                self._event_of_root(RunEvent.run_cancelled, reason="The run was cancelled.")
            )
        self.done = self._cursor.entry >= (run.closing_entry or 0)  # False if a failover has just lost the ending

    def _event_of_root(self, kind: RunEvent, **fields: Any) -> RunResponseEvent:
        return RunResponseEvent(event=kind, **fields, **{name: getattr(self.root, name) for name in RUN_ID_FIELDS})

    def _add(self, events: list[RunResponseEvent], new: list[RunResponseEvent]) -> None:
        """Adds the new events to `events`. A follower of a member's run gets only that run's and its descendants'."""
        for event in new:
            if self.run.root is None or event.run_id in self._run_ids or event.parent_run_id in self._run_ids:
                self._run_ids.add(event.run_id or "")
                events.append(event)


def _entry_of(item: Entry | wire.Live) -> int:
    """The last entry that had been committed when the message was written."""
    return item.number if isinstance(item, Entry) else item.after
