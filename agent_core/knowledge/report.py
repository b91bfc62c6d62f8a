"""What a load of files stored, and what it left out."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

HIDDEN = "hidden"

_MOST_NAMED = 20
"""How many paths one line of the log names. The report has them all."""


@dataclass
class LoadReport:
    loaded: list[Path] = field(default_factory=list)
    """Files that the store now matches, whether or not they had changed."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """What couldn't be read, and why."""
    removed: list[Path] = field(default_factory=list)
    """Files that have left their folder since the last load."""
    ignored: dict[Path, str] = field(default_factory=dict)
    """What a folder holds that was never opened, and why."""
    incomplete: dict[Path, list[str]] = field(default_factory=dict)
    """Loaded files, each with what the store lacks of it."""
    stale: list[Path] = field(default_factory=list)
    """Files outside this load's folders that no longer exist, and whose passages the store still has."""


def log_omissions(report: LoadReport, log: logging.Logger) -> None:
    for path, reason in report.skipped.items():
        log.warning("Skipped %s: %s", path, reason)
    for path, gaps in report.incomplete.items():
        log.warning("Loaded %s, but %s.", path, ", and ".join(gaps))
    by_reason: defaultdict[str, list[Path]] = defaultdict(list)
    for path, reason in report.ignored.items():
        by_reason[reason].append(path)
    for reason, paths in by_reason.items():
        log.log(logging.INFO if reason == HIDDEN else logging.WARNING, "Ignored (%s): %s", reason, _named(paths))
    if report.stale:
        log.warning(
            "The store still has passages of files that don't exist here: %s. If they were moved or deleted, call "
            "load(recreate=True). A folder that moves needs an id: path={'path': ..., 'id': 'a name'}.",
            _named(report.stale),
        )


def _named(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(map(str, paths[:_MOST_NAMED])) + more
