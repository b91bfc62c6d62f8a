"""Reads the pages of a PDF."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pypdf

from agent_core.knowledge.parts import Part, Prose
from agent_core.knowledge.readers.reading import Allowance, Reading, UnreadableFile


def read(file: Reading) -> Iterator[Part]:
    for number, text in enumerate(read_pdf(file.path, file.password, file.gaps, file.text), 1):
        yield Prose(text, place={"page": number})


def read_pdf(path: Path, password: str | None, gaps: list[str], allowance: Allowance | None = None) -> list[str]:
    """The text of each page. What that text lacks is added to `gaps`."""
    with path.open("rb") as file:
        try:
            pdf = pypdf.PdfReader(file)
            if pdf.is_encrypted and password:
                pdf.decrypt(password)
            pages = []
            for page in pdf.pages:
                pages.append(page.extract_text())
                if allowance:  # any number of pages may share one stream of text
                    allowance.add(len(pages[-1]))
            unread = _unread_parts(pdf)
        except UnreadableFile:
            raise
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


def _unread_parts(pdf: pypdf.PdfReader) -> list[str]:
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
