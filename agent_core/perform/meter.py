"""Counts calls and tokens at a gate, in a storage of the `limits` library: memory locally, Redis on workers."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from limits import RateLimitItemPerMinute, parse
from limits.strategies import MovingWindowRateLimiter, SlidingWindowCounterRateLimiter

from agent_core.values.gate import Gate

if TYPE_CHECKING:
    from limits.storage import Storage


class Meter:
    def __init__(self, storage: Storage) -> None:
        self._storage: Any = storage
        self._calls = MovingWindowRateLimiter(storage)
        self._tokens = SlidingWindowCounterRateLimiter(storage)

    def room(self, gate: Gate) -> tuple[int, int]:
        """How many more calls and tokens may pass now."""
        calls = tokens = sys.maxsize
        if gate.rate:
            calls = self._calls.get_window_stats(parse(gate.rate), gate.key).remaining
        if gate.tokens_per_minute:
            tokens = self._tokens.get_window_stats(RateLimitItemPerMinute(gate.tokens_per_minute), gate.key).remaining
        return calls, tokens

    def take(self, gate: Gate, tokens: int) -> bool:
        """Counts one call and its estimated tokens, if both fit."""
        if gate.tokens_per_minute:
            if gate.rate and not self._calls.test(parse(gate.rate), gate.key):
                return False
            if not self._tokens.hit(RateLimitItemPerMinute(gate.tokens_per_minute), gate.key, cost=tokens):
                return False
        return not gate.rate or self._calls.hit(parse(gate.rate), gate.key)

    def charge(self, gate: Gate, tokens: int) -> None:
        """Counts the tokens that a reply used beyond its estimate, even past the limit, since they are already spent.

        The limiter's `hit` counts nothing past the limit, so this writes to its storage directly, with a limit too
        high to reach. That assumes which key and window the limiter uses, which `limits` doesn't document.
        tests/libraries/test_limits.py checks it.
        """
        if gate.tokens_per_minute and tokens > 0:
            key = RateLimitItemPerMinute(gate.tokens_per_minute).key_for(gate.key)
            self._storage.acquire_sliding_window_entry(key, 2**50, 60, tokens)
