"""The tokens that one model request used."""

from __future__ import annotations

from agent_core.values.shape import Shape


class Usage(Shape):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider had cached."""
    reasoning_tokens: int = 0
    """The part of the output that was hidden reasoning."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens
