"""Waiting for the ledger while its database is unavailable."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from agent_workers.errors import Unavailable
from agent_workers.worker.drain import Drain
from agent_workers.worker.leases import Leases

P = ParamSpec("P")
T = TypeVar("T")


class RetryOnOutage:
    def __init__(self, leases: Leases, drain: Drain, stopped: threading.Event) -> None:
        self._leases, self._drain, self._stopped = leases, drain, stopped

    def __call__(self, action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls `action` until the database answers. Raises `Unavailable` if the process stops or its drain is over."""
        pause = 0.05
        while True:
            try:
                return action(*args, **kwargs)
            except Unavailable:
                self._leases.note_outage()
                if self._stopped.wait(pause) or self._drain.is_over:
                    raise
                pause = min(pause * 2, 1)
