"""For tests and demonstrations: a model that replies from a script, and the replay of an exported run."""

from __future__ import annotations

import asyncio
import inspect
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict, Unpack

from agent_core.models.base import Model, ModelRequest, Reply, ToolCall
from agent_core.models.price import Price
from agent_core.perform.current_call import current_call
from agent_core.testing.replay_run import ReplayError
from agent_core.testing.replaying import replay
from agent_core.testing.script import Script, parts
from agent_core.testing.turn import Turn
from agent_core.values.response import as_text
from agent_core.values.usage import Usage

__all__ = ["ReplayError", "ScriptedModel", "call", "replay"]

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

    It reads its place off the run, so a script for one run serves many runs at once, on any number of
    workers. A function that ends the script answers every further request. Each word counts as a token.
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
        self._script = Script(id, replies or ("ok",))

    async def respond(self, request: ModelRequest) -> Reply:
        self.requests.append(request)
        del self.requests[:-_REQUESTS_KEPT]
        call = current_call()
        cue = self._script.cue(request, Turn(*call) if call else None)
        try:
            reply = await _reply_from(self._script.entries[cue.index], request)
        except BaseException as error:
            self._script.failed(cue, error)
            raise
        mark = self._script.replied(cue, reply)
        await self._stream(reply.reasoning, request.on_reasoning)
        await self._stream(reply.content, request.on_text)
        return replace(reply, provider_data=mark)

    async def _stream(self, text: str, listener: Callable[[str], None] | None) -> None:
        if listener:
            for word in re.findall(r"\s*\S+|\s+", text):
                await asyncio.sleep(self.seconds_per_word)
                listener(word)


async def _reply_from(entry: Any, request: ModelRequest) -> Reply:
    if callable(entry):
        entry = entry(request)
    if inspect.isawaitable(entry):
        entry = await entry
    if isinstance(entry, Exception):
        raise entry
    if isinstance(entry, Reply):
        return entry
    text = "".join(as_text(part) for part in parts(entry) if not isinstance(part, ToolCall))
    calls = [part for part in parts(entry) if isinstance(part, ToolCall)]
    read = sum(len(message.text.split()) for message in request.messages)
    return Reply(text, calls, Usage(input_tokens=read, output_tokens=len(text.split()) + len(calls)))
