"""The knowledge bases that read files: text, PDFs, or a folder of every format."""

from __future__ import annotations

import codecs
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agent_core.knowledge.folders import FolderKnowledge
from agent_core.knowledge.locations import File, Location, Root
from agent_core.knowledge.parts import PLACE_KEYS, Passage
from agent_core.knowledge.passages import passages_of
from agent_core.knowledge.readers import READERS, advice_for, read
from agent_core.knowledge.readers.reading import Reading
from agent_core.knowledge.readers.text import read_text
from agent_core.knowledge.splitting import split_whole
from agent_core.knowledge.vector_db import VectorDb
from agent_core.support.extras import needs_extra
from agent_core.values.shape import clean


@dataclass(kw_only=True, eq=False)
class TextKnowledgeBase(FolderKnowledge):
    """Plain text and Markdown."""

    formats: Sequence[str] = (".txt", ".md", ".markdown", ".mdx", ".rst")
    encoding: str = "utf-8-sig"
    """The default reads UTF-8, with or without a byte order mark."""

    def __post_init__(self) -> None:
        super().__post_init__()
        codecs.lookup(self.encoding)

    def _passages(self, file: File, gaps: list[str]) -> list[Passage]:
        markdown = READERS.get(file.path.suffix.lower()) == "markdown"
        chunks = split_whole(read_text(file.path, self.encoding, gaps), self.chunk_size, self.chunk_overlap, markdown)
        if not chunks:
            gaps.append("it is empty")
        return [(chunk, {}) for chunk in chunks]


@dataclass(kw_only=True, eq=False)
class PDFKnowledgeBase(FolderKnowledge):
    """PDFs that hold text. A passage's metadata has its `page`, counted from 1."""

    formats: Sequence[str] = (".pdf",)
    password: str | None = field(default=None, repr=False)
    """Tried on each encrypted file."""

    _place_keys = frozenset({"page"})

    def _passages(self, file: File, gaps: list[str]) -> list[Passage]:
        with needs_extra("documents"):
            from agent_core.knowledge.readers.pdf import read_pdf

        pages = enumerate(read_pdf(file.path, self.password, gaps), 1)
        return [
            (chunk, {"page": number})
            for number, text in pages
            for chunk in split_whole(text, self.chunk_size, self.chunk_overlap)
        ]


@dataclass(eq=False)
class _PathFirst:
    """Puts `path` before `vector_db`. A dataclass takes the order of its fields from its last base."""

    path: Location | Sequence[Location]


@dataclass(kw_only=True, eq=False)
class FileKnowledgeBase(FolderKnowledge, _PathFirst):
    """Text, Markdown, HTML, PDF, Word, PowerPoint, Excel, CSV and JSON.

    A passage's metadata has its `file`, and its place there, such as the `page`, or the `sheet` and `rows`.
    """

    path: Location | Sequence[Location] = field(kw_only=False)
    vector_db: VectorDb = field(kw_only=False)
    formats: Sequence[str] = tuple(READERS)
    """The suffixes to look for in folders, in any case. One that has no reader of its own is read as text."""
    encoding: str = "utf-8"
    """For text that names no encoding itself, by a byte order mark or HTML's `<meta>`."""
    password: str | None = field(default=None, repr=False)
    """Tried on each encrypted PDF."""
    max_file_bytes: int = 50_000_000
    """A larger file is skipped."""
    max_expanded_bytes: int = 100_000_000
    """A file is skipped if it unzips to more, or gives more text."""

    _place_keys = PLACE_KEYS

    def __post_init__(self) -> None:
        super().__post_init__()
        codecs.lookup(self.encoding)
        for limit in ("max_file_bytes", "max_expanded_bytes"):
            if getattr(self, limit) < 1:
                raise ValueError(f"{limit} is {getattr(self, limit)}: it must be at least 1.")

    def _why_ignored(self, path: Path, root: Root) -> str | None:
        if reason := super()._why_ignored(path, root):
            return advice_for(path) or reason
        # Unlike Path.resolve, realpath doesn't raise on links that form a loop.
        if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(root.path.resolve()):  # noqa: PTH114
            return "a link that leads out of the folder, which is read only if path names it"
        return None

    def _passages(self, file: File, gaps: list[str]) -> list[Passage]:
        reading = Reading(file.path, self.encoding, self.password, self.max_file_bytes, self.max_expanded_bytes, gaps)
        passages: list[Passage] = []
        for part in read(reading):
            for text, place in passages_of(part, self.chunk_size, self.chunk_overlap):
                reading.passages.add(len(text))
                passages.append((clean(text), clean({"file": file.name} | place)))
        if not passages:
            gaps.append("it has no text")
        return passages
