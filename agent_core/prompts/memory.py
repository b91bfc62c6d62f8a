"""What the memory model is told."""

from __future__ import annotations

import json

from agent_core.values.memories import SessionSummary, UserMemory
from agent_core.values.messages import Message


def remember(memories: list[UserMemory], text: str) -> list[Message]:
    known = json.dumps([{"memory_id": each.memory_id, "memory": each.memory} for each in memories], ensure_ascii=False)
    system = (
        "You keep notes about one user, for later conversations. From their message, note what will stay true and be "
        "useful: who they are, what they prefer, what they plan. Write each memory as one short sentence in the third "
        "person. Update a memory rather than adding a second on the same point. Make all your tool calls in one "
        f"reply, and none if there is nothing to note.\n\nThe memories so far:\n{known}"
    )
    return [Message(role="system", content=system), Message(role="user", content=text)]


def summarise(earlier: SessionSummary | None, exchanges: list[dict[str, str]]) -> list[Message]:
    system = (
        "Summarise this conversation in a few sentences, keeping what a later turn would need, and list its topics. "
        "Answer in JSON, with the fields summary and topics."
    )
    before = f"The summary so far: {earlier.summary}\n\n" if earlier else ""
    said = "\n".join(f"{each['role']}: {each['content']}" for each in exchanges)
    return [Message(role="system", content=system), Message(role="user", content=before + said)]
