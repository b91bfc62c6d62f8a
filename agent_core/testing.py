"""A model for tests and demonstrations, which says what it is told to."""

from __future__ import annotations

import asyncio
import inspect
import json
import re
from collections import Counter
from typing import Any

from agent_core.models.base import Model, ModelRequest, Reply, ToolCall, Usage
from agent_core.response import as_text

__all__ = ["ScriptedModel", "call"]

_REQUESTS_KEPT = 1000


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call, for a script."""
    return ToolCall(name, json.dumps(arguments))


class ScriptedModel(Model):
    """Gives its replies in order, and starts over when a new run finds them used up.

    A reply is text; a dict or a Pydantic object, sent as JSON; a `call`; a list of calls, which text may lead;
    an exception to raise; a `Reply`; or a function of the `ModelRequest`, sync or async, that gives one of these.

    Within a run it reads its place off the conversation, so one run's script can serve many runs at once, on any
    number of workers. A function that ends the script answers every further request. Each word counts as a token.
    """

    provider = "Scripted"

    def __init__(self, *replies: Any, id: str = "scripted", seconds_per_word: float = 0, **options: Any) -> None:
        super().__init__(id=id, **{"max_retries": 0, **options})
        self.replies = replies or ("ok",)
        self.seconds_per_word = seconds_per_word
        self.requests: list[ModelRequest] = []
        """The latest requests that this process received."""
        self._opening = self._next_opening = 0
        self._raised: Counter[tuple[int, str]] = Counter()

    async def respond(self, request: ModelRequest) -> Reply:
        self.requests.append(request)
        del self.requests[:-_REQUESTS_KEPT]
        place, question = self._place(request), request.messages[-1].text
        # Failures leave no message behind, so they are counted: by the runtime, or here if the run was retried.
        index = self._within(place + max(request.attempt - 1, self._raised[place, question]))
        ends = (i + 1 for i in range(index, len(self.replies)) if _ends_a_run(self.replies[i]))
        self._next_opening = next(ends, 0) % len(self.replies)

        scripted = self.replies[index]
        if callable(scripted):
            scripted = await result if inspect.isawaitable(result := scripted(request)) else result
        elif isinstance(scripted, Exception):
            self._raised[place, question] += 1
            self._next_opening = self._opening
        if isinstance(scripted, Exception):
            raise scripted
        self._raised.pop((place, question), None)
        reply = scripted if isinstance(scripted, Reply) else _as_reply(scripted, request)
        for word in re.findall(r"\s*\S+|\s+", reply.content) if request.on_text else ():
            await asyncio.sleep(self.seconds_per_word)
            request.on_text(word)  # type: ignore[misc]
        return Reply(reply.content, reply.tool_calls, reply.usage, reply.cut, {"script": self.id, "place": index})

    def _place(self, request: ModelRequest) -> int:
        for message in reversed(request.messages):
            mark = message.provider_data or {}
            if mark.get("script") == self.id and not message.from_history:
                return int(mark["place"]) + 1
        if request.attempt == 1:
            self._opening = self._next_opening
        return self._opening

    def _within(self, index: int) -> int:
        if index < len(self.replies):
            return index
        if callable(self.replies[-1]) or isinstance(self.replies[-1], Exception):
            return len(self.replies) - 1
        raise AssertionError(f"The script of model {self.id!r} has {len(self.replies)} replies; the run wants another.")


def _ends_a_run(scripted: Any) -> bool:
    parts = (
        scripted.tool_calls if isinstance(scripted, Reply) else scripted if isinstance(scripted, list) else [scripted]
    )
    return not any(isinstance(part, ToolCall | Exception) for part in parts)


def _as_reply(scripted: Any, request: ModelRequest) -> Reply:
    parts = scripted if isinstance(scripted, list) else [scripted]
    text = "".join(as_text(part) for part in parts if not isinstance(part, ToolCall))
    calls = [part for part in parts if isinstance(part, ToolCall)]
    read = sum(len(message.text.split()) for message in request.messages)
    return Reply(text, calls, Usage(input_tokens=read, output_tokens=len(text.split()) + len(calls)))
