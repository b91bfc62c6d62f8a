"""Reads the text of a file, or raises with the reason why it isn't text."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

from agent_core.knowledge.parts import Part, Prose
from agent_core.knowledge.readers.reading import Reading, UnreadableFile

# The little-endian mark of UTF-32 begins with that of UTF-16, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read(file: Reading) -> Iterator[Part]:
    yield Prose(text_of(file))


def text_of(file: Reading, declared: str | None = None) -> str:
    """The text in the encoding that the file itself states, if it does. A mixed folder has no single encoding."""
    with file.path.open("rb") as start:
        marked = _marked_encoding(start.read(4))
    return read_text(file.path, marked or declared or file.encoding, file.gaps)


def read_text(path: Path, encoding: str, gaps: list[str]) -> str:
    """The text in this encoding. Latin-1 and its like decode any bytes, so a file marked as another is refused."""
    data, asked = path.read_bytes(), encoding.removesuffix("-sig")
    shown = _marked_encoding(data)
    if shown and not codecs.lookup(encoding).name.startswith(shown):
        raise UnreadableFile(f"it isn't {asked} text, but {shown}. Save it as {asked}, or pass encoding={shown!r}")
    advice = f"it isn't {asked} text. Save it as that, or pass its encoding as encoding="
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeError as error:
        raise UnreadableFile(advice) from error
    if "\x00" in text:
        raise UnreadableFile(f"it isn't {asked} text, since it has NUL characters. It may be binary, or utf-16")
    if text.startswith("\ufffe"):  # a mark that was read in the wrong byte order
        raise UnreadableFile(advice)
    if not shown and _could_be_utf8(data) and not codecs.lookup(encoding).name.startswith("utf-8"):
        gaps.append(f"it was read as {asked} and looks like utf-8, so its letters beyond ASCII may be garbled")
    return text.removeprefix("\ufeff")


def _could_be_utf8(data: bytes) -> bool:
    return not data.isascii() and data.decode(errors="ignore").encode() == data


def _marked_encoding(data: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
