"""Reads the text of a file, or raises with the reason why it can't be read."""

from __future__ import annotations

import logging
from pathlib import Path

from agent_core.support.extras import needs_extra

log = logging.getLogger(__name__)


class UnreadableFile(Exception):
    """The message completes "Skipped this file: ..."."""


def read_text(path: Path, encoding: str) -> str:
    advice = f"it isn't {encoding.removesuffix('-sig')} text. Save it as that, or pass its encoding as encoding="
    try:
        text = path.read_text(encoding=encoding)
    except UnicodeError as error:
        raise UnreadableFile(advice) from error
    if "\x00" in text:
        raise UnreadableFile(advice)
    return text


def read_pdf(path: Path, password: str | None) -> list[str]:
    """The text of each page."""
    with needs_extra("documents"):
        import pypdf

    with path.open("rb") as file:
        try:
            pdf = pypdf.PdfReader(file)
            if pdf.is_encrypted and password:
                pdf.decrypt(password)
            pages = [page.extract_text() for page in pdf.pages]
        except pypdf.errors.FileNotDecryptedError as error:
            raise UnreadableFile("it is encrypted. Pass its password as password=") from error
        except Exception as error:  # on a damaged file, pypdf raises errors of every kind
            raise UnreadableFile(f"it is damaged, or isn't a PDF ({error})") from error

    blank = [str(number) for number, text in enumerate(pages, 1) if not text.strip()]
    if len(blank) == len(pages):
        raise UnreadableFile("it has no text. If it was scanned, run OCR on it first")
    if blank:
        log.warning("%s has no text on these pages, which are blank or scanned: %s.", path, ", ".join(blank))
    return pages
