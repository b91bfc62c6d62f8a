"""Keeps a store in step with files on disk, whatever their format."""

from __future__ import annotations

import asyncio
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from agent_core.knowledge.base import AgentKnowledge
from agent_core.knowledge.document import Document
from agent_core.knowledge.locations import File, Location, Root, file_in, root_of, walk
from agent_core.knowledge.parts import Passage
from agent_core.knowledge.readers.reading import UnreadableFile
from agent_core.knowledge.report import LoadReport, log_omissions
from agent_core.knowledge.rows import storable
from agent_core.knowledge.vector_db import Filters, Sources
from agent_core.support.properties import assignable_property

log = logging.getLogger("agent_core.knowledge.files")  # the name that programs have configured since release 0.1.0


@dataclass(kw_only=True, eq=False)
class FolderKnowledge(AgentKnowledge, ABC):
    """Knowledge from files. Only `load` reads them, so a worker that only searches doesn't need them."""

    path: Location | Sequence[Location] = ()
    formats: Sequence[str]
    """The suffixes to look for in folders, in any case. A file that `path` names is always read."""
    exclude_files: Sequence[str] = ()
    """Names of files to leave out of folders."""
    chunk_size: int = 1000
    """The most characters in a passage, besides a Markdown heading above it."""
    chunk_overlap: int = 100
    """The most characters that neighbouring passages share."""

    _place_keys: ClassVar[frozenset[str]] = frozenset()
    """The keys of the metadata that `_passages` gives."""

    def __post_init__(self) -> None:
        if not 0 <= self.chunk_overlap < self.chunk_size:
            raise ValueError(f"chunk_overlap is {self.chunk_overlap}: it must be from 0 to below chunk_size.")
        if isinstance(self.formats, str):
            self.formats = [self.formats]
        if isinstance(self.exclude_files, str):
            self.exclude_files = [self.exclude_files]
        given = [self.path] if isinstance(self.path, str | Path | dict) else self.path
        self._roots = [root_of(location) for location in given]
        if len({root.source for root in self._roots}) < len({(root.source, root.path) for root in self._roots}):
            raise ValueError("Two entries of path have the same id. Give each its own.")
        self._loaded_keys = frozenset(key for root in self._roots for key in root.meta_data)

    @assignable_property
    def document_lists(self) -> Iterable[list[Document]]:
        """The passages of each file."""
        report = LoadReport()
        yield from (documents for _, documents in self._sources(self._files(self._roots, report), (), {}, report))
        log_omissions(report, log)

    def load(self, recreate: bool = False, upsert: bool = False, skip_existing: bool = True) -> LoadReport:
        """Embeds the passages that are new and drops those that are gone. `recreate` replaces the whole store.

        With `upsert`, or without `skip_existing`, it embeds the unchanged passages again too.
        """
        if self._overrides_document_lists():
            self._load_lists(self.document_lists, recreate, upsert, skip_existing)
            return LoadReport()
        if not self._roots:
            raise ValueError("path is empty, so there is nothing to load.")
        return self._load(self._roots, recreate, upsert, skip_existing)

    def load_document(
        self,
        path: str | Path,
        metadata: dict[str, Any] | None = None,
        recreate: bool = False,
        upsert: bool = False,
        skip_existing: bool = True,
    ) -> LoadReport:
        """Like `load`, for this path alone."""
        self._loaded_keys |= frozenset(metadata or ())
        return self._load([root_of({"path": path, "metadata": metadata})], recreate, upsert, skip_existing)

    async def aload_document(self, path: str | Path, *args: Any, **options: Any) -> LoadReport:
        """`load_document`, in a thread."""
        return await asyncio.to_thread(self.load_document, path, *args, **options)

    def _load(self, roots: list[Root], recreate: bool, upsert: bool, skip_existing: bool) -> LoadReport:
        report = LoadReport()
        try:
            files = self._files(roots, report)
            stored = set() if recreate else self.vector_db.sources()
            removed = self._removed(roots, stored - files.keys(), report)
            report.removed = list(removed.values())
            others = stored - files.keys() - removed.keys()
            report.stale = self._stale(others, report)
            self._warn_of_copies(others, (files[source][0] for source in sorted(files.keys() - stored)))
            before = self.vector_db._metadata_by_source(sorted(stored & files.keys()))
            sources = self._sources(files, removed, before, report)
            if recreate or (skip_existing and not upsert):
                self.vector_db.sync(sources, recreate)
            else:
                self.vector_db._sync_all(sources, upsert)
        finally:
            log_omissions(report, log)
        return report

    @abstractmethod
    def _passages(self, file: File, gaps: list[str]) -> list[Passage]:
        """Each passage of the file, with the metadata that applies only to that passage, such as its page.

        What the passages lack of the file is added to `gaps`.
        """

    def _why_ignored(self, path: Path, root: Root) -> str | None:
        """Why this file of a folder isn't opened."""
        if not self._has_format(path):
            return f"not among the formats {', '.join(self.formats)}"
        return "in exclude_files" if path.name in self.exclude_files else None

    def _files(self, roots: list[Root], report: LoadReport) -> dict[str, list[File]]:
        """The files by source. A location that is listed twice, as for two tenants, gives its files twice.

        Where different locations overlap, the later one has the file. Its metadata may be meant to restrict it.
        """
        files: dict[str, list[File]] = {}
        for file in (file_in(root, path) for root in roots for path in self._find(root, report)):
            earlier = files.get(file.source, [])
            files[file.source] = [*(each for each in earlier if each.root.path == file.root.path), file]
            for other in (each.root for each in earlier if each.root.path != file.root.path):
                if not all(pair in file.root.meta_data.items() for pair in other.meta_data.items()):
                    gap = f"it has the metadata of {file.root.path}, and not that of {other.path}"
                    report.incomplete.setdefault(file.path, []).append(gap)
        # What one location passes over, another may name.
        for path in [*(root.path for root in roots), *(file.path for file, *_ in files.values())]:
            report.ignored.pop(path, None)
        return files

    def _find(self, root: Root, report: LoadReport) -> list[Path]:
        if root.path.is_file():
            return [root.path]
        if not root.path.exists():
            raise FileNotFoundError(f"There is no file or folder at {root.path}.")
        paths = []
        for path in sorted(walk(root.path, report)):
            if reason := self._why_ignored(path, root):
                report.ignored[path] = reason
            else:
                paths.append(path)
        if not paths:
            # Carrying on would empty the store just because of a mistyped path or an unmounted volume.
            raise FileNotFoundError(f"{root.path} holds no readable {', '.join(self.formats)} files.")
        return paths

    def _has_format(self, path: Path) -> bool:
        return path.name.lower().endswith(tuple(suffix.lower() for suffix in self.formats))

    def _removed(self, roots: list[Root], unseen: set[str], report: LoadReport) -> dict[str, Path]:
        """The stored sources whose files have been deleted or excluded.

        Other knowledge bases may share the store, so this counts only files that this one would have loaded.
        """
        inside = (
            (source, root.path / source.removeprefix(f"{root.source}/"), root)
            for source in sorted(unseen)
            for root in roots
            if source.startswith(f"{root.source}/")
        )
        return {
            source: path
            for source, path, root in inside
            if self._is_gone(path, report) or (self._has_format(path) and self._why_ignored(path, root))
        }

    def _stale(self, others: set[str], report: LoadReport) -> list[Path]:
        """The missing files among other locations' sources. They stay, since another machine may have them."""
        return [path for path in map(Path, sorted(others)) if path.is_absolute() and self._is_gone(path, report)]

    def _is_gone(self, path: Path, report: LoadReport) -> bool:
        is_unknown = any(map(path.is_relative_to, report.skipped))
        return self._has_format(path) and not is_unknown and not os.path.isfile(path)  # noqa: PTH113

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

    def _sources(
        self, files: dict[str, list[File]], removed: Iterable[str], before: dict[str, list[Filters]], report: LoadReport
    ) -> Sources:
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        for source, copies in track(files.items(), "Loading", console=console, disable=not console.is_terminal):
            path = copies[0].path
            gaps: list[str] = []
            try:
                passages = self._passages(copies[0], gaps)
            except UnreadableFile as error:
                report.skipped[path] = str(error)
            except OSError as error:
                report.skipped[path] = error.strerror or str(error)
            else:
                report.loaded.append(path)
                if passages:
                    gaps += _replaced_metadata(before.get(source, []), copies, self._place_keys)
                if gaps:
                    report.incomplete.setdefault(path, []).extend(gaps)
                yield source, [document for file in copies for document in _documents(file, passages)]
        if report.skipped and not report.loaded:
            path, reason = next(iter(report.skipped.items()))
            raise ValueError(f"No file could be read, so the store was left as it was. {path}: {reason}")
        for source in removed:
            yield source, []


def _documents(file: File, passages: list[Passage]) -> list[Document]:
    return [Document(text, name=file.name, meta_data=own | file.root.meta_data) for text, own in passages]


def _replaced_metadata(stored: list[Filters], copies: list[File], place_keys: frozenset[str]) -> list[str]:
    """Names the metadata that a file was stored with and now loses, since filters on it will no longer find it."""
    if not stored:
        return []
    kept = [storable("meta_data", file.root.meta_data) for file in copies]
    earlier = ({key: value for key, value in each.items() if key not in place_keys} for each in stored)
    lost = {str(each) for each in earlier if not any(each.items() <= now.items() for now in kept)}
    return [f"this replaced its copy with the metadata {each}" for each in sorted(lost)]
