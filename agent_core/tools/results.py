"""Splits what a tool returns into text and files."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent_core.errors import LimitExceeded
from agent_core.tools.readable import Reading
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.files import Attachment, without_files
from agent_core.values.limits import Limits, size_of
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.response import as_text
from agent_core.values.shape import Shape, as_json, clean


class ToolResult(Shape):
    text: str
    files: list[Attachment] = []
    problem: str | None = None
    """If the tool's files were dropped, or its data has no text: the result to give instead, which says why."""

    @classmethod
    def of(cls, value: object, limits: Limits) -> ToolResult:
        """Reads the files that are given by path, since they may not exist on the next step's machine."""
        reading = Reading(limits.max_tool_result_bytes)
        text, media = clean(reading.text(value)), reading.media
        if reading.opaque:
            problem = f"The tool ran, but an object of type {reading.opaque[0]} in its result can't be shown as text."
            return cls(text=text, problem=f"{problem} The result: {text}")
        try:
            limits.check_count("files", len(media))
            limits.check("max_media_bytes", "Their size in bytes", sum(map(_size, media)))
            return cls(text=text, files=[Attachment.of(item) for item in media])
        except (LimitExceeded, OSError, ValueError) as error:
            return cls(text=text, problem=clean(without_files(text, error)))

    @classmethod
    def as_json(cls, value: object, limits: Limits) -> ToolResult:
        """A workflow's result, as JSON text."""
        limits.check_depth("a workflow's result", value)
        return cls(text=json.dumps(as_json("A workflow's result", value), ensure_ascii=False))

    @property
    def value(self) -> Any:
        """The result in the form in which a tool returns it."""
        items = [*filter(None, [self.text]), *(file.as_media() for file in self.files)] or [self.text]
        return items if len(items) > 1 else items[0]


class Pieces:
    """Collects what a generator yields. Its pieces of text join with nothing between them."""

    def __init__(self, limits: Limits, on_text: Callable[[str], None] | None) -> None:
        self._room, self._on_text = limits.max_tool_result_bytes, on_text
        self._texts: list[str] = []
        self._others: list[Any] = []
        self._bytes: list[bytes] = []

    def add(self, item: Any) -> None:
        if isinstance(item, bytes):  # a character or a file may be split between two of these
            self._bytes.append(item)
            return
        if isinstance(item, RunResponseEvent):  # the tool passes on the stream of an agent that it runs
            item = as_text(item.content) if item.event is RunEvent.run_response_content else ""
        reading = Reading(self._room)
        self._texts.append(text := reading.text(item))
        self._others += [*reading.media, *([item] if reading.opaque else [])]
        self._room -= size_of(text)
        if self._on_text and self._room >= 0:
            self._on_text(text)

    @property
    def joined(self) -> Any:
        text = "".join(self._texts)
        items = [*filter(None, [text, b"".join(self._bytes)]), *self._others]
        return items if len(items) > 1 else next(iter(items), "")


def _size(item: Image | Audio | Video | File) -> int:
    """The size in bytes. A file on disk isn't read for this, so one that is far too large costs no memory."""
    if item.content is None and item.filepath is not None:
        if not (path := Path(item.filepath)).is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        return path.stat().st_size
    return len(item.content or b"") + len(item.url or "")
