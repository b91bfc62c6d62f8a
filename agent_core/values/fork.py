"""What a fork takes over from the run that it was forked from."""

from __future__ import annotations

from agent_core.values.exact import Exact, UserData
from agent_core.values.messages import Message
from agent_core.values.records import Cut, Found, Produced, Said


class Fork(Exact):
    said: list[Said]
    """The original's messages, whole. The last may be the one that the caller has added."""
    others: list[Produced | Cut | Found] = []
    """These apply to `said`, in order."""
    changed: UserData = {}
    deleted: list[str] = []
    """With `changed`, what the original had done to the session state since its start."""
    context: UserData = {}
    """What the context's functions gave the original."""

    @property
    def prompt(self) -> Message | None:
        """The first message, if the original's agent built it."""
        first = self.said[0].message
        return None if first.keep_in_history or first.from_history else first
