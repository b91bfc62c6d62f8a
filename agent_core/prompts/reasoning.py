"""What the built-in reasoner is told, and how its steps reach the model."""

from __future__ import annotations

from agent_core.values.messages import Message

REASON_ON = "Go on from these steps. Give only the new ones."
ANSWER_NOW = "Using your notes above, now answer my last request."


def reasoner_prompt(min_steps: int, max_steps: int) -> str:
    return (
        "Work out the user's request step by step, before another call answers it. Use your tools where they help. "
        f"Take at least {min_steps} and at most {max_steps} steps. For each, give a title, what you do, what it gave, "
        "why, and your confidence from 0 to 1. Set next_action to continue if more work remains, validate to check a "
        "result, reset after a mistake, and final_answer when you have it."
    )


def notes(text: str, request: str) -> list[Message]:
    """A user message follows the notes, since many servers would go on writing a last assistant message."""
    return [
        Message(role="assistant", content=f"My notes so far:\n\n{text}", keep_in_history=False),
        Message(role="user", content=request, keep_in_history=False),
    ]
