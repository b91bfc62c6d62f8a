"""The fleet's counters. Each process counts in memory and adds to one Redis hash, where any gateway reads them."""

from __future__ import annotations

import json
import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import redis

from agent_core.observability import telemetry
from agent_core.values.records import Spent
from agent_workers.ledger.rows import SIGNAL

if TYPE_CHECKING:
    from agent_workers.ledger.claims import Claim
    from agent_workers.ledger.commit import Committed
    from agent_workers.transport.pool import RedisPool

BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640, float("inf"))

Key = tuple[str, ...]
"""A counter's name, then the agent, then its other labels."""

_HASH = "aw:counts"
_ABANDONED = "aw:abandoned:{}"
_ABANDONED_TTL_SECONDS = 30
_TALLIED = {"input_tokens": ("tokens", "input"), "output_tokens": ("tokens", "output"), "retries": ("retries",)}
_BUCKET_NAMES = [str(bound) for bound in BUCKETS]


class Counts:
    def __init__(self, pool: RedisPool) -> None:
        self._pool = pool
        self._unsent: defaultdict[Key, float] = defaultdict(float)
        self._lock = threading.Lock()

    def note_commit(self, claim: Claim, committed: Committed, seconds: float) -> None:
        decision, agent = committed.decision, claim.run.agent
        if not decision.agent.telemetry:
            return
        # A signal's key is a user's text, and would make a time series of each key.
        step = agent, claim.step.kind, "" if claim.step.kind == SIGNAL else claim.step.name
        amounts: dict[Key, float] = {
            ("steps", *step, committed.status.value): 1,
            ("bucket", *step, _BUCKET_NAMES[bisect_left(BUCKETS, seconds)]): 1,
            ("seconds", *step): seconds,
        }
        for tallied, amount in telemetry.tally(decision).items():
            if tallied in _TALLIED:
                name, *labels = _TALLIED[tallied]
                amounts[name, agent, *labels] = amount
        for spent in (record for record in decision.records if isinstance(record, Spent)):
            name, more = ("unpriced_requests", 1) if spent.cost is None else ("cost_dollars", spent.cost)
            amounts[name, agent, spent.model] = amounts.get((name, agent, spent.model), 0) + more
        if decision.settled and claim.run.root is None:
            amounts["runs", agent, decision.state.status.name] = 1
        self.add(amounts)

    def add(self, amounts: Mapping[Key, float]) -> None:
        with self._lock:
            for key, amount in amounts.items():
                self._unsent[key] += amount

    def flush(self) -> None:
        """Adds the unsent counts to Redis. If that fails, they are kept for the next flush."""
        with self._lock:
            amounts, self._unsent = self._unsent, defaultdict(float)
        pipe = self._pool.redis.pipeline()  # a transaction, so that no scrape sees half a histogram
        for key, amount in amounts.items():
            pipe.hincrbyfloat(_HASH, json.dumps(key), amount)
        try:
            pipe.execute()
        except redis.RedisError:
            self.add(amounts)


def totals(pool: RedisPool) -> dict[Key, float]:
    return {tuple(json.loads(key)): float(amount) for key, amount in pool.redis.hgetall(_HASH).items()}


def report_abandoned(pool: RedisPool, process_id: str, threads: Mapping[Key, int]) -> None:
    """Sets this process's gauge of abandoned threads.

    The key expires, so the gauge goes even if the process is killed.
    """
    pool.redis.set(_ABANDONED.format(process_id), json.dumps(list(threads.items())), ex=_ABANDONED_TTL_SECONDS)


def abandoned(pool: RedisPool, process_ids: Iterable[str]) -> Counter[Key]:
    """The abandoned threads of these processes, by agent and tool."""
    keys, threads = [_ABANDONED.format(each) for each in process_ids], Counter[Key]()
    for report in filter(None, pool.redis.mget(keys) if keys else ()):
        threads.update({tuple(key): count for key, count in json.loads(report)})
    return threads
