"""Whether a run's next request fits its model, going by the model's window and by what its provider has said.

No tokenizer is used, since most models have none that we could load. A "size" is in bytes, as `conversation.measure`
counts them, and the provider's count for the latest request turns sizes into tokens.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple, Self

from agent_core.definition.compaction import Compaction
from agent_core.errors import ContextLengthError
from agent_core.models.base import Model
from agent_core.models.catalogue import given_window, window_of
from agent_core.perform.scope import Scope
from agent_core.run import cuts
from agent_core.run.conversation import BYTES_IN_A_TOKEN, Conversation, measure
from agent_core.run.phases import answering_model, compaction_of
from agent_core.values.limits import size_of
from agent_core.values.state import Cuts

_FULL = 0.9
"""How much of the window a request may fill once the run has had a cut."""
_MOST_FOR_A_REPLY = 0.02
"""How much of the window is kept free before then, at most. One long reply says little about the next."""
_MOST_BYTES_IN_A_TOKEN = 8
"""Even the thinnest text, such as Russian in UTF-8, has fewer."""
_PRIOR_TOKENS = 500
"""The weight of the usual rate beside the provider's count, so that a short request doesn't set the rate alone."""


class Scale(NamedTuple):
    """Turns the size of a request's messages into the request's tokens, and back."""

    fixed: float
    """The tokens of a request with no messages."""
    per_byte: float

    @classmethod
    def of(cls, conversation: Conversation, tools_size: int) -> Self:
        last, per_byte = conversation.last_request, 1 / BYTES_IN_A_TOKEN
        if last is None or last.tokens < (last.size + tools_size) / _MOST_BYTES_IN_A_TOKEN:  # the count can't be true
            return cls(tools_size * per_byte, per_byte)
        if not conversation.has_unmeasured_media:  # with those, the count says nothing about the rate for text
            sample = last.size + tools_size + _PRIOR_TOKENS * BYTES_IN_A_TOKEN
            per_byte = min((last.tokens + _PRIOR_TOKENS) / sample, 1)
        return cls(last.tokens - last.size * per_byte, per_byte)

    def tokens(self, size: float) -> int:
        return max(round(self.fixed + size * self.per_byte), 0)

    def size(self, tokens: float) -> float:
        return (tokens - self.fixed) / self.per_byte


@dataclass(frozen=True)
class Room:
    conversation: Conversation
    model: Model
    options: Compaction
    learnt: Cuts | None
    """What the run remembers, if one of its requests has been too long."""
    tools_size: int
    reader: str
    """The name of the tool that reads a result back."""

    @classmethod
    def of(cls, scope: Scope, tools: list[dict[str, object]], reader: str) -> Self:
        agent, state, tools_size = scope.agent, scope.state, size_of(tools) if tools else 0
        return cls(
            scope.conversation(), answering_model(agent, state), compaction_of(agent), state.cuts, tools_size, reader
        )

    @property
    def size(self) -> int:
        return self.conversation.size_for(self.model.id)

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.conversation, self.tools_size)

    @property
    def space(self) -> cuts.Space:
        most = self._ceiling / self.scale.per_byte
        if self._window and self.learnt:
            most = min(most, _FULL * (self.scale.size(self._window) - self._pinned))
        elif self._window:
            most = self.scale.size(self._first_cut_at) - self._pinned
        asked = self.scale.size(self.options.at_tokens or inf)
        return cuts.Space(most, min(most, max(asked - self._pinned, asked / 4, 1)))

    @property
    def most_tokens(self) -> float:
        """The longest request that the model is known to take."""
        return min(self._window or inf, self.scale.tokens(self._pinned) + self._ceiling)

    def needs_a_cut(self) -> bool:
        """Whether a cut must come before the request. Raises `ContextLengthError` if the request can never fit."""
        if not (self._window or self.learnt or self.options.at_tokens):
            return False
        if self.size - self._pinned > self.space.wanted and not self._may_fit() and self.plan():
            return True
        if (window := given_window(self.model)) and self._fewest_tokens > window:
            stated = f"The context window of {self.model.id} is {window:,} tokens."
            raise ContextLengthError(f"{self.why_too_long} {stated}", 400, type(self.model).__name__, self.model.id)
        return False

    def plan(self) -> cuts.Plan | None:
        if (space := self.space).most <= 0:
            return None
        return cuts.plan(self.conversation, space, self.options.keep_last, self.reader, self.model.id)

    def ceiling_after_refusal(self) -> int | None:
        """The tokens to stay under now that this request has been refused, or None if no cut could help.

        It is the size of the last request that was answered, unless that says little. Then it is half way down. The
        messages that always stay are left out, so that a later, better estimate of them can't use up all the room.
        """
        refused, last = self.size - self._pinned, self.conversation.last_request
        answered = last.size - self._pinned if last else 0
        ceiling = max(round(min(max(answered, refused / 2), 0.9 * refused) * self.scale.per_byte), 1)
        return ceiling if replace(self, learnt=Cuts(ceilings={self.model.id: ceiling})).plan() else None

    @property
    def why_too_long(self) -> str:
        whole, pinned = self.scale.tokens(self.size), self.scale.tokens(self._pinned)
        latest = " The latest turn, of which only the results can be shortened, takes most of the rest."
        return (
            f"The request can't be made to fit. It has about {whole:,} tokens, and the system message, the tools and "
            f"the user's request, which are never cut, take about {pinned:,} of them."
        ) + (latest if self.conversation.last_reply and whole > 2 * pinned else "")

    def _may_fit(self) -> bool:
        """Whether to leave it to the provider, because the user has asked for no cut and our estimate may be high.

        A refusal costs nothing, while a needless cut changes a run that works.
        """
        if self.learnt or self.options.at_tokens or given_window(self.model):
            return False
        return self._fewest_tokens <= self._first_cut_at

    @property
    def _first_cut_at(self) -> float:
        """The window, less room for a reply like the last. The first cut waits, since the run may never need it."""
        window, last = self._window or inf, self.conversation.last_request
        return window - min(last.reply_tokens if last else 0, _MOST_FOR_A_REPLY * window)

    @property
    def _fewest_tokens(self) -> float:
        """A low estimate. The provider's count vouches for the rate of only as much new text as it covered."""
        last = self.conversation.last_request
        unsure = max(self.size - 2 * (last.size if last else 0), 0)
        return self.scale.tokens(self.size - unsure) + unsure / _MOST_BYTES_IN_A_TOKEN

    @cached_property
    def _window(self) -> int | None:
        """A listed window is ignored if the model has just taken more, as one behind a proxy's alias may."""
        window, last = window_of(self.model), self.conversation.last_request
        disproved = window and last and last.model == self.model.id and last.tokens > window
        return given_window(self.model) if disproved else window

    @property
    def _ceiling(self) -> float:
        return self.learnt.ceilings.get(self.model.id, inf) if self.learnt else inf

    @cached_property
    def _pinned(self) -> int:
        return sum(map(measure, cuts.pinned(self.conversation)))
