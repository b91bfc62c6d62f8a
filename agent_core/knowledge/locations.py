"""The files that a knowledge base's `path` stands for, and their names in the store."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from agent_core.knowledge.report import HIDDEN, LoadReport
from agent_core.values.shape import clean

Location = str | Path | dict[str, Any]
"""A file or folder. Or a dict with its `path`, `metadata` for its passages, and an `id` that survives a move."""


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
    root: Root


def root_of(location: Location) -> Root:
    if not isinstance(location, dict):
        location = {"path": location}
    if "path" not in location or location.keys() - {"path", "metadata", "id"}:
        raise ValueError(f"An entry of path has the keys {list(location)}. It takes 'path', 'metadata' and 'id'.")
    # Symlinks aren't resolved, so files keep their names when a `current` link moves to a new release.
    path = Path(os.path.normpath(Path(location["path"]).expanduser().absolute()))
    # Quoted, so that the id "a/b" doesn't look like a subfolder of the id "a".
    source = path.as_posix() if location.get("id") is None else f"id:{quote(str(location['id']), safe='')}"
    return Root(path, clean(source), location.get("metadata") or {})


def file_in(root: Root, path: Path) -> File:
    if path == root.path:
        return File(path, root.source, path.name, root)
    name = path.relative_to(root.path).as_posix()
    return File(path, clean(f"{root.source}/{name}"), name, root)


def walk(root: Path, report: LoadReport) -> Iterator[Path]:
    """The files under `root`. What it passes over goes into the report."""

    def skip(error: OSError) -> None:
        report.skipped[Path(error.filename)] = error.strerror or str(error)

    for folder, subfolders, names in os.walk(root, onerror=skip):
        for name in sorted([*subfolders, *names]):
            if reason := _why_ignored(Path(folder, name)):
                report.ignored[Path(folder, name)] = reason
        subfolders[:] = [name for name in sorted(subfolders) if not name.startswith(".")]
        yield from (path for name in names if not _why_ignored(path := Path(folder, name)))


def _why_ignored(path: Path) -> str | None:
    if path.name.startswith("."):
        return HIDDEN
    if path.name.startswith("~$") and not os.path.isdir(path):  # noqa: PTH112
        return "the lock file of an open Office document"
    with suppress(OSError):  # reading it will fail too, and name the cause
        if path.is_dir():
            return "a link to a folder, which is read only if path names it" if path.is_symlink() else None
        if path.exists() and not path.is_file():
            return "a pipe, socket or device"
    return None
