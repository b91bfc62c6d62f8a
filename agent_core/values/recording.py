"""A run as `agent-workers runs export` writes it, and as `replay` reads it.

Users keep these files in their tests, so this is a stored format. It tells what happened in its own words, and holds
no record or state of the machine's. Any change to it needs a new `VERSION`, and every earlier one must still be read.
"""

from __future__ import annotations

import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, ValidationError

from agent_core.values.exact import Exact, UserData
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.messages import MEDIA_FIELDS, Message
from agent_core.values.request import StateChanges, is_same
from agent_core.values.response import RunStatus
from agent_core.values.shape import Shape, explain
from agent_core.values.usage import Usage

VERSION = 1


class _Part(Shape):
    model_config = ConfigDict(extra="forbid")  # people edit these files, and a misspelt key must not go unnoticed


class RecordedMedia(_Part):
    images: list[Image] | None = None
    audio: list[Audio] | None = None
    videos: list[Video] | None = None
    files: list[File] | None = None


class RecordedMessage(_Part):
    role: str
    content: str | list[Any] | None = None
    name: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    media: RecordedMedia = RecordedMedia()

    def as_message(self, *, from_history: bool = False) -> Message:
        media = {name: getattr(self.media, name) for name in MEDIA_FIELDS}
        return Message(**{name: value for name, value in self if name != "media"}, **media, from_history=from_history)


class RecordedAnswer(_Part):
    """How a call's pause was answered."""

    decision: Literal["approved", "rejected", "filled in", "unanswered", "awaited"] | None = None
    """Unanswered: the pause expired, or a new message came instead. Awaited: it was still open."""
    by: str | None = None
    note: str | None = None
    arguments: dict[str, Any] | None = None
    """What the tool got, if that isn't what the model wrote."""


class RecordedWait(_Part):
    """A sleep, signal or question of a tool's that is over."""

    name: str
    about: str = ""
    """The signal's key, or the question."""
    value: Any = None
    timed_out: bool = False


class StateEdit(_Part, Exact):
    """What a call did to the session state."""

    set: UserData = {}
    appended: UserData = {}
    """The new items of each list that has only grown. Writing such a list whole for each call would be quadratic."""
    deleted: list[str] = []

    @classmethod
    def between(cls, before: dict[str, Any], after: dict[str, Any]) -> Self:
        changes = StateChanges.between(before, after)
        appended = {
            key: new[len(old) :]
            for key, new in changes.values.items()
            if type(old := before.get(key)) is type(new) is list and is_same(old, new[: len(old)])
        }
        others = {key: value for key, value in changes.values.items() if key not in appended}
        return cls(set=others, appended=appended, deleted=changes.deleted)

    def changes_to(self, state: dict[str, Any]) -> StateChanges:
        grown = {key: [*(state.get(key) or ()), *items] for key, items in self.appended.items()}
        return StateChanges(values=self.set | grown, deleted=self.deleted)


class RecordedCall(_Part):
    id: str
    name: str
    arguments: dict[str, Any] = {}
    """As the model wrote them."""
    answer: RecordedAnswer | None = None
    steps: list[str] = []
    waits: list[RecordedWait] = []
    runs: list[RecordedRun] = []
    """The member that got the task, or the tool's children."""
    result: str | None = None
    """None if the call never ended."""
    fate: str | None = None
    """What became of a call that a stopped run didn't wait for."""
    failed: bool = False
    refused: Literal["by the tool", "before the tool"] | None = None
    """By the tool: it was unknown, or didn't take the arguments. Before it: the call was garbled, or over a limit."""
    stopped_the_run: bool = False
    media: RecordedMedia = RecordedMedia()
    messages: list[RecordedMessage] = []
    """What the tool added to the conversation."""
    session_state: StateEdit | None = None
    seconds: float | None = None

    @property
    def lacks_consent(self) -> bool:
        return self.answer is not None and self.answer.decision in ("rejected", "unanswered", "awaited")


class RecordedReply(_Part):
    model: str
    reasoning: str = ""
    text: str = ""
    cut_off: bool = False
    calls: list[RecordedCall] = []
    usage: Usage = Usage()
    cost: float | None = None
    seconds: float = 0
    messages_after: list[RecordedMessage] = []
    """The messages that were sent into the run before its next request."""


class RecordedError(_Part):
    code: str
    message: str
    http_status: int | None = None


class FailedAttempt(_Part):
    kind: str
    name: str = ""
    error: str


class RecordedFork(_Part):
    of: str | None = None
    """The original's id, unless that run has been deleted."""
    at: int | None = None


class RecordedRun(_Part):
    agent: str
    run_id: str
    status: RunStatus
    created_at: datetime
    worker_version: str | None = None
    fork: RecordedFork | None = None
    started_by: str | None = None
    """For a tool's child: the name of the wait, and the child's index in it."""
    tenant: str = ""
    session_id: str
    user_id: str | None = None
    tags: list[str] = []
    metadata: dict[str, Any] = {}
    context_keys: list[str] = []
    """The names in the context that the caller gave. The values are left out."""
    knowledge_filters: dict[str, Any] | None = None
    markdown: bool | None = None
    retries: int | None = None

    session_state: StateEdit | None = None
    """Sets the state with which the run began. None if a worker of an earlier release left that unknown."""
    last_session_state: dict[str, Any] | None = None
    """Set only then, for people to read."""
    extra_data: dict[str, Any] | None = None
    memories: list[str] = []
    summary: str | None = None
    time: str | None = None
    """This, the memories and the summary are as the system message showed them."""
    prompt: list[RecordedMessage] = []
    """The system message and the examples."""
    history: list[RecordedMessage] = []
    message: Any = None
    message_as_sent: str | list[Any] | None = None
    """Set if the agent changed the message, as by adding references."""
    media: RecordedMedia = RecordedMedia()
    references: list[Any] | None = None
    messages: list[RecordedMessage] = []
    """The rest of the conversation with which the run began."""

    reasoning: list[RecordedRun] = []
    replies: list[RecordedReply] = []
    workflow: RecordedCall | None = None
    """The call of a workflow's function. A workflow has no replies."""
    cuts: list[str] = []
    failed_attempts: list[FailedAttempt] = []
    content: Any = ""
    error: RecordedError | None = None
    cancel_reason: str | None = None

    @property
    def calls(self) -> list[RecordedCall]:
        return [self.workflow] if self.workflow else [call for reply in self.replies for call in reply.calls]


class Recording(_Part):
    version: int
    run: RecordedRun

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file in UTF-8, or in the UTF-16 that PowerShell's `>` writes."""
        refusal = f"{os.fspath(path)} isn't a file from `agent-workers runs export`"
        try:
            document = json.loads(Path(path).read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{refusal}: it isn't JSON ({error}).") from None
        version = document.get("version") if isinstance(document, dict) else None
        if type(version) is not int or version < 1:
            raise ValueError(f"{refusal}: it has no whole number as its `version`.")
        if version > VERSION:
            raise ValueError(
                f"{os.fspath(path)} has version {version}, and this release reads exports up to version {VERSION}. "
                "Upgrade agent-workers."
            )
        try:
            return cls.from_dict(document)
        except ValidationError as error:
            raise ValueError(f"{refusal}, or it is damaged: {explain(error)[:500]}") from None

    def to_dict(self) -> dict[str, Any]:
        """Leaves out the fields that have their defaults, so that the file is short enough to read."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
