"""Reads the text of a file, or raises with the reason why it can't be read."""

from __future__ import annotations

import codecs
import io
from pathlib import Path
from typing import TYPE_CHECKING

from agent_core.support.extras import needs_extra

if TYPE_CHECKING:
    from pypdf import PdfReader

# The little-endian mark of UTF-32 begins with that of UTF-16, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class UnreadableFile(Exception):
    """The message completes "Skipped this file: ..."."""


def read_text(path: Path, encoding: str, gaps: list[str]) -> str:
    """The text in this encoding. Latin-1 and its like decode any bytes, so a file marked as another is refused."""
    data, asked = path.read_bytes(), encoding.removesuffix("-sig")
    shown = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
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


def read_pdf(path: Path, password: str | None, gaps: list[str]) -> list[str]:
    """The text of each page. What that text lacks is added to `gaps`."""
    with needs_extra("documents"):
        import pypdf

    with path.open("rb") as file:
        try:
            pdf = pypdf.PdfReader(file)
            if pdf.is_encrypted and password:
                pdf.decrypt(password)
            pages = [page.extract_text() for page in pdf.pages]
            unread = _unread_parts(pdf)
        except pypdf.errors.FileNotDecryptedError as error:
            raise UnreadableFile("it is encrypted. Pass its password as password=") from error
        except Exception as error:  # on a damaged file, pypdf raises errors of every kind
            raise UnreadableFile(f"it is damaged, or isn't a PDF ({error})") from error

    blank = [str(number) for number, text in enumerate(pages, 1) if not text.strip()]
    if len(blank) == len(pages):
        raise UnreadableFile("it has no text. If it was scanned, run OCR on it first")
    if blank:
        gaps.append(f"it has no text on these pages, which are blank or scanned: {', '.join(blank)}")
    if unread:
        gaps.append(f"these parts aren't read: {', '.join(unread)}")
    return pages


def _unread_parts(pdf: PdfReader) -> list[str]:
    """What a person sees in the file, but isn't the text of a page."""
    try:
        notes = [note.get_object() for page in pdf.pages for note in page.annotations or ()]
        found = {
            "form fields": any(field.get("/V") for field in (pdf.get_fields() or {}).values()),
            "comments": any(note.get("/Contents") and note.get("/Subtype") != "/Link" for note in notes),
            "attachments": bool(pdf.attachments),
        }
    except Exception:  # damage here mustn't cost the pages
        return ["damaged forms, comments or attachments"]
    return [part for part, is_there in found.items() if is_there]
