"""The text that describes a team to its leader, and a task to a member."""

from __future__ import annotations

from collections.abc import Iterable

from agent_core.definition.fields import Definition

LEADING = (
    "You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer "
    "tool. A member sees only your call and the user's attachments, so include all that it needs. Check each "
    "result before you rely on it, and hand the task back if it falls short."
)
CUT_OFF = "\n[The member reached its length limit here, so this answer is incomplete.]"
UNSEEN_ATTACHMENTS = "[The user attached files, which you can't be shown. Say so if the task needs them.]"


def task_message(task_description: str, expected_output: str, additional_information: str | None = None) -> str:
    parts = [task_description, f"Expected output: {expected_output}"]
    return "\n\n".join(
        [*parts, f"Additional information: {additional_information}"] if additional_information else parts
    )


def roster_line(member: Definition, transfer_tool: str, tool_names: Iterable[str]) -> str:
    facts = {"Role": member.role, "Tools": ", ".join(tool_names), "Reach it with": transfer_tool}
    return "\n".join(
        [f"- {member.name or 'Unnamed'}", *(f"  {label}: {text}" for label, text in facts.items() if text)]
    )
