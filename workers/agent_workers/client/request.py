"""The arguments of `submit`."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator

from agent_core.values.limits import Limits, too_deep
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.request import RunInput, read_input
from agent_core.values.shape import Shape, clean, explain
from agent_workers.views import Asked

NAME_PATTERN = r"^[^\x00-\x1f\x7f]+$"
LONGEST_NAME = 255
Name = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_NAME, pattern=NAME_PATTERN)]
"""An id, key or tag."""
Retries = Annotated[int, Field(ge=0, le=1_000_000)]
JSON_OPTIONS = ("context", "metadata", "knowledge_filters")


def quoted(name: str) -> str:
    """For an error's message, which shouldn't repeat a megabyte that was given as a name."""
    return repr(name[:LONGEST_NAME]) + "..." * (len(name) > LONGEST_NAME)


def is_name(text: str) -> bool:
    """Whether the ledger could hold it as an id. What it couldn't, it doesn't."""
    return bool(re.fullmatch(NAME_PATTERN, text)) and text == clean(text)


class RunRequest(Shape):
    """One item of `submit_many`. What it leaves unset comes from the call."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    message: Any = None
    """Text, a list of content parts, a dict, a `Message` or a Pydantic object."""
    messages: list[Message] | None = None
    images: list[Image] | None = None
    audio: list[Audio] | None = None
    videos: list[Video] | None = None
    files: list[File] | None = None

    session_id: Name | None = None
    """Unset: a new session, never the agent's."""
    user_id: Name | None = None
    stream: bool | None = None
    """True: tokens as they come. Else one content event for each reply."""
    stream_intermediate_steps: bool | None = None
    """Decides what `store_events` keeps. A handle's `events` always has them all."""
    retries: Retries | None = None
    knowledge_filters: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    """Added to the agent's for this run. It is stored, so it is no place for secrets."""

    metadata: dict[str, Any] | None = None
    tags: list[Name] | None = Field(None, max_length=100)
    idempotency_key: Name | None = None
    run_id: Name | None = None
    on_busy: Literal["queue", "reject", "interrupt"] = "queue"
    priority: Literal["high", "normal", "low"] = "normal"
    timeout: float | None = Field(None, gt=0, le=1e9)
    token_budget: int | None = Field(None, gt=0, le=10**15)
    webhook: str | None = Field(None, max_length=2000)

    def __init__(self, /, message: Any = None, **options: Any) -> None:
        super().__init__(message=message, **options)

    @field_validator("message")
    @classmethod
    def _read_message(cls, value: Any) -> Any:
        """A `Message` that has travelled as JSON becomes one again."""
        if not isinstance(value, str | list | dict | BaseModel | None):
            raise ValueError(f"must be text, a list of parts, a dict or a Message, not {type(value).__name__}")
        return Asked(message=value).message if isinstance(value, dict) else value

    @classmethod
    def of(cls, message: Any, options: dict[str, Any]) -> Self:
        """With a one-line error that names the argument at fault."""
        if unknown := sorted(options.keys() - cls.model_fields.keys()):
            raise TypeError(f"submit() has no argument {unknown[0]!r}.")
        try:
            return cls(message, **{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        except RecursionError:
            raise too_deep("the request") from None

    def input(self, limits: Limits) -> RunInput:
        others = {name: getattr(self, name) for name in ("messages", *MEDIA_FIELDS)}
        return read_input(limits, self.message, **others)

    def with_files_read(self) -> Self:
        """Only the caller's own process opens its paths."""
        media = {name: [item.loaded() for item in items] for name in MEDIA_FIELDS if (items := getattr(self, name))}
        message = self.message.loaded() if isinstance(self.message, Message) else self.message
        messages = self.messages and [each.loaded() for each in self.messages]
        return self.model_copy(update={**media, "message": message, "messages": messages})

    def names_a_path(self) -> bool:
        own = [item for name in MEDIA_FIELDS for item in getattr(self, name) or ()]
        in_messages = [item for message in self._whole_messages() for item in message.media]
        return any(item.filepath is not None for item in (*own, *in_messages))

    def _whole_messages(self) -> list[Message]:
        try:
            message = RunInput(message=self.message).message
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        return [each for each in (message, *(self.messages or ())) if isinstance(each, Message)]
