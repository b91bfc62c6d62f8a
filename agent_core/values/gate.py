"""A rate or concurrency limit that many runs share."""

from __future__ import annotations

from agent_core.values.shape import Shape


class Gate(Shape):
    key: str
    rate: str | None = None
    """Calls in a period, such as "10/second"."""
    tokens_per_minute: int | None = None
    concurrency: int | None = None
