"""The files that tools return: their names and types, and how a model is told of them."""

from __future__ import annotations

import mimetypes
import re
import unicodedata
from collections.abc import Iterable
from itertools import count, takewhile
from typing import Any, Literal

from agent_core.values.media import Audio, File, Image, Media, Video, sniff
from agent_core.values.shape import Shape

Kind = Literal["images", "audio", "videos", "files"]

_CLASSES: dict[Kind, type[Image | Audio | Video | File]] = {
    "images": Image,
    "audio": Audio,
    "videos": Video,
    "files": File,
}
_USUAL_TYPES = {
    "images": "image/jpeg",
    "audio": "audio/wav",
    "videos": "video/mp4",
    "files": "application/octet-stream",
}
_FAMILIES = {"images": "image/", "audio": "audio/", "videos": "video/", "files": ""}
_MIME_TYPE = re.compile(r"[a-z0-9.+_-]{1,64}/[a-z0-9.+_-]{1,128}")
_TYPES_THAT_MODELS_SEE = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DEVICE_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_STEM_BYTES, _LONGEST_SUFFIX = 180, 12


class FileInfo(Shape):
    """A file that a tool returned, without its bytes."""

    filename: str
    mime_type: str
    size: int | None = None
    """In bytes. None for a file that has only a URL."""

    def __str__(self) -> str:
        return f"{self.filename}, {self.mime_type}" + ("" if self.size is None else f", {self.size:,} bytes")


class Attachment(Media):
    """An image, audio, video or other file that a tool returned, with a type and a name that is safe on any disk."""

    kind: Kind
    filename: str
    mime_type: str
    options: dict[str, Any] = {}
    """The other fields of the object that the tool returned, such as `format`."""

    @classmethod
    def of(cls, given: Image | Audio | Video | File) -> Attachment:
        """Reads the file, if `given` has a path."""
        kind = next(kind for kind, each in _CLASSES.items() if isinstance(given, each))
        name, item = given.filename or str(given.filepath or ""), given.loaded()
        url, content, stated = item.url, item.content, None
        if url and url.startswith("data:"):
            from urllib.request import urlopen  # imported late, since it takes 20 ms and few runs need it

            with urlopen(url) as decoded:
                url, content, stated = None, decoded.read(), decoded.headers.get_content_type()
        name = name or re.split("[?#]", url or "")[0]
        mime_type = _mime_type(kind, stated or _stated_type(kind, item), name, content)
        return cls(
            kind=kind,
            url=url,
            content=content,
            filename=safe_name(name) or _usual_name(kind, mime_type),
            mime_type=mime_type,
            options={key: value for key in ("format", "detail") if (value := getattr(item, key, None))},
        )

    @property
    def info(self) -> FileInfo:
        size = None if self.content is None else len(self.content)
        return FileInfo(filename=self.filename, mime_type=self.mime_type, size=size)

    @property
    def can_be_seen(self) -> bool:
        """Whether it is an image in a format that models take."""
        return self.kind == "images" and self.mime_type in _TYPES_THAT_MODELS_SEE

    def as_media(self) -> Any:
        """The `Image`, `Audio`, `Video` or `File` that a caller gets."""
        own = {"mime_type": self.mime_type} if self.kind == "files" else self.options
        return _CLASSES[self.kind](url=self.url, content=self.content, filename=self.filename, **own)


def by_kind(files: Iterable[Attachment]) -> dict[str, Any]:
    """The files as the fields of a response."""
    fields: dict[str, list[Media]] = {}
    for file in files:
        fields.setdefault(file.kind, []).append(file.as_media())
    return fields


def with_listing(text: str, files: Iterable[FileInfo]) -> str:
    """A tool's result as its model reads it: the text, and a line for each file."""
    lines = [f"[File: {file}]" for file in files]
    return "\n".join([text.rstrip("\n"), *lines] if text else lines) if lines else text


def without_files(text: str, cause: Exception) -> str:
    """The result of a tool whose files can't be kept."""
    return f"{text}\nThe tool ran, but its files were dropped. {cause}".lstrip()


def split_listing(result: str) -> tuple[str, str]:
    """The text and the lines that `with_listing` has added. Joined, they are the result again."""
    lines = takewhile(lambda line: line.startswith("[File: "), reversed(result.split("\n")))
    end = max(len(result) - sum(len(line) + 1 for line in lines), 0)
    return result[:end], result[end:]


def safe_name(given: str) -> str:
    """The last part of a path, changed so that it names a visible file in one folder. Empty if nothing is left."""
    last = unicodedata.normalize("NFC", re.split(r"[/\\]", given)[-1])
    name = "".join(each if each.isprintable() and each not in ':*?"<>|' else "_" for each in last).strip(". ")
    stem, suffix = _split(f"_{name}" if _DEVICE_ON_WINDOWS.match(name) else name)
    return stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore").rstrip(". ") + suffix


def numbered(name: str, start: int = 1) -> Iterable[tuple[int, str]]:
    """The names to try for a file, with their numbers: `a.txt`, `a-2.txt`, `a-3.txt` and so on."""
    stem, suffix = _split(name)
    return ((number, name if number == 1 else f"{stem}-{number}{suffix}") for number in count(start))


def _split(name: str) -> tuple[str, str]:
    stem, dot, ending = name.rpartition(".")
    return (stem, dot + ending) if stem and len(ending) <= _LONGEST_SUFFIX else (name, "")


def _stated_type(kind: Kind, item: Image | Audio | Video | File) -> str | None:
    if isinstance(item, File):
        return item.mime_type
    short = (item.format or "").lower().removeprefix(family := _FAMILIES[kind])
    listed = mimetypes.types_map.get(f".{short}", "")
    return short and (listed if listed.startswith(family) else family + short)


def _mime_type(kind: Kind, stated: str | None, name: str, content: bytes | None) -> str:
    found = stated or mimetypes.guess_type(safe_name(name))[0] or sniff(content or b"", _FAMILIES[kind])
    found = found or _USUAL_TYPES[kind]
    found = found.partition(";")[0].strip().lower().replace("audio/x-wav", "audio/wav")  # Python lists the old name
    return found if _MIME_TYPE.fullmatch(found) else _USUAL_TYPES["files"]


def _usual_name(kind: Kind, mime_type: str) -> str:
    subtype = mime_type.partition("/")[2]
    suffix = mimetypes.guess_extension(mime_type) or (f".{subtype}" if subtype.isalnum() else "")
    return safe_name(kind.removesuffix("s") + suffix)
