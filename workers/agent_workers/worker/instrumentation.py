"""The counters and traces that a worker process reports to its operators. A fault here never stops a run."""

from __future__ import annotations

import logging
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

import redis

from agent_workers.errors import SetupError
from agent_workers.ledger import directory, fleet, stats
from agent_workers.transport.counts import Counts, Key, report_abandoned
from agent_workers.worker import traces

if TYPE_CHECKING:
    from agent_workers.ledger.database import Ledger
    from agent_workers.ledger.rows import Step
    from agent_workers.transport.broker import Broker
    from agent_workers.worker.user_calls import UserCall

log = logging.getLogger(__name__)

FLUSH_SECONDS = 1


class Instrumentation:
    def __init__(self, ledger: Ledger, broker: Broker, worker: fleet.WorkerInfo) -> None:
        self._ledger, self._broker, self._worker, self._counts = ledger, broker, worker, Counts(broker)
        self._abandoned = self._reported = Counter[Key]()
        self.note_commit = self._counts.note_commit
        try:
            self._spans = traces.start(worker.name)
        except SetupError as error:
            self._spans = None
            log.warning("No traces are sent: %s", error)

    def note_lost(self, steps: list[Step]) -> None:
        """Counts expired leases.

        This process may not have the steps' agents, so it reads their `telemetry` flags from the ledger.
        """
        if steps:
            agents = stats.agents_of(self._ledger, [step.run for step in steps])
            counted = {name for name, profile in directory.profiles(self._ledger).items() if profile.telemetry}
            lost = [agents[step.run] for step in steps if agents.get(step.run) in counted]
            self._counts.add(Counter[Key](("lost_leases", agent) for agent in lost))

    def note_abandoned(self, running: set[UserCall], new: set[UserCall]) -> None:
        self._abandoned = _by_name(running)
        self._counts.add({("abandoned_calls", *key): count for key, count in _by_name(new).items()})

    def report(self) -> None:
        """Sends the counters and gauges to Redis. Call it every `FLUSH_SECONDS`."""
        self._counts.flush()
        self._report_abandoned()

    def flush(self) -> None:
        """Sends the remaining counts and spans. Call it before the process ends."""
        self._counts.flush()
        if self._spans:
            self._spans.force_flush()

    def _report_abandoned(self) -> None:
        threads = self._abandoned
        if threads or self._reported:
            with suppress(redis.RedisError):
                report_abandoned(self._broker, self._worker.id, threads)
                self._reported = threads


def _by_name(calls: set[UserCall]) -> Counter[Key]:
    counted = [call for call in calls if call.caller.agent.telemetry]
    return Counter((call.caller.claim.run.agent, call.step.name or call.step.kind) for call in counted)
