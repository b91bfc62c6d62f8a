"""What one worker process tells its operators: counts and spans. A fault here never stops a run."""

from __future__ import annotations

import logging
import time
from collections import Counter
from typing import TYPE_CHECKING

from agent_workers.counts import Counts, Key
from agent_workers.errors import SetupError
from agent_workers.ledger import census, fleet
from agent_workers.worker import traces

if TYPE_CHECKING:
    from agent_workers.broker import Broker
    from agent_workers.ledger.database import Ledger
    from agent_workers.ledger.rows import Step

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 1


class Instruments:
    def __init__(self, ledger: Ledger, broker: Broker, worker: str) -> None:
        self._ledger, self._counts = ledger, Counts(broker)
        self.note_commit = self._counts.note_commit
        self._flushed_at = time.monotonic()
        try:
            self._spans = traces.start(worker)
        except SetupError as error:
            self._spans = None
            log.warning("No traces are sent: %s", error)

    def note_lost(self, steps: list[Step]) -> None:
        """This process may not have their agents, so the ledger says which are counted."""
        if steps:
            agents = census.agents_of(self._ledger, [step.run for step in steps])
            counted = {name for name, profile in fleet.profiles(self._ledger).items() if profile.telemetry}
            lost = [agents[step.run] for step in steps if agents.get(step.run) in counted]
            self._counts.add(Counter[Key](("lost_leases", agent) for agent in lost))

    def keep(self) -> None:
        """Call it several times a second."""
        if time.monotonic() - self._flushed_at >= _FLUSH_SECONDS:
            self._flushed_at = time.monotonic()
            self._counts.flush()

    def flush(self) -> None:
        """Before the process ends."""
        self._counts.flush()
        if self._spans:
            self._spans.force_flush()
