"""Images, audio, video and files that go with a message."""

from __future__ import annotations

import base64
import hashlib
import mimetypes
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import (
    AliasChoices,
    Field,
    SerializationInfo,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from agent_core.values.shape import Shape

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
    "audio/mp3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "application/pdf": rb"%PDF",
}


@dataclass
class Blobs:
    """A Pydantic context under which media bytes are swapped for their digest, so that a store keeps them once."""

    load: Callable[[str], bytes] | None = None
    """Returns the bytes for a digest. Needed only for reading."""
    found: dict[str, bytes] = field(default_factory=dict)


class Media(Shape):
    url: str | None = None
    filepath: Path | str | None = None
    content: bytes | None = None
    """Raw bytes; base64 in JSON."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.url is None and self.filepath is None and self.content is None:
            raise ValueError(f"{type(self).__name__} needs a url, a filepath or content.")
        return self

    @field_validator("content", mode="before")
    @classmethod
    def _decode(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, dict) and isinstance(info.context, Blobs) and info.context.load:
            return info.context.load(value["sha256"])
        try:
            return base64.b64decode(value, validate=True) if isinstance(value, str) else value
        except ValueError:
            raise ValueError("It must be bytes, or a string in base64. For text, pass text.encode().") from None

    @field_serializer("content", when_used="json-unless-none")
    def _encode(self, content: bytes, info: SerializationInfo) -> str | dict[str, str]:
        if isinstance(info.context, Blobs):
            digest = hashlib.sha256(content).hexdigest()
            info.context.found[digest] = content
            return {"sha256": digest}
        return base64.b64encode(content).decode()

    def loaded(self) -> Self:
        """A copy that holds the file's bytes instead of its path, so that it means the same on any machine."""
        if self.filepath is None:
            return self
        path = Path(self.filepath)
        content = path.read_bytes() if self.content is None else self.content
        return self.model_copy(update={"filepath": None, "content": content, **self._fields_from_path(path)})

    def _fields_from_path(self, path: Path) -> dict[str, Any]:
        raise NotImplementedError


class _Formatted(Media):
    format: str | None = None
    """Such as "png" or "mp3". Unset: the file's suffix."""
    filename: str | None = None
    """The name under which the caller gets it, if a tool returns it."""

    def _fields_from_path(self, path: Path) -> dict[str, Any]:
        return {"format": self.format or path.suffix.removeprefix(".").lower() or None}


class Image(_Formatted):
    detail: str | None = None


class Audio(_Formatted):
    pass


class Video(_Formatted):
    pass


class File(Media):
    mime_type: str | None = None
    filename: str | None = Field(default=None, validation_alias=AliasChoices("filename", "name"))

    def _fields_from_path(self, path: Path) -> dict[str, Any]:
        return {"filename": self.filename or path.name, "mime_type": self.mime_type or mimetypes.guess_type(path)[0]}


def sniff(data: bytes, family: str) -> str | None:
    """The type that the first bytes show, if it starts with `family`, as in "image/"."""
    kinds = (kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return next((kind for kind in kinds if kind.startswith(family)), None)
