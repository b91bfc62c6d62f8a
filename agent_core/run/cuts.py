"""Plans a cut: which results to clear, which turns to summarise, and which results to show only in part.

A cut costs the provider's prompt cache, so it goes deep, and the next one is far off. Sizes are in bytes, as
`conversation.measure` counts them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from agent_core.prompts.compaction import cleared_note, images_note, part_of
from agent_core.run.conversation import BYTES_FOR_AN_IMAGE, MESSAGE_OVERHEAD, Conversation, measure
from agent_core.values.files import split_listing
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
    shortened: dict[int, int] = field(default_factory=dict)
    """As in `Cut`."""
    to_summarise: list[Turn] = field(default_factory=list)


def pinned(conversation: Conversation) -> list[Message]:
    """The messages that no cut touches: the system message, examples, reasoning and the user's request.

    If the caller gave a whole conversation as the input, the request is its first message and all after its last reply.
    """
    given = [each for each in conversation.opening if each.keep_in_history and each.role != "system"]
    last_reply = max((at for at, each in enumerate(given) if each.role in ("assistant", "tool")), default=-1)
    loose = set(map(id, given[1 if given and not given[0].tool_calls else 0 : last_reply + 1]))
    return [each for each in conversation.opening if id(each) not in loose]


def plan(conversation: Conversation, space: Space, keep_last: int | None, reader: str, model_id: str) -> Plan | None:
    """The cut for this model, or None if nothing can be gained. `reader` names the tool that reads results back."""
    messages = conversation.messages()
    sizes = [measure(message, model_id) for message in messages]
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
        latest = {at: messages[at] for at in chain.from_iterable(kept)}
        replies = sum(sizes[at] for at, message in latest.items() if message.role != "tool")
        room = min(space.most - older, space.wanted / 2) - replies
        for at, text, images in _parts(conversation, latest, room, reader):
            cut.replaced[at], cut.shortened[at] = text, images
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


def _parts(
    conversation: Conversation, latest: dict[int, Message], room: float, reader: str
) -> Iterator[tuple[int, str, int]]:
    """Shortens the latest results, and yields each one's position, text and number of images.

    They share the room equally, and get what a short one leaves.
    """
    results = sorted((measure(message), at) for at, message in latest.items() if message.role == "tool")
    least = _SHORTEST_PART + _NOTE_OVERHEAD if len(results) == 1 else 0
    for done, (size, at) in enumerate(results):
        if size > (share := int(max(room / (len(results) - done), least))):
            text, images = _part(conversation.wholes.get(latest[at].tool_call_id, latest[at]), share, reader)
            if (smaller := size_of(text) + images * BYTES_FOR_AN_IMAGE + MESSAGE_OVERHEAD) < size:
                yield at, text, images
                size = smaller
        room -= size


def _part(result: Message, room: int, reader: str) -> tuple[str, int]:
    """The text that fits, and the number of images. A long text leaves half of the room to the files."""
    text, listing = split_listing(result.text)
    room -= _NOTE_OVERHEAD
    for_files = room - min(size_of(text), room // 2)
    if size_of(listing) > for_files:
        text, listing = result.text, ""
    given = len(result.images or ())
    images = max(min(given, (for_files - size_of(listing)) // BYTES_FOR_AN_IMAGE), 0)
    for_text = max(room - size_of(listing) - images * BYTES_FOR_AN_IMAGE, 0)
    start = part_of(text, 0, for_text, reader, result.tool_call_id)
    return start + listing + (images_note(images, given) if images < given else ""), images
