"""Keeps streamed text honest: tokens are shown before their reply is committed, and may be taken back."""

from __future__ import annotations

from agent_core.values.events import RunEvent, RunResponseEvent

_SIGNATURE = ("run_id", "session_id", "agent_id", "agent_name")


class Draft:
    def __init__(self) -> None:
        self.length = 0
        """Characters that the reader has seen of a reply that isn't committed yet."""
        self._pieces: list[tuple[int, str]] = []
        self._standing: list[str] = []

    def show(self, text: str) -> None:
        self.recall(self.length, text)
        self.length += len(text)

    def recall(self, offset: int, text: str) -> None:
        """Notes text that the reader may have seen at that place. If the reply has other text there, it is reset."""
        self._pieces.append((offset, text))

    def settle(self, event: RunResponseEvent, *, same_attempt: bool = True) -> list[RunResponseEvent]:
        """What the reader should get for a committed event: nothing that it has seen, and a reset if that was wrong."""
        if event.parent_run_id is not None:
            return [event]
        is_text = event.event is RunEvent.run_response_content and event.content_type == "str"
        if not self.length:
            events = [event]
        elif is_text and same_attempt and all(event.content.startswith(text, at) for at, text in self._pieces):
            rest = event.content[self.length :]
            events = [event.model_copy(update={"content": rest})] if rest else []
        else:
            events = [self.reset(event), event]
        self.length, self._pieces = 0, []
        self._standing += [event.content] if is_text else []
        return events

    def reset(self, like: RunResponseEvent) -> RunResponseEvent:
        self.length, self._pieces = 0, []
        signature = {name: getattr(like, name) for name in _SIGNATURE}
        return RunResponseEvent(event=RunEvent.run_content_reset, content="".join(self._standing), **signature)

    def stand_on(self, text: str) -> None:
        """For a reader that joins a run which has text already."""
        self._standing = [text]
