"""Knowledge bases that keep a store in step with files on disk."""

from __future__ import annotations

import codecs
import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agent_core.errors import needs_extra
from agent_core.knowledge.base import AgentKnowledge
from agent_core.knowledge.document import Document
from agent_core.knowledge.readers import Unreadable, read_pdf, read_text
from agent_core.knowledge.vector_db import Sources
from agent_core.shape import clean

log = logging.getLogger(__name__)

HEADINGS = re.compile(r"#{1,6} .*(\n+#{1,6} .*)*")

Location = str | Path | dict[str, Any]
"""A file or folder, or `{"path": ..., "metadata": {...}}` to give its passages metadata."""


@dataclass
class LoadReport:
    loaded: list[Path] = field(default_factory=list)
    """Files that the store now matches, whether or not they had changed."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """What couldn't be read, and why."""
    removed: list[Path] = field(default_factory=list)
    """Files that have left their folder since the last load."""


class File(NamedTuple):
    path: Path
    name: str
    """What the model sees: the path within the given folder."""
    meta_data: dict[str, Any]


@dataclass(kw_only=True, eq=False)
class FileKnowledgeBase(AgentKnowledge, ABC):
    """Only `load` touches the files, so a worker that searches doesn't need them."""

    path: Location | Sequence[Location]
    formats: Sequence[str]
    """The suffixes to look for in folders, in any case. A file that `path` names is always read."""
    chunk_size: int = 1000
    """The most characters in a passage, besides a Markdown heading above it."""
    chunk_overlap: int = 100
    """The most characters that neighbouring passages share."""

    def __post_init__(self) -> None:
        if not 0 <= self.chunk_overlap < self.chunk_size:
            raise ValueError(f"chunk_overlap is {self.chunk_overlap}: it must be from 0 to below chunk_size.")
        given = [self.path] if isinstance(self.path, str | Path | dict) else self.path
        self._roots = dict(map(_root, given))
        self._loaded_keys = frozenset(key for meta_data in self._roots.values() for key in meta_data)

    def load(self, recreate: bool = False) -> LoadReport:
        """Embeds the passages that are new and drops those that are gone. `recreate` replaces the whole store."""
        report = LoadReport()
        files = {file.path: file for root in self._roots for file in self._find(root, report)}
        if not recreate:
            report.removed = self._removed(files, report)
        try:
            self.vector_db.sync(self._sources(list(files.values()), report), recreate)
        finally:
            for path, reason in report.skipped.items():
                log.warning("Skipped %s: %s", path, reason)
        return report

    @abstractmethod
    def _passages(self, path: Path) -> Iterable[tuple[str, dict[str, Any]]]:
        """Each passage of the file, with the metadata that is its alone."""

    def _split(self, text: str, markdown: bool = False) -> list[str]:
        with needs_extra("documents"):
            from semantic_text_splitter import MarkdownSplitter, TextSplitter

        splitter = MarkdownSplitter if markdown else TextSplitter
        return [chunk for chunk in splitter(self.chunk_size, self.chunk_overlap).chunks(clean(text)) if chunk.strip()]

    def _find(self, root: Path, report: LoadReport) -> list[File]:
        if root.is_file():
            return [File(root, root.name, self._roots[root])]
        if not root.exists():
            raise FileNotFoundError(f"There is no file or folder at {root}.")
        paths = sorted(filter(self._has_format, _walk(root, report)))
        if not paths:
            # Going on would empty the store over a mistyped path or an unmounted volume.
            raise FileNotFoundError(f"{root} holds no readable {', '.join(self.formats)} files.")
        return [File(path, path.relative_to(root).as_posix(), self._roots[root]) for path in paths]

    def _has_format(self, path: Path) -> bool:
        return path.name.lower().endswith(tuple(suffix.lower() for suffix in self.formats))

    def _removed(self, found: Iterable[Path], report: LoadReport) -> list[Path]:
        """Other knowledge bases may share the store, so only files that this one would have found count."""
        unseen = self.vector_db.sources() - {clean(str(path)) for path in found}
        return [
            path
            for path in sorted(map(Path, unseen))
            if self._has_format(path)
            and any(map(path.is_relative_to, self._roots))
            and not any(map(path.is_relative_to, report.skipped))
            and not os.path.lexists(path)
        ]

    def _sources(self, files: list[File], report: LoadReport) -> Sources:
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        for path, name, meta_data in track(files, "Loading", console=console, disable=not console.is_terminal):
            try:
                documents = [Document(text, name=name, meta_data=own | meta_data) for text, own in self._passages(path)]
            except Unreadable as error:
                report.skipped[path] = str(error)
            except OSError as error:
                report.skipped[path] = error.strerror or str(error)
            else:
                report.loaded.append(path)
                yield str(path), documents
        if report.skipped and not report.loaded:
            path, reason = next(iter(report.skipped.items()))
            raise ValueError(f"No file could be read, so the store was left as it was. {path}: {reason}")
        for path in report.removed:
            yield str(path), []


@dataclass(kw_only=True, eq=False)
class TextKnowledgeBase(FileKnowledgeBase):
    """Plain text and Markdown."""

    formats: Sequence[str] = (".txt", ".md", ".markdown", ".mdx", ".rst")
    encoding: str = "utf-8-sig"
    """The default reads UTF-8, with or without a byte order mark."""

    def __post_init__(self) -> None:
        super().__post_init__()
        codecs.lookup(self.encoding)

    def _passages(self, path: Path) -> Iterable[tuple[str, dict[str, Any]]]:
        markdown = path.suffix.lower() in (".md", ".markdown", ".mdx")
        chunks = self._split(read_text(path, self.encoding), markdown)
        return [(chunk, {}) for chunk in (_attach_headings(chunks) if markdown else chunks)]


@dataclass(kw_only=True, eq=False)
class PDFKnowledgeBase(FileKnowledgeBase):
    """PDFs that hold text. A passage's metadata has its `page`, counted from 1."""

    formats: Sequence[str] = (".pdf",)
    password: str | None = field(default=None, repr=False)
    """Tried on each encrypted file."""

    def _passages(self, path: Path) -> Iterable[tuple[str, dict[str, Any]]]:
        pages = enumerate(read_pdf(path, self.password), 1)
        return [(chunk, {"page": number}) for number, text in pages for chunk in self._split(text)]


def _attach_headings(chunks: list[str]) -> list[str]:
    """The splitter cuts a long section off its heading. Alone, that would outrank the passage with the answer."""
    passages: list[str] = []
    for chunk in chunks:
        if passages and HEADINGS.fullmatch(passages[-1]):
            passages[-1] += f"\n\n{chunk}"
        else:
            passages.append(chunk)
    return passages


def _root(location: Location) -> tuple[Path, dict[str, Any]]:
    if not isinstance(location, dict):
        location = {"path": location}
    if "path" not in location or location.keys() - {"path", "metadata"}:
        raise ValueError(f"An entry of path has the keys {list(location)}. It takes 'path' and 'metadata'.")
    # Links stay unresolved, so a `current` link that moves to each new release names the same files.
    return Path(os.path.normpath(Path(location["path"]).expanduser().absolute())), location.get("metadata") or {}


def _walk(root: Path, report: LoadReport) -> Iterator[Path]:
    """The files under `root`, except hidden ones."""

    def skip(error: OSError) -> None:
        report.skipped[Path(error.filename)] = error.strerror or str(error)

    for folder, subfolders, names in os.walk(root, onerror=skip):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names if not name.startswith("."))
