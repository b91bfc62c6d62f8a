"""Plans a cut: which results to clear, which turns to summarise, and which results to show only in part.

A cut costs the provider's prompt cache, so it goes deep, and the next one is far off. Sizes are in bytes, as
`conversation.measure` counts them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import chain

from agent_core.prompts.compaction import cleared_note, part_of
from agent_core.run.conversation import MESSAGE_OVERHEAD, Conversation, measure
from agent_core.values.limits import size_of
from agent_core.values.messages import Message

_USUAL_TURNS_KEPT = 3
_SHORTEST_PART, _LONGEST_PART = 200, 50_000
_SHORTEST_SUMMARY, _LONGEST_SUMMARY = 300, 16_000
_NOTE_OVERHEAD = 200

Turn = list[int]
"""The positions of a reply and its results. In history, the user's message before the reply is part of it."""


@dataclass(frozen=True)
class Space:
    """The room for a request's messages, beyond those that always stay."""

    most: float
    """More than this doesn't fit."""
    wanted: float
    """More than this calls for a cut. It is less than `most` only under `at_tokens`."""

    @property
    def for_a_part(self) -> int:
        """The size of what `read_result` gives at a time."""
        return int(max(min(self.wanted / 4, _LONGEST_PART), _SHORTEST_PART))

    @property
    def for_a_summary(self) -> int:
        return int(max(min(self.wanted / 5, _LONGEST_SUMMARY), _SHORTEST_SUMMARY))


@dataclass
class Plan:
    replaced: dict[int, str] = field(default_factory=dict)
    """The text to show instead of a result, by position."""
    to_summarise: list[Turn] = field(default_factory=list)


def pinned(conversation: Conversation) -> list[Message]:
    """The messages that no cut touches: the system message, examples, reasoning and the user's request.

    If the caller gave a whole conversation as the input, the request is its first message and all after its last reply.
    """
    given = [each for each in conversation.opening if each.keep_in_history and each.role != "system"]
    last_reply = max((at for at, each in enumerate(given) if each.role in ("assistant", "tool")), default=-1)
    loose = set(map(id, given[1 if given and not given[0].tool_calls else 0 : last_reply + 1]))
    return [each for each in conversation.opening if id(each) not in loose]


def plan(conversation: Conversation, space: Space, keep_last: int | None, reader: str) -> Plan | None:
    """The cut to make, or None if nothing can be gained. `reader` names the tool that reads a result back."""
    messages = conversation.messages()
    sizes = [measure(message) for message in messages]
    turns = _turns(conversation, messages)

    def size(some: list[Turn]) -> int:
        return sum(map(sizes.__getitem__, chain.from_iterable(some)))

    allowed = 0.8 * space.most if keep_last else space.wanted / 2
    kept = [turns.pop()] if conversation.last_reply and turns else []
    while turns and len(kept) < (keep_last or _USUAL_TURNS_KEPT) and size([*kept, turns[-1]]) <= allowed:
        kept.append(turns.pop())

    cut = Plan()
    for at in (at for turn in turns for at in turn if messages[at].role == "tool"):
        note = cleared_note(reader, messages[at].tool_call_id)
        if sizes[at] > 2 * len(note) + MESSAGE_OVERHEAD:
            cut.replaced[at], sizes[at] = note, len(note) + MESSAGE_OVERHEAD

    older = size(turns) + (measure(conversation.summary) if conversation.summary else 0)
    if turns and _needs_summary(older, size(kept), space):
        cut.to_summarise, older = turns, space.for_a_summary + _NOTE_OVERHEAD
    if older + size(kept) > space.most:
        latest = list(chain.from_iterable(kept))
        cut.replaced |= _shortened(conversation, {at: messages[at] for at in latest}, space, space.most - older, reader)
    return cut if cut.replaced or cut.to_summarise else None


def _turns(conversation: Conversation, messages: list[Message]) -> list[Turn]:
    """The turns that a cut may touch, oldest first. A call and its result are always in the same one."""
    staying = {id(conversation.summary), *map(id, pinned(conversation))}
    turns: list[Turn] = []
    has_reply, in_last_turn = True, False
    for at, message in enumerate(messages):
        if id(message) in staying:
            has_reply = True
            continue
        opens = message.role == "assistant" or (message.role == "user" and message.from_history)
        if not turns or (opens and has_reply and not in_last_turn):
            turns.append([])
            has_reply = False
        turns[-1].append(at)
        has_reply |= message.role == "assistant"
        in_last_turn |= message is conversation.last_reply
    return turns


def _needs_summary(older: int, kept: int, space: Space) -> bool:
    """Whether clearing has left too much, and a summary would be clearly smaller than the `older` turns."""
    if older <= space.for_a_summary + 2 * _NOTE_OVERHEAD:
        return False
    nearly_full = older + kept > 0.8 * space.wanted and older > space.wanted / 3
    return older > space.wanted / 2 or nearly_full or older + kept > space.most


def _shortened(
    conversation: Conversation, latest: dict[int, Message], space: Space, left: float, reader: str
) -> dict[int, str]:
    """The first parts of the latest results. They share the room equally, and get what a short one leaves."""
    results = sorted((measure(message), at) for at, message in latest.items() if message.role == "tool")
    room = min(left, space.wanted / 2) - sum(measure(each) for each in latest.values() if each.role != "tool")
    parts = {}
    for done, (size, at) in enumerate(results):
        message, share = latest[at], room / (len(results) - done)
        if size > share:
            length = conversation.whole_lengths.get(message.tool_call_id, len(message.text))
            most = int(share) - _NOTE_OVERHEAD if len(results) > 1 else max(int(share) - _NOTE_OVERHEAD, _SHORTEST_PART)
            part = part_of(message.text, 0, max(most, 0), reader, message.tool_call_id, length)
            if (smaller := size_of(part) + MESSAGE_OVERHEAD) < size:
                parts[at], size = part, smaller
        room -= size
    return parts
