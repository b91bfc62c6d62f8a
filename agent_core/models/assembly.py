"""The parts of building a reply that all the APIs share."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable

from agent_core.errors import ContentFilterError, ModelProviderError, RefusalError
from agent_core.models.base import Reply
from agent_core.models.lenient_json import Json, as_count, as_object
from agent_core.values.usage import Usage

Listener = Callable[[str], None]

UNFINISHED = "The reply ended before the answer was complete."
EMPTY = "The provider's reply held no answer."


class _StreamedText:
    """Collects text that arrives in pieces, and tells a listener of each."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        self._pieces: list[str] = []
        self._half_pair = ""

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, text: str) -> None:
        if self._half_pair or not text.isascii():
            # A stream may split an emoji between its two UTF-16 halves.
            text, self._half_pair = join_pairs(self._half_pair + text), ""
            if "\ud800" <= text[-1:] <= "\udbff":
                text, self._half_pair = text[:-1], text[-1]
        self._emit(text)

    def catch_up(self, whole: str) -> None:
        """Adds the end of `whole`, if the pieces so far are its beginning."""
        so_far = "".join(self._pieces)
        if whole != so_far and whole.startswith(so_far):
            self._half_pair = ""
            self.add(whole.removeprefix(so_far))

    def whole(self) -> str:
        self._emit(self._half_pair)
        self._half_pair = ""
        return "".join(self._pieces)

    def _emit(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            if self._listener:
                self._listener(text)


class Assembler(ABC):
    """Builds one reply from a provider's events.

    A reply that isn't streamed counts as a stream of one event, so the same code handles providers' quirks in both.
    """

    def __init__(self, on_text: Listener | None, on_reasoning: Listener | None = None) -> None:
        self.finished = False
        """The provider has said that the answer is complete."""
        self.closed = False
        """Nothing more will follow, not even usage."""
        self._text = _StreamedText(on_text)
        self._reasoning = _StreamedText(on_reasoning)
        self._reasoning_block: object = None
        self._reasoning_field = ""
        self._refusal = ""

    @abstractmethod
    def add(self, event: Json) -> bool:
        """Adds one event of a stream. Returns whether it brought new output, which restarts the timeout."""

    @abstractmethod
    def add_whole(self, body: Json) -> None:
        """Adds the body of a reply that wasn't streamed."""

    @abstractmethod
    def _build(self) -> Reply: ...

    def reply(self) -> Reply:
        if self._refusal:
            raise RefusalError(join_pairs(self._refusal), 400)
        if not self.finished:
            raise ModelProviderError(UNFINISHED)
        reply = self._build()
        reply.reasoning = self._reasoning.whole()
        return reply

    def _add_text(self, text: str) -> None:
        self._text.add(text)

    def _reads_reasoning_from(self, field: str) -> bool:
        """Only the first field that has reasoning is read, since another may repeat it or sum it up."""
        self._reasoning_field = self._reasoning_field or field
        return field == self._reasoning_field

    def _add_reasoning(self, text: str, block: object = None) -> None:
        """Adds a piece of reasoning. A blank line comes before it if its `block` isn't that of the last piece."""
        if text:
            gap = "\n\n" if self._reasoning and block != self._reasoning_block else ""
            self._reasoning_block = block
            self._reasoning.add(gap + text)

    def _content(self) -> str:
        return self._text.whole()


def filtered(reason: str) -> ContentFilterError:
    return ContentFilterError(f"The provider's filter stopped the answer ({reason}).", 400)


def given_up(reason: str) -> ModelProviderError:
    return ModelProviderError(f"The provider gave up on the answer ({reason}).")


def join_pairs(text: str) -> str:
    """Makes one character of each surrogate pair, and leaves lone surrogates as they are."""
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def argument_text(arguments: object) -> str:
    """A tool call's arguments as JSON text. Some servers send them as an object instead."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def read_usage(usage: Json) -> Usage:
    """Reads the token counts of OpenAI's two APIs or Anthropic's. Gateways mix their fields."""
    input_details = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    output_details = as_object(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    read = as_count(usage.get("prompt_tokens") or usage.get("input_tokens"))
    written = as_count(usage.get("completion_tokens") or usage.get("output_tokens"))
    cache_read, cache_written = (as_count(usage.get(f"cache_{what}_input_tokens")) for what in ("read", "creation"))
    # Anthropic leaves the cache's tokens out of the input's. A gateway that renames the field may or may not add them.
    if not (input_details or "prompt_tokens" in usage) or read < cache_read + cache_written:
        read += cache_read + cache_written
    # Gemini bills for thinking tokens, but counts them only in the total.
    unlisted = max(0, as_count(usage.get("total_tokens")) - read - written) if read else 0
    cached = input_details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
    thought = output_details.get("reasoning_tokens") or output_details.get("thinking_tokens")
    return Usage(
        input_tokens=read,
        output_tokens=written + unlisted,
        cached_tokens=as_count(cached) or cache_read,
        reasoning_tokens=as_count(thought or usage.get("reasoning_tokens")) or unlisted,
        cache_write_tokens=as_count(input_details.get("cache_write_tokens")) or cache_written,
    )
