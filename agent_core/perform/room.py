"""Whether a run's next request fits its model, going by the model's window and by what its provider has said.

No tokenizer is used, since most models have none that we could load. Sizes are measured in bytes, and the provider's
count for the latest request turns them into tokens.
"""

from __future__ import annotations

from functools import cached_property
from math import inf

from agent_core.errors import ContextLengthError
from agent_core.models.catalogue import window_of
from agent_core.perform.scope import Scope
from agent_core.run import cuts
from agent_core.run.conversation import BYTES_IN_A_TOKEN, measure
from agent_core.run.phases import answering_model, compaction_of
from agent_core.values.limits import size_of
from agent_core.values.state import Cuts

_FULL_AT_FIRST, _FULL_LATER = 0.98, 0.9
"""How much of the window a request may fill. The first cut waits as long as it can, since the run may never need it."""
_SURELY_TOO_LONG = 1.5
"""A request whose estimate is this many times the window isn't sent. Below that, the provider decides."""
_PRIOR_TOKENS = 500
"""The weight of the usual rate beside the provider's count, so that a short request doesn't set the rate alone."""


class Room:
    def __init__(self, scope: Scope, tools: list[dict[str, object]], reader: str) -> None:
        """`tools` are the definitions that the request carries. `reader` names the tool that reads a result back."""
        self.conversation, self.options, self.reader = scope.conversation(), compaction_of(scope.agent), reader
        self.model, self._tools = answering_model(scope.agent, scope.state), tools
        self.learnt = scope.state.cuts
        self._window = window_of(self.model)
        self._ceiling = self.learnt.ceilings.get(self.model.id) if self.learnt else None

    def tokens(self, size: float) -> int:
        """The estimated tokens of a request whose messages have this size."""
        fixed, per_byte = self._scale
        return max(round(fixed + size * per_byte), 0)

    def size(self, tokens: float) -> float:
        """The inverse of `tokens`."""
        fixed, per_byte = self._scale
        return (tokens - fixed) / per_byte

    @property
    def space(self) -> cuts.Space:
        most = (self._ceiling or inf) / self._scale[1]
        if self._window:
            window = self.size(self._window)
            later = self.learnt is not None
            most = min(most, _FULL_LATER * (window - self._pinned) if later else _FULL_AT_FIRST * window - self._pinned)
        asked = self.size(self.options.at_tokens or inf)
        return cuts.Space(most, min(most, max(asked - self._pinned, asked / 4, 1)))

    @property
    def limit(self) -> float:
        """The most tokens that the model is known to take."""
        return min(self._window or inf, self.tokens(self._pinned) + (self._ceiling or inf))

    def needs_a_cut(self) -> bool:
        """Whether a cut must come before the request. Raises `ContextLengthError` if the request can never fit."""
        if not (self._window or self._ceiling or self.options.at_tokens):
            return False
        if self.conversation.size - self._pinned > self.space.wanted and self.plan():
            return True
        if self._window and self.tokens(self.conversation.size) > _SURELY_TOO_LONG * self._window:
            window = f"The context window of {self.model.id} is {self._window:,} tokens."
            raise ContextLengthError(f"{self.why_too_long} {window}", 400, type(self.model).__name__, self.model.id)
        return False

    def plan(self) -> cuts.Plan | None:
        space = self.space
        return cuts.plan(self.conversation, space, self.options.keep_last, self.reader) if space.most > 0 else None

    def ceiling_after_refusal(self) -> int | None:
        """The tokens to stay under now that this request has been refused, or None if no cut could help.

        It is the size of the last request that was answered, unless that says little. Then it is half way down. The
        messages that always stay are left out, so that a later, better estimate of them can't use up all the room.
        """
        refused, last = self.conversation.size - self._pinned, self.conversation.last_request
        answered = last.size - self._pinned if last else 0
        self._ceiling = max(round(min(max(answered, refused / 2), 0.9 * refused) * self._scale[1]), 1)
        self.learnt = self.learnt or Cuts()
        return self._ceiling if self.plan() else None

    @property
    def why_too_long(self) -> str:
        whole, pinned = self.tokens(self.conversation.size), self.tokens(self._pinned)
        return (
            f"The request can't be made to fit. It has about {whole:,} tokens, and the system message, the tools and "
            f"the user's request, which are never cut, take about {pinned:,} of them."
        )

    @cached_property
    def _pinned(self) -> int:
        return sum(map(measure, cuts.pinned(self.conversation)))

    @cached_property
    def _scale(self) -> tuple[float, float]:
        """The tokens of a request with no messages, and the tokens that each byte adds."""
        tools, last = size_of(self._tools) if self._tools else 0, self.conversation.last_request
        per_byte = 1 / BYTES_IN_A_TOKEN
        if last is None or last.tokens < (last.size + tools) * per_byte / 2:  # the server's count can't be true
            return tools * per_byte, per_byte
        # We don't measure a user's media, so with those the count says nothing about the rate for text.
        if not any(message.media for message in self.conversation.messages() if message.role != "tool"):
            per_byte = min((last.tokens + _PRIOR_TOKENS) / (last.size + tools + _PRIOR_TOKENS * BYTES_IN_A_TOKEN), 1)
        return last.tokens - last.size * per_byte, per_byte
