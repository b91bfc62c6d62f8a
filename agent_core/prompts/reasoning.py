"""How a reasoner's steps are shown to its next round, and to the model that answers."""

from __future__ import annotations

from agent_core.values.messages import Message

REASON_ON = "Go on from these steps. Give only the new ones."
ANSWER_NOW = "Using your notes above, now answer my last request."


def notes_as_messages(text: str, request: str, now: int) -> list[Message]:
    """The reasoner's notes as an assistant message, followed by `request` as a user message.

    If the assistant message came last, many servers would continue it instead of answering.
    """
    return [
        Message(role="assistant", content=f"My notes so far:\n\n{text}", keep_in_history=False, created_at=now),
        Message(role="user", content=request, keep_in_history=False, created_at=now),
    ]
