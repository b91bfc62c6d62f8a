"""The JSON of a long run's latest request, so that the next one encodes only the messages that it adds."""

from __future__ import annotations

from dataclasses import dataclass, field

from agent_core.values.messages import Message


@dataclass
class LastSent:
    source: str = ""
    """The model and API that it was encoded for."""
    messages: list[Message] = field(default_factory=list)
    json: bytes = b""
    """The items of a JSON array, without its brackets."""

    def unsent(self, source: str, messages: list[Message]) -> list[Message]:
        """The messages that are left to encode. If these don't begin with the last ones, it starts afresh."""
        if source != self.source or messages[: len(self.messages)] != self.messages:
            self.source, self.messages, self.json = source, [], b""
        return messages[len(self.messages) :]

    def add(self, messages: list[Message], array: bytes) -> None:
        self.messages += messages
        self.json = b",".join(filter(None, [self.json, array[1:-1]]))
