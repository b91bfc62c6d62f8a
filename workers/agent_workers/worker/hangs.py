"""Counts the threads whose code runs on after its step has gone, and replaces a process that they have worn out."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING

from agent_workers import logs
from agent_workers.settings import PREFIX
from agent_workers.worker.jobs import Job

if TYPE_CHECKING:
    from agent_workers.worker.process import Process

log = logging.getLogger(__name__)

_GRACE_SECONDS = 1.0
"""Code that was told to stop has this long before it counts."""


class Hangs:
    def __init__(self, process: Process) -> None:
        self._process, self._settings, self._drain = process, process.settings, process.node.drain
        self._known: set[Job] = set()

    def check(self, jobs: list[Job]) -> None:
        abandoned = {job for job in jobs if job.abandoned_for > _GRACE_SECONDS}
        new, self._known = abandoned - self._known, abandoned
        self._process.instruments.note_abandoned(abandoned, new)
        for job in new:
            with logs.about(job.step):
                log.warning("A thread is still in %s, though its result is no longer wanted.", job.title)
        for job in abandoned:
            if job.in_main_thread and job.abandoned_for > self._settings.drain_seconds:
                log.error("This process exits, to be replaced: its only slot is stuck in %s.", job.title)
                self._drain.exit(self._process, failed=True)
        if len(abandoned) > self._settings.max_abandoned_threads and not self._drain.has_failed:
            self._give_up(abandoned)

    def _give_up(self, abandoned: set[Job]) -> None:
        counts = Counter(job.title for job in abandoned).most_common()
        log.error(
            "This worker drains and exits, for its supervisor to restart: %d threads are abandoned, and "
            "%sMAX_ABANDONED_THREADS is %d. They are stuck in %s. Give what that code waits for a timeout.",
            len(abandoned),
            PREFIX,
            self._settings.max_abandoned_threads,
            ", ".join(f"{title} ({count})" for title, count in counts),
        )
        self._drain.give_up()
