"""Enforces gates (rate and concurrency limits) among the runs of one process."""

from __future__ import annotations

import threading
from collections import Counter
from functools import cache
from typing import TYPE_CHECKING

from agent_core.perform.admission import estimated_tokens, gate_of, used_tokens
from agent_core.perform.scope import Scope
from agent_core.values.effects import Effect
from agent_core.values.outcomes import Outcome

if TYPE_CHECKING:
    from agent_core.perform.meter import Meter

POLL_SECONDS = 0.05

_in_use: Counter[str] = Counter()
_lock = threading.Lock()


@cache
def _meter() -> Meter:
    from limits.storage import MemoryStorage

    from agent_core.perform.meter import Meter

    return Meter(MemoryStorage())


class Permit:
    """An effect's permission to pass its gate. For an effect with no gate, `take` always succeeds."""

    def __init__(self, effect: Effect, scope: Scope) -> None:
        self._gate = gate_of(scope.agent, scope.state, effect)
        self._estimate = estimated_tokens(self._gate, scope) if self._gate else 0

    def take(self) -> bool:
        if (gate := self._gate) is None:
            return True
        with _lock:
            if (gate.concurrency and _in_use[gate.key] >= gate.concurrency) or not _meter().take(gate, self._estimate):
                return False
            _in_use[gate.key] += 1
            return True

    def release(self, outcome: Outcome | None) -> None:
        if self._gate:
            with _lock:
                _in_use[self._gate.key] -= 1
                _meter().charge(self._gate, used_tokens(outcome) - self._estimate if outcome else 0)
