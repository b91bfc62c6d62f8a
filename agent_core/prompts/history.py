"""Earlier runs, as a model or a tool is shown them."""

from __future__ import annotations

from collections.abc import Iterable

from agent_core.models.roles import NO_ANSWER, assistant_note
from agent_core.values.messages import Message
from agent_core.values.response import RunResponse

_AWAITS_A_PERSON = "This call has not run yet: it awaits a person's answer. Don't make it again."
STILL_WAITS = "This call is under way: it waits, and will go on by itself. Don't make it again."


def own_messages(run: RunResponse) -> list[Message]:
    """The messages that this run adds to its session's history."""
    return [each for each in run.messages if each.keep_in_history and not each.from_history and each.role != "system"]


def history(runs: Iterable[RunResponse]) -> list[Message]:
    messages = [
        message for run in runs for message in _answered(pair_tool_results(own_messages(run), _AWAITS_A_PERSON))
    ]
    return [message.model_copy(update={"from_history": True, "metrics": None}) for message in messages]


def _answered(messages: list[Message]) -> list[Message]:
    """A run may end on the user's words, as when it pauses while reasoning. Many templates demand a reply to those."""
    is_open = messages and messages[-1].role == "user"
    return [*messages, assistant_note(NO_ANSWER, messages[-1])] if is_open else messages


def pair_tool_results(messages: list[Message], missing: str = "This call has no result.") -> list[Message]:
    """Gives each tool call exactly one result, and drops results that have no call.

    Servers refuse either mismatch. A call without a result gets `missing` as its result.
    """
    paired: list[Message] = []
    for index, message in enumerate(messages):
        if message.role == "tool":
            continue
        end = index + 1
        while end < len(messages) and messages[end].role == "tool":
            end += 1
        results = {result.tool_call_id: result for result in messages[index + 1 : end]}
        paired.append(message)
        for call in message.tool_calls or ():
            made_up = Message(role="tool", tool_call_id=call["id"], content=missing, from_history=message.from_history)
            paired.append(results.get(call["id"]) or made_up)
    return paired


def exchanges(runs: Iterable[RunResponse]) -> list[dict[str, str]]:
    """What the user said and what the run answered, without the tool calls in between."""
    messages = []
    for run in runs:
        asked = next((each.text for each in own_messages(run) if each.role not in ("assistant", "tool")), "")
        messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": run.get_content_as_string()}]
    return [each for each in messages if each["content"]]
