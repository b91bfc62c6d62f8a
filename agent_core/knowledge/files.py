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
from urllib.parse import quote

from agent_core.knowledge.base import AgentKnowledge
from agent_core.knowledge.document import Document
from agent_core.knowledge.readers import UnreadableFile, read_pdf, read_text
from agent_core.knowledge.vector_db import Sources
from agent_core.support.extras import needs_extra
from agent_core.values.shape import clean

log = logging.getLogger(__name__)

HEADINGS = re.compile(r"#{1,6} .*(\n+#{1,6} .*)*")

Location = str | Path | dict[str, Any]
"""A file or folder. Or a dict with its `path`, `metadata` for its passages, and an `id` that survives a move."""


@dataclass
class LoadReport:
    loaded: list[Path] = field(default_factory=list)
    """Files that the store now matches, whether or not they had changed."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """What couldn't be read, and why."""
    removed: list[Path] = field(default_factory=list)
    """Files that have left their folder since the last load."""


class Root(NamedTuple):
    path: Path
    source: str
    """The location's name in the store: its id, or else its absolute path."""
    meta_data: dict[str, Any]


class File(NamedTuple):
    path: Path
    source: str
    name: str
    """What the model sees: the path within the given folder."""
    meta_data: dict[str, Any]


@dataclass(kw_only=True, eq=False)
class FileKnowledgeBase(AgentKnowledge, ABC):
    """Knowledge from files. Only `load` reads them, so a worker that only searches doesn't need them."""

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
        if isinstance(self.formats, str):
            self.formats = [self.formats]
        given = [self.path] if isinstance(self.path, str | Path | dict) else self.path
        self._roots = [_root(location) for location in given]
        if len({root.source for root in self._roots}) < len({(root.source, root.path) for root in self._roots}):
            raise ValueError("Two entries of path have the same id. Give each its own.")
        self._loaded_keys = frozenset(key for root in self._roots for key in root.meta_data)

    def load(self, recreate: bool = False) -> LoadReport:
        """Embeds the passages that are new and drops those that are gone. `recreate` replaces the whole store."""
        if not self._roots:
            raise ValueError("path is empty, so there is nothing to load.")
        report = LoadReport()
        files = {file.source: file for root in self._roots for file in self._find(root, report)}
        stored = set() if recreate else self.vector_db.sources()
        removed = self._removed(stored - files.keys(), report)
        report.removed = list(removed.values())
        self._warn_of_copies(
            stored - files.keys() - removed.keys(), (files[source] for source in sorted(files.keys() - stored))
        )
        try:
            self.vector_db.sync(self._sources(list(files.values()), removed, report), recreate)
        finally:
            for path, reason in report.skipped.items():
                log.warning("Skipped %s: %s", path, reason)
        return report

    @abstractmethod
    def _passages(self, path: Path) -> Iterable[tuple[str, dict[str, Any]]]:
        """Each passage of the file, with the metadata that applies only to that passage, such as its page."""

    def _split(self, text: str, markdown: bool = False) -> list[str]:
        with needs_extra("documents"):
            from semantic_text_splitter import MarkdownSplitter, TextSplitter

        splitter = MarkdownSplitter if markdown else TextSplitter
        return [chunk for chunk in splitter(self.chunk_size, self.chunk_overlap).chunks(clean(text)) if chunk.strip()]

    def _find(self, root: Root, report: LoadReport) -> list[File]:
        if root.path.is_file():
            return [File(root.path, root.source, root.path.name, root.meta_data)]
        if not root.path.exists():
            raise FileNotFoundError(f"There is no file or folder at {root.path}.")
        paths = sorted(filter(self._has_format, _walk(root.path, report)))
        if not paths:
            # Carrying on would empty the store just because of a mistyped path or an unmounted volume.
            raise FileNotFoundError(f"{root.path} holds no readable {', '.join(self.formats)} files.")
        names = {path: path.relative_to(root.path).as_posix() for path in paths}
        return [File(path, clean(f"{root.source}/{name}"), name, root.meta_data) for path, name in names.items()]

    def _has_format(self, path: Path) -> bool:
        return path.name.lower().endswith(tuple(suffix.lower() for suffix in self.formats))

    def _removed(self, unseen: set[str], report: LoadReport) -> dict[str, Path]:
        """The stored sources whose files have been deleted.

        Other knowledge bases may share the store, so this counts only files that this one would have loaded.
        """
        paths = {
            source: root.path / source.removeprefix(f"{root.source}/")
            for source in sorted(unseen)
            for root in self._roots
            if source.startswith(f"{root.source}/")
        }
        return {
            source: path
            for source, path in paths.items()
            if self._has_format(path)
            and not any(map(path.is_relative_to, report.skipped))
            and not os.path.lexists(path)
        }

    def _warn_of_copies(self, others: set[str], new: Iterable[File]) -> None:
        """Warns if a new file looks like a stored one whose folder has moved.

        Nothing is dropped, because only the user can tell a moved folder from another of the same name.
        """
        by_ending = {Path(source).parts[-2:]: source for source in sorted(others)}
        for file in new:
            if stored := by_ending.get(file.path.parts[-2:]):
                log.warning(
                    "The store has %s, and now gets %s too. If they are one file, use "
                    "path={'path': ..., 'id': 'a name'} and call load(recreate=True) once.",
                    stored,
                    file.path,
                )
                return

    def _sources(self, files: list[File], removed: Iterable[str], report: LoadReport) -> Sources:
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        for path, source, name, meta_data in track(files, "Loading", console=console, disable=not console.is_terminal):
            try:
                documents = [Document(text, name=name, meta_data=own | meta_data) for text, own in self._passages(path)]
            except UnreadableFile as error:
                report.skipped[path] = str(error)
            except OSError as error:
                report.skipped[path] = error.strerror or str(error)
            else:
                report.loaded.append(path)
                yield source, documents
        if report.skipped and not report.loaded:
            path, reason = next(iter(report.skipped.items()))
            raise ValueError(f"No file could be read, so the store was left as it was. {path}: {reason}")
        for source in removed:
            yield source, []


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
    """Joins each chunk that holds only headings to the next chunk.

    The splitter separates a long section from its heading, and in a search the bare heading would outrank the passage
    with the answer.
    """
    passages: list[str] = []
    for chunk in chunks:
        if passages and HEADINGS.fullmatch(passages[-1]):
            passages[-1] += f"\n\n{chunk}"
        else:
            passages.append(chunk)
    return passages


def _root(location: Location) -> Root:
    if not isinstance(location, dict):
        location = {"path": location}
    if "path" not in location or location.keys() - {"path", "metadata", "id"}:
        raise ValueError(f"An entry of path has the keys {list(location)}. It takes 'path', 'metadata' and 'id'.")
    # Symlinks aren't resolved, so files keep their names when a `current` link moves to a new release.
    path = Path(os.path.normpath(Path(location["path"]).expanduser().absolute()))
    # Quoted, so that the id "a/b" doesn't look like a subfolder of the id "a".
    source = path.as_posix() if location.get("id") is None else f"id:{quote(str(location['id']), safe='')}"
    return Root(path, clean(source), location.get("metadata") or {})


def _walk(root: Path, report: LoadReport) -> Iterator[Path]:
    """The files under `root`, except hidden ones."""

    def skip(error: OSError) -> None:
        report.skipped[Path(error.filename)] = error.strerror or str(error)

    for folder, subfolders, names in os.walk(root, onerror=skip):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names if not name.startswith("."))
