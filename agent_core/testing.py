"""A model for tests and demonstrations, which replies from a script."""

from __future__ import annotations

import asyncio
import inspect
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

from agent_core.models.base import Model, ModelRequest, Reply, ToolCall
from agent_core.models.price import Price
from agent_core.values.response import as_text
from agent_core.values.usage import Usage

__all__ = ["ScriptedModel", "call"]

_REQUESTS_KEPT = 1000


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call, for a script."""
    return ToolCall(name, json.dumps(arguments))


class _ModelOptions(TypedDict, total=False):
    """The fields of `Model` as keywords, for type checkers. A test keeps the two lists the same."""

    max_retries: int
    requests_per_minute: int | None
    tokens_per_minute: int | None
    price: Price | None
    context_window: int | None


class ScriptedModel(Model):
    """Gives its replies in order, and starts over when a new run finds them used up.

    A reply is text; a dict or a Pydantic object, sent as JSON; a `call`; a list of calls, which text may lead;
    an exception to raise; a `Reply`; or a function of the `ModelRequest`, sync or async, that gives one of these.

    Within a run it reads its place off the conversation, so one run's script can serve many runs at once, on any
    number of workers. A function that ends the script answers every further request. Each word counts as a token.
    """

    provider = "Scripted"

    def __init__(
        self, *replies: Any, id: str = "scripted", seconds_per_word: float = 0, **options: Unpack[_ModelOptions]
    ) -> None:
        options.setdefault("max_retries", 0)
        super().__init__(id=id, **options)
        self.seconds_per_word = seconds_per_word
        self.requests: list[ModelRequest] = []
        """The latest requests that this process received."""
        self._script = _Script(id, replies or ("ok",))

    async def respond(self, request: ModelRequest) -> Reply:
        self.requests.append(request)
        del self.requests[:-_REQUESTS_KEPT]
        index, scripted = self._script.reply_for(request)
        if callable(scripted):
            scripted = scripted(request)
        if inspect.isawaitable(scripted):
            scripted = await scripted
        if isinstance(scripted, Exception):
            raise scripted
        reply = scripted if isinstance(scripted, Reply) else _as_reply(scripted, request)
        if request.on_text:
            for word in re.findall(r"\s*\S+|\s+", reply.content):
                await asyncio.sleep(self.seconds_per_word)
                request.on_text(word)
        return replace(reply, provider_data={"script": self.id, "place": index})


class _Script:
    """Chooses the reply for each request.

    Each reply carries its index in `provider_data`, so the run's next request shows how far the run has got.
    """

    def __init__(self, model_id: str, replies: Sequence[Any]) -> None:
        self._model_id, self._replies = model_id, replies
        self._start = 0
        """The index at which the latest run started."""
        self._next_start = 0
        self._failures: Counter[tuple[int, str]] = Counter()
        """How often each request has failed.

        A failure leaves no message to carry an index, and `request.attempt` starts again at 1 when a failed run is
        retried.
        """

    def reply_for(self, request: ModelRequest) -> tuple[int, Any]:
        place = self._position(request)
        asked = place, request.messages[-1].text
        index = self._clamped(place + max(request.attempt - 1, self._failures[asked]))
        if isinstance(self._replies[index], Exception):
            self._failures[asked] += 1
            self._next_start = self._start
        else:
            del self._failures[asked]
            self._next_start = self._start_after(index)
        return index, self._replies[index]

    def _position(self, request: ModelRequest) -> int:
        for message in reversed(request.messages):
            mark = message.provider_data or {}
            if mark.get("script") == self._model_id and not message.from_history:
                return int(mark["place"]) + 1
        if request.attempt == 1:
            self._start = self._next_start
        return self._start

    def _clamped(self, index: int) -> int:
        count, last = len(self._replies), self._replies[-1]
        if index >= count and not (callable(last) or isinstance(last, Exception)):
            raise AssertionError(f"The script of model {self._model_id!r} has {count} replies; the run wants another.")
        return min(index, count - 1)

    def _start_after(self, index: int) -> int:
        """The index at which the next run starts: just after the answer that will end the run now at `index`."""
        ends = (place + 1 for place in range(index, len(self._replies)) if _is_an_answer(self._replies[place]))
        return next(ends, 0) % len(self._replies)


def _is_an_answer(scripted: Any) -> bool:
    if isinstance(scripted, Reply):
        return not scripted.tool_calls
    return not any(isinstance(part, ToolCall | Exception) for part in _parts(scripted))


def _parts(scripted: Any) -> list[Any]:
    return scripted if isinstance(scripted, list) else [scripted]


def _as_reply(scripted: Any, request: ModelRequest) -> Reply:
    parts = _parts(scripted)
    text = "".join(as_text(part) for part in parts if not isinstance(part, ToolCall))
    calls = [part for part in parts if isinstance(part, ToolCall)]
    read = sum(len(message.text.split()) for message in request.messages)
    return Reply(text, calls, Usage(input_tokens=read, output_tokens=len(text.split()) + len(calls)))
