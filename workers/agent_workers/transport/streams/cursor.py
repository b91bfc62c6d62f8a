"""Merges entries and live events, which may be late, repeated or missing, into one correct sequence. It does no I/O.

An event's id says where a reader stands once it has that event:

    12.0            the first event of journal entry 12
    12.-1           the reasoning that comes before that event. Release 0.1.0 counts without it, so its ids still hold
    12.t7.1.40      after entry 12, and 40 characters of attempt 1 of effect 7
    12.t7.1.40.r90  the same, and 90 characters of that attempt's reasoning
    12.t0.0.0       after entry 12, with any draft reset
    12.p171...-0    after entry 12, and the progress with this id in the stream
"""

from __future__ import annotations

import re

from agent_core.run.draft import Draft
from agent_core.values.events import RESET_OF, RunEvent, RunResponseEvent
from agent_workers.ledger.codec import load_events
from agent_workers.ledger.rows import Entry
from agent_workers.transport.streams.hub import position
from agent_workers.transport.streams.wire import Live

_ID = re.compile(
    r"(\d{1,10})\.(?:(-1|\d{1,10})|t(\d{1,10})\.(\d{1,10})\.(\d{1,10})(?:\.r(\d{1,10}))?|p(\d{1,20}-\d{1,20}))"
)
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
        self._drafts = {kind: Draft(kind) for kind in RESET_OF}
        self._reasoning, self._text = self._drafts.values()
        self._attempt = _NO_ATTEMPT
        self._began = 0.0
        self._drafts_from = 0
        self._finished_calls: set[str] = set()
        self._given_progress: set[bytes] = set()

        found = _ID.fullmatch(after or "0.0")
        if found is None:
            raise ValueError(f"{after!r} is not the id of an event.")
        entry, index, effect, attempt, length, reasoned, progress = found.groups()
        self._after = (int(entry), int(index) if index else _WHOLE_ENTRY)
        self._seen_draft = ((int(effect), int(attempt)), int(length), int(reasoned or 0)) if effect else None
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
        tokens = [live for live in streamed if live.event.event in RESET_OF]
        if self._seen_draft:
            self._seen_tokens = [live for live in tokens if (live.effect, live.attempt) == self._seen_draft[0]]

    def take_entry(self, entry: Entry) -> list[RunResponseEvent]:
        """Returns the entry's events for the caller. Entries must come without gaps, and a repeated one is dropped."""
        if entry.number <= self.entry:
            return []
        given = []
        for index, event in _numbered_events(entry).items():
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
            self._attempt, self._text.length, self._reasoning.length = self._seen_draft
            self._drafts_from += self._attempt == _NO_ATTEMPT  # a draft that was reset isn't shown again
            self._began = min((live.began for live in self._seen_tokens), default=0)
            for live in self._seen_tokens:
                self._drafts[live.event.event].note_seen(live.offset, live.event.content)
        return given

    def reconcile(self, event: RunResponseEvent, *, same_attempt: bool = False) -> list[RunResponseEvent]:
        events = []
        for each in self._reasoning.reconcile(event, same_attempt=same_attempt):
            events += self._text.reconcile(each, same_attempt=same_attempt)
            if self._text.length and each.parent_run_id is None:
                # Reasoning has left the text a draft, so the id must say how much of that the caller has.
                each.id = f"{self._text_id}.r{len(event.content) if each.event is event.event else 0}"
        for each in events:
            each.id = each.id or f"{self.entry}.t0.0.0"
        return events

    def resets(self, like: RunResponseEvent) -> list[RunResponseEvent]:
        """The resets for a caller that was shown later entries which the ledger has since lost."""
        resets = (draft.reset(like) for draft in (self._text, self._reasoning))
        return [reset.model_copy(update={"id": f"{self.entry}.t0.0.0"}) for reset in resets]

    def take_live(self, live: Live, message_id: bytes) -> list[RunResponseEvent]:
        """Returns the tokens or the progress for the caller, unless they are stale or repeated."""
        if self.entry < self._after[0]:
            return []
        if live.event.event in RESET_OF:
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
            if self._reasoning.length:  # its id must name the old attempt, whose text the caller still has
                given.append(self._with_id(self._reasoning.reset(live.event)))
            self._attempt, self._began = attempt, live.began
            if self._text.length:
                given.append(self._with_id(self._text.reset(live.event)))
        draft = self._drafts[live.event.event]
        seen = draft.length - live.offset
        if seen >= 0 and (text := live.event.content[seen:]):  # after a gap, the rest comes with the commit
            draft.show(text)
            given.append(self._with_id(live.event.model_copy(update={"content": text})))
        return given

    def _with_id(self, event: RunResponseEvent) -> RunResponseEvent:
        has_reasoning = self._reasoning.length or event.event is RunEvent.reasoning_content_reset
        event.id = f"{self._text_id}.r{self._reasoning.length}" if has_reasoning else self._text_id
        return event

    @property
    def _text_id(self) -> str:
        return f"{self.entry}.t{self._attempt[0]}.{self._attempt[1]}.{self._text.length}"


def without_reasoning(event_id: str) -> str:
    """The id for a caller that gets no reasoning. It is then one that release 0.1.0 takes too."""
    return event_id.partition(".r")[0]


def _numbered_events(entry: Entry) -> dict[int, RunResponseEvent]:
    events = load_events(entry.events, entry.run_ids)
    has_reasoning = 0 in events and events[0].event is RunEvent.reasoning_content
    return {index - 1: event for index, event in events.items()} if has_reasoning else events
