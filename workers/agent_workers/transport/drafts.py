"""What running steps have streamed so far. It isn't committed yet, so only Redis has it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

import redis

from agent_core.values.events import RESET_OF, RunEvent
from agent_workers.errors import Unavailable
from agent_workers.ledger import interruptions
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.interruptions import Interruption
from agent_workers.ledger.rows import Run, Step, StepStatus
from agent_workers.transport.broker import Broker
from agent_workers.transport.streams import wire

_RECENT_MESSAGES = 1000

_Attempt = tuple[str | None, int | None, int]
"""A run's id, an effect's id and an attempt's number."""


@dataclass
class Drafts:
    _texts: dict[_Attempt, str] = field(default_factory=dict)
    _reasonings: dict[_Attempt, str] = field(default_factory=dict)
    _claimed_at: dict[_Attempt, float] = field(default_factory=dict)

    @classmethod
    def read(cls, broker: Broker, root: Run) -> Drafts:
        """Reads the drafts from the latest messages of the run's stream. There are none if Redis can't be reached."""
        try:
            return cls._of_stream(broker, wire.stream_key(root))
        except redis.RedisError:
            return cls()

    @classmethod
    def keep(cls, ledger: Ledger, broker: Broker, cut_off: list[Step]) -> None:
        """Copies into the ledger what these steps had streamed. Their workers do so too, but only if they are alive."""
        with suppress(redis.RedisError, Unavailable):  # the first outage ends it, since each try may take a timeout
            for key, steps in groupby(cut_off, lambda step: wire.key_of(step.root, step.root_run_id)):
                drafts = cls._of_stream(broker, key)
                for step in steps:
                    text, reasoning = drafts._find(drafts._texts, step), drafts._find(drafts._reasonings, step)
                    if text or reasoning:
                        interruptions.note(ledger, step, Interruption(text, reasoning))

    @classmethod
    def _of_stream(cls, broker: Broker, key: str) -> Drafts:
        drafts = cls()
        for _, fields in reversed(broker.redis.xrevrange(key, count=_RECENT_MESSAGES)):
            if isinstance(live := wire.unpack(fields), wire.Live):
                drafts._add(live)
        return drafts

    def of(self, step: Step) -> str | None:
        """A running model call's text so far, or a running tool's latest progress."""
        return self._find(self._texts, step) if step.status == StepStatus.running else None

    def reasoning_of(self, step: Step) -> str | None:
        return self._find(self._reasonings, step) if step.status == StepStatus.running else None

    def _find(self, texts: dict[_Attempt, str], step: Step) -> str | None:
        attempt = step.run_id, step.effect, step.number
        from_an_earlier_claim = 0 < self._claimed_at.get(attempt, 0) < (step.started_at or 0)
        return None if from_an_earlier_claim else texts.get(attempt)

    def _add(self, live: wire.Live) -> None:
        attempt, before = (live.event.run_id, live.effect, live.attempt), ""
        if live.began < self._claimed_at.get(attempt, 0):
            return
        if live.began > self._claimed_at.get(attempt, 0):
            self._texts.pop(attempt, None)
            self._reasonings.pop(attempt, None)
        texts = self._reasonings if live.event.event is RunEvent.reasoning_content else self._texts
        if live.event.event in RESET_OF and live.offset:
            before = texts.get(attempt, "…")  # the start may lie before the messages that were read
        texts[attempt], self._claimed_at[attempt] = before + str(live.event.content or ""), live.began
