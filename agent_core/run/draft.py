"""Reconciles streamed text with committed text.

A reader sees tokens before their reply is committed. If the reply then fails or differs, the reader gets a reset.
"""

from __future__ import annotations

from agent_core.values.events import RESET_OF, RunEvent, RunResponseEvent

_ID_FIELDS = ("run_id", "session_id", "agent_id", "agent_name")


class Draft:
    """Follows one of a run's two texts: its content, or its model's reasoning."""

    def __init__(self, kind: RunEvent) -> None:
        self._kind = kind
        self.length = 0
        """Characters that the reader has seen of a reply that isn't committed yet."""
        self._pieces: list[tuple[int, str]] = []
        self._committed: list[str] = []

    def show(self, text: str) -> None:
        self.note_seen(self.length, text)
        self.length += len(text)

    def note_seen(self, offset: int, text: str) -> None:
        """Notes text that the reader may have seen at this offset. If the reply differs there, the reader is reset."""
        self._pieces.append((offset, text))

    def reconcile(self, event: RunResponseEvent, *, same_attempt: bool = True) -> list[RunResponseEvent]:
        """The events to give the reader for a committed event.

        Text that the reader has already seen is left out. If what it saw was wrong, a reset comes first.
        """
        if event.parent_run_id is not None or self._comes_earlier(event, same_attempt):
            return [event]
        is_text = event.event is self._kind and event.content_type == "str"
        if not self.length:
            events = [event]
        elif is_text and same_attempt and all(event.content.startswith(text, at) for at, text in self._pieces):
            rest = event.content[self.length :]
            events = [event.model_copy(update={"content": rest})] if rest else []
        else:
            events = [self.reset(event), event]
        self.length, self._pieces = 0, []
        self._committed += [event.content] if is_text else []
        return events

    def _comes_earlier(self, event: RunResponseEvent, same_attempt: bool) -> bool:
        """A reply's reasoning is settled just before its content, so it is no sign that the content was dropped."""
        is_reasoning = event.event is RunEvent.reasoning_content and same_attempt
        return self._kind is RunEvent.run_response_content and (
            is_reasoning or event.event is RunEvent.reasoning_content_reset
        )

    def reset(self, like: RunResponseEvent) -> RunResponseEvent:
        """Drops the draft, and returns an event with all the committed text. Its ids are copied from `like`."""
        self.length, self._pieces = 0, []
        ids = {name: getattr(like, name) for name in _ID_FIELDS}
        return RunResponseEvent(event=RESET_OF[self._kind], content="".join(self._committed), **ids)

    def set_committed(self, text: str) -> None:
        """Sets the text that was committed before the reader joined the run."""
        self._committed = [text]
