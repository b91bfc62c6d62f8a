"""Merges entries and live events, which may be late, repeated or missing, into one correct sequence. It does no I/O.

An event's id says where a reader stands once it has that event:

    12.0            the first event of journal entry 12
    12.t7.1.40      after entry 12, and 40 characters of attempt 1 of effect 7
    12.t0.0.0       after entry 12, with any draft reset
    12.p171...-0    after entry 12, and the progress with this id in the stream
"""

from __future__ import annotations

import re

from agent_core.run.draft import Draft
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_workers.ledger.codec import load_events
from agent_workers.ledger.rows import Entry
from agent_workers.transport.streams.hub import position
from agent_workers.transport.streams.wire import Live

_ID = re.compile(r"(\d{1,10})\.(?:(\d{1,10})|t(\d{1,10})\.(\d{1,10})\.(\d{1,10})|p(\d{1,20}-\d{1,20}))")
_WHOLE_ENTRY = 10**10
_NO_ATTEMPT = (0, 0)


class Cursor:
    """A reader's position in a run's events.

    It always reads from the start, since a reset needs all of the text, but returns only the events that follow
    `after`.
    """

    def __init__(self, after: str | None = None) -> None:
        self.entry = 0
        """The number of the last entry taken."""
        self.closing_entry: int | None = None
        """The last entry that ended or paused the run."""
        self._draft = Draft()
        self._attempt = _NO_ATTEMPT
        self._began = 0.0
        self._drafts_from = 0
        self._finished_calls: set[str] = set()
        self._given_progress: set[bytes] = set()

        found = _ID.fullmatch(after or "0.0")
        if found is None:
            raise ValueError(f"{after!r} is not the id of an event.")
        entry, index, effect, attempt, length, progress = found.groups()
        self._after = (int(entry), int(index) if index else _WHOLE_ENTRY)
        self._seen_draft = ((int(effect), int(attempt)), int(length)) if effect else None
        self._seen_tokens: list[Live] = []
        self._seen_progress = position(progress or "0-0")

    @classmethod
    def after_entry(cls, number: int) -> Cursor:
        """A cursor for a caller that has had all events of that entry."""
        return cls(f"{number}.{_WHOLE_ENTRY - 1}")

    @property
    def seen_until(self) -> int:
        """The last entry from which the caller had events before this cursor began."""
        return self._after[0]

    def restore_draft(self, streamed: list[Live]) -> None:
        """Takes the stream's live events so far, and keeps the tokens of the draft that the caller had been shown."""
        tokens = [live for live in streamed if live.event.event is RunEvent.run_response_content]
        if self._seen_draft:
            self._seen_tokens = [live for live in tokens if (live.effect, live.attempt) == self._seen_draft[0]]

    def take_entry(self, entry: Entry) -> list[RunResponseEvent]:
        """Returns the entry's events for the caller. Entries must come without gaps, and a repeated one is dropped."""
        if entry.number <= self.entry:
            return []
        given = []
        for index, event in load_events(entry.events, entry.run_ids).items():
            event.id = f"{entry.number}.{index}"
            settled = self.reconcile(event, same_attempt=self._attempt == (entry.effect, entry.attempt))
            given += settled if (entry.number, index) > self._after else []
            if event.parent_run_id is None:
                self._drafts_from = entry.number
            if event.is_closing:
                self.closing_entry = entry.number
            if event.event is RunEvent.tool_call_completed and event.tool:
                self._finished_calls.add(event.tool.tool_call_id)
        self.entry = entry.number
        if self._seen_draft and self.entry == self._after[0]:
            self._attempt, self._draft.length = self._seen_draft
            self._drafts_from += self._attempt == _NO_ATTEMPT  # a draft that was reset isn't shown again
            self._began = min((live.began for live in self._seen_tokens), default=0)
            for live in self._seen_tokens:
                self._draft.note_seen(live.offset, live.event.content)
        return given

    def reconcile(self, event: RunResponseEvent, *, same_attempt: bool = False) -> list[RunResponseEvent]:
        events = self._draft.reconcile(event, same_attempt=same_attempt)
        for each in events:
            each.id = each.id or f"{self.entry}.t0.0.0"
        return events

    def reset(self, like: RunResponseEvent) -> RunResponseEvent:
        """A reset event, for a caller that was shown text from later entries which the ledger has since lost."""
        return self._draft.reset(like).model_copy(update={"id": f"{self.entry}.t0.0.0"})

    def take_live(self, live: Live, message_id: bytes) -> list[RunResponseEvent]:
        """Returns the tokens or the progress for the caller, unless they are stale or repeated."""
        if self.entry < self._after[0]:
            return []
        if live.event.event is RunEvent.run_response_content:
            return self._take_tokens(live)
        stale = live.event.tool is None or live.event.tool.tool_call_id in self._finished_calls
        if stale or position(message_id) <= self._seen_progress or message_id in self._given_progress:
            return []
        self._given_progress.add(message_id)
        return [live.event.model_copy(update={"id": f"{self.entry}.p{message_id.decode()}"})]

    def _take_tokens(self, live: Live) -> list[RunResponseEvent]:
        attempt, given = (live.effect, live.attempt), []
        if live.after < self._drafts_from or (attempt, live.began) < (self._attempt, self._began):
            return []
        if (attempt, live.began) > (self._attempt, self._began):
            self._attempt, self._began = attempt, live.began
            if self._draft.length:
                given.append(self._with_id(self._draft.reset(live.event)))
        seen = self._draft.length - live.offset
        if seen >= 0 and (text := live.event.content[seen:]):  # after a gap, the rest comes with the commit
            self._draft.show(text)
            given.append(self._with_id(live.event.model_copy(update={"content": text})))
        return given

    def _with_id(self, event: RunResponseEvent) -> RunResponseEvent:
        event.id = f"{self.entry}.t{self._attempt[0]}.{self._attempt[1]}.{self._draft.length}"
        return event
