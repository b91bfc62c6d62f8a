"""Splits what a tool returns into text and files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from agent_core.errors import LimitExceeded
from agent_core.values.files import Attachment, without_files
from agent_core.values.limits import Limits
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.shape import Shape, as_json, clean

_MEDIA = (Image, Audio, Video, File)


class ToolResult(Shape):
    text: str
    files: list[Attachment] = []
    problem: str | None = None
    """If the tool's files were dropped: the result to give instead, which says why."""

    @classmethod
    def of(cls, value: object, limits: Limits) -> ToolResult:
        """Reads the files that are given by path, since they may not exist on the next step's machine."""
        items = value if isinstance(value, list | tuple) else [value]
        if not (media := [item for item in items if isinstance(item, _MEDIA)]):
            return cls(text=clean(str(value)))
        text = clean("\n".join(str(item) for item in items if not isinstance(item, _MEDIA)))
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


def joined(items: list[Any]) -> Any:
    """The result of a generator that yielded these items. Its pieces of text join with nothing between them."""
    text = "".join(str(item) for item in items if not isinstance(item, _MEDIA))
    media = [item for item in items if isinstance(item, _MEDIA)]
    return [text, *media] if media else text


def _size(item: Image | Audio | Video | File) -> int:
    """The size in bytes. A file on disk isn't read for this, so one that is far too large costs no memory."""
    if item.content is None and item.filepath is not None:
        if not (path := Path(item.filepath)).is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        return path.stat().st_size
    return len(item.content or b"") + len(item.url or "")
