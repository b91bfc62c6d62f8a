"""A run's request: its input, its options, and the changes to the session state that come with it."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, ValidationInfo, field_validator
from pydantic_core import to_json

from agent_core.values.exact import Exact, UserData
from agent_core.values.fork import Fork
from agent_core.values.limits import Limits, size_of
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.shape import Shape, as_json, clean

_SHORT_FIELD_BYTES = 16
"""Fields of up to this many bytes, such as roles and times, don't count towards the size limit.

The limit on the number of messages and media already bounds their total.
"""


class StateChanges(Exact):
    """Keys of the session state that were set or deleted.

    A run stores only these, so that it can't undo an overlapping run's changes to other keys.
    """

    values: UserData = {}
    deleted: list[str] = []

    @classmethod
    def between(cls, before: dict[str, Any], after: dict[str, Any]) -> Self:
        values = {key: value for key, value in after.items() if key not in before or not is_same(before[key], value)}
        return cls(values=values, deleted=sorted(before.keys() - after))

    def applied_to(self, state: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in state.items() if key not in self.deleted} | self.values

    @property
    def keys(self) -> list[str]:
        return [*self.values, *self.deleted]


def is_same(one: Any, other: Any) -> bool:
    """Deep equality. `==` takes 1 for True, ignores a dict's order, and on a NumPy array gives another array."""
    if one is other:
        return True
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return is_same(list(one), list(other)) and all(map(is_same, one.values(), other.values()))
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(is_same, one, other))
    try:
        return bool(one == other)
    except Exception:
        return False


class RunInput(Shape):
    """The caller's message and media. The run's state holds them only until Prepare has turned them into messages."""

    message: str | list[Any] | Message | dict[str, Any] | None = None
    messages: list[Message] | None = None
    images: list[Image] | None = None
    audio: list[Audio] | None = None
    videos: list[Video] | None = None
    files: list[File] | None = None
    state_changes: StateChanges | None = None
    """Applied over the stored session state."""
    data: str | None = None
    """A workflow's message as JSON text. It may be a number, or a dict with a `role`, which `message` can't hold."""
    fork: Fork | None = None
    """The conversation to go on from. `message` is then only the user's words, for memories and searches."""

    @field_validator("message", mode="plain")
    @classmethod
    def _read_message(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, dict) and "role" in value:
            return Message.model_validate(value, context=info.context)
        if isinstance(value, BaseModel) and not isinstance(value, Message):
            return value.model_dump(mode="json")
        if value is None or isinstance(value, str | list | dict | Message):
            return clean(value)
        raise ValueError(f"must be text, a list of parts, a dict or a Message, not {type(value).__name__}")

    @property
    def text(self) -> str:
        """What the user said, for searches and memories."""
        if isinstance(self.message, dict):
            return to_json(self.message).decode()
        if isinstance(self.message, Message):
            return self.message.text
        if self.message is not None:
            # With `created_at` given, no clock is read: the machine calls this.
            return Message(role="user", content=as_content(self.message), created_at=0).text
        return "\n".join(message.text for message in self.messages or () if message.role == "user")

    @property
    def media(self) -> dict[str, Any]:
        return {name: items for name in MEDIA_FIELDS if (items := getattr(self, name))}

    def check(self, limits: Limits) -> None:
        """Raises if the input is too large. Read its files first, so that their bytes are counted."""
        message, messages, media = self.message, self.messages, self.media
        limits.check("max_message_bytes", "The message's size in bytes", size_of(self.data or ""))
        whole = [each for each in (message, *(messages or ())) if isinstance(each, Message)]
        contents = [each.content for each in whole] + ([] if isinstance(message, Message) else [message])
        limits.check("max_message_bytes", "The message's size in bytes", sum(map(size_of, filter(None, contents))))
        items = [item for group in (*media.values(), *(each.media for each in whole)) for item in group]
        size = sum(len(item.content or b"") + len(item.url or "") for item in items)
        limits.check("max_media_bytes", "The media's size in bytes", size)
        limits.check_count("messages and media", len(whole) + len(items))
        size = sum(map(_size_of_other_fields, (*whole, *items)))
        limits.check("max_message_bytes", "The size in bytes of the other fields of the messages and media", size)


def _size_of_other_fields(item: Shape) -> int:
    counted_apart = ("content", "url", *MEDIA_FIELDS)
    sizes = (size_of(value) for name, value in vars(item).items() if value and name not in counted_apart)
    return sum(size for size in sizes if size > _SHORT_FIELD_BYTES)


def parse_input(limits: Limits, message: Any, options: Mapping[str, Any], *, for_workflow: bool = False) -> RunInput:
    """Validates the message, and the messages and media in `options`.

    Nesting is checked first, because the other checks recurse and could overflow the stack.
    """
    limits.check_depth("the message", message)
    others = {name: options.get(name) for name in ("messages", *MEDIA_FIELDS)}
    if for_workflow:
        if extra := next((name for name, items in others.items() if items), None):
            raise ValueError(f"A workflow takes only a message, and no {extra}.")
        return RunInput(data=json.dumps(as_json("A workflow's message", message), ensure_ascii=False))
    for name, items in others.items():
        if isinstance(items, Sequence) and not isinstance(items, str | bytes):
            limits.check_count(name, len(items))
            for item in items:
                limits.check_depth(f"the {name}", item)
    given = RunInput(message=message, **others)
    given.messages = given.messages or None
    return given


def as_content(message: str | list[Any] | dict[str, Any]) -> str | list[Any]:
    if isinstance(message, list):
        return [{"type": "text", "text": part} if isinstance(part, str) else part for part in message]
    return message if isinstance(message, str) else to_json(message).decode()


class Parent(Exact):
    """A child run's place in its tree."""

    run_id: str
    root_run_id: str
    root_session_id: str
    team_data: UserData | None = None
    is_reasoner: bool = False
    """A reasoner's own events are hidden from the caller. Its parent reports the reasoning steps instead."""
    from_tool: bool | None = None
    """True if a tool started the run, with `run` or `map`. Otherwise it is a team member or a reasoner."""
    depth: int | None = None
    """How many runs from the top down to this one a tool has started."""


class RunSpec(Exact):
    """Who a run is for, and the options that last as long as it does. None means the agent's setting."""

    run_id: str
    session_id: str
    user_id: str | None = None
    tenant: str = ""
    created_at: int = Field(default_factory=lambda: int(time.time()))
    new_session: bool = False
    """The session id was made for this run, so there is nothing to read."""
    borrows_session: bool = False
    """True for the built-in reasoner. It works on its parent's session state, and returns its changes unsaved."""
    tool_calls_before: int = 0
    """For a reasoner, how many tool calls its parent has made. The two share one `tool_call_limit`."""
    parent: Parent | None = None
    is_fork: bool | None = None
    owner: str | None = None
    """For a fork, the user of the original's session. The new session is theirs too, even if the run has no user."""

    stream: bool = False
    stream_intermediate_steps: bool | None = None
    parallel: bool = True
    """False: one tool call at a time."""
    retries: NonNegativeInt | None = None
    markdown: bool | None = None
    knowledge_filters: dict[str, Any] | None = None
    context: UserData | None = None
    timeout: PositiveFloat | None = None
    token_budget: NonNegativeInt | None = None
    cost_budget: NonNegativeFloat | None = None
    trace: dict[str, str] | None = None
    """The W3C trace context under which this run's span belongs."""

    @classmethod
    def of(cls, options: Mapping[str, Any], **decided: Any) -> Self:
        """Builds a spec from the caller's options that are fields of this class. Values in `decided` override them."""
        return cls(**{name: options[name] for name in options.keys() & cls.model_fields} | decided)

    @property
    def root_run_id(self) -> str:
        return self.parent.root_run_id if self.parent else self.run_id

    @property
    def is_member(self) -> bool:
        """Whether the run works for its parent's session, as a team member or a reasoner does."""
        return self.parent is not None and not self.parent.from_tool
