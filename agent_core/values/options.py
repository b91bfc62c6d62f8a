"""The options of a run, each declared once.

An option that is added here reaches `Agent`'s methods, both clients, the HTTP API, batch files and the Celery task. The
machine reads it from the field of the same name in `RunSpec`, which is a stored format and so is written by hand. The
constraints apply to runs on workers.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from pydantic import AfterValidator, Field, GetPydanticSchema, StringConstraints

from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.messages import Message
from agent_core.values.shape import clean, is_plain_json

NAME_PATTERN = r"^[^\x00-\x1f\x7f]+$"
LONGEST_NAME = 255
Name = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_NAME, pattern=NAME_PATTERN)]
"""An id, key or tag."""

Json = dict[str, Any]


def check_name(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{what} must be text, not {type(name).__name__}.")
    if len(name) > LONGEST_NAME or not is_name(name):
        raise ValueError(f"{what} must be 1 to {LONGEST_NAME} characters, with no control character among them.")


def is_name(text: str) -> bool:
    """False for text that can't be an id, so a lookup can answer 'not found' without a query."""
    return bool(re.fullmatch(NAME_PATTERN, text)) and text == clean(text)


def validated_as(narrower: Any) -> GetPydanticSchema:
    """Makes Pydantic validate an option as `narrower`, while type checkers let callers pass a wider type."""
    return GetPydanticSchema(lambda _, handler: handler(narrower))


def _travels_unchanged(state: Json) -> Json:
    for key, value in state.items():
        if not is_plain_json([key, value]):
            raise ValueError(f"the key {key!r} must hold plain JSON, with no NUL, to reach a worker unchanged")
    return state


class ContinueOptions(TypedDict, total=False):
    """The options for both starting and continuing a run. None means the agent's setting."""

    user_id: Name | None
    session_id: Name | None
    stream_intermediate_steps: bool | None
    retries: Annotated[int, Field(ge=0, le=1_000_000)] | None
    knowledge_filters: Json | None


class RunOptions(ContinueOptions, total=False):
    """The options for starting a run. The methods declare `stream` themselves, since it decides their return type."""

    messages: Annotated[Sequence[Message | Json], validated_as(list[Message])] | None
    images: Annotated[Sequence[Image], validated_as(list[Image])] | None
    audio: Annotated[Sequence[Audio], validated_as(list[Audio])] | None
    videos: Annotated[Sequence[Video], validated_as(list[Video])] | None
    files: Annotated[Sequence[File], validated_as(list[File])] | None
    context: Json | None
    """Added to the agent's context for this run. It is stored, so it is no place for secrets."""
    session_state: Annotated[Json, AfterValidator(_travels_unchanged)] | None
    """Keys to set in the session's state before the run starts. They replace the stored values."""
    markdown: bool | None
