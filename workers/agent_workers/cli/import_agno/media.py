"""Reads the images, audio and videos of Agno's messages and runs."""

from __future__ import annotations

import base64
import zlib
from contextlib import suppress
from typing import Any

from agent_core.storage.imports import Left
from agent_core.values.media import Audio, Image, Video
from agent_core.values.shape import Shape
from agent_workers.cli.import_agno.reading import Report

LARGEST_MEDIUM = 20_000_000
"""In bytes, once unpacked."""


class _Medium(Shape):
    url: str | None = None
    content: str | None = None
    format: str | None = None
    mime_type: str = ""
    detail: str | None = None

    def fields(self) -> dict[str, Any]:
        if not (self.url or self.content):
            raise Left("Agno stored only its path, and files are never read.")
        return {
            "url": self.url,
            "content": _unpacked(self.content) if self.content else None,
            "format": self.format or self.mime_type.partition("/")[2] or None,
            "detail": self.detail,
        }


class WithMedia(Shape):
    images: list[_Medium] = []
    audio: list[_Medium] = []
    videos: list[_Medium] = []

    def media(self, leave: Report) -> dict[str, Any]:
        """The media that can be copied, by the name of their field."""
        found: dict[str, Any] = {}
        for name, kind, noun in (
            ("images", Image, "an image"),
            ("audio", Audio, "audio"),
            ("videos", Video, "a video"),
        ):
            for medium in getattr(self, name):
                try:
                    fields = medium.fields()
                except Left as left:
                    leave(noun, str(left))
                else:
                    found.setdefault(name, []).append(kind(**fields))
        return found


def _unpacked(content: str) -> bytes:
    """Agno compresses the media of a message, and not those that a run made."""
    try:
        data = base64.b64decode(content, validate=True)
    except ValueError:
        raise Left("Its content isn't base64.") from None
    with suppress(zlib.error):
        data = (unpacker := zlib.decompressobj()).decompress(data, LARGEST_MEDIUM + 1)
        if len(data) <= LARGEST_MEDIUM and not unpacker.eof:
            raise Left("Its content is cut short.")
    if len(data) > LARGEST_MEDIUM:
        raise Left(f"It is larger than {LARGEST_MEDIUM:,} bytes.")
    return data
