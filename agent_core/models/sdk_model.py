"""What Claude and Gemini have in common: their maker's SDK as an extra, and signed thinking that goes back to them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from importlib import import_module
from typing import ClassVar

from agent_core.errors import ModelProviderError
from agent_core.models.base import ModelRequest, Reply
from agent_core.models.hosted import HostedModel
from agent_core.models.lenient_json import Json, without_none
from agent_core.models.roles import INSTRUCTING, schema_in_words
from agent_core.support.extras import check_extra
from agent_core.values.messages import Message

_REFUSES_THINKING = re.compile(
    r"invalid .?signature.? in .?thinking|bound to a different conversation|thinking.? blocks .*cannot be modified"
    r"|(invalid|corrupted) thought.signature|thought.signature is not valid",
    re.IGNORECASE,
)
_AFRESH = "starts_afresh"


@dataclass(kw_only=True, eq=False, repr=False)
class SdkModel(HostedModel):
    _extra: ClassVar[str]
    _sdk: ClassVar[str]
    _version: ClassVar[str]
    """The start of the path, which the SDK adds itself."""

    top_k: int | None = None
    """Sample only from this many of the likeliest tokens."""
    stop_sequences: list[str] | None = None
    """Text at which the answer ends."""

    def __post_init__(self) -> None:
        check_extra(self._extra, self._sdk)

    async def _send(self, request: ModelRequest, headers: dict[str, str]) -> Reply:
        """A signature may hold only for the prompt and the account that it was made with. A cut, a new system message
        or another key then gets the request refused, and the one cure is to leave out all thinking up to here.
        """
        messages = request.messages
        afresh = max((at for at, each in enumerate(messages) if _AFRESH in self._own_provider_data(each)), default=0)
        try:
            return await self._send_thinking_from(afresh, request, headers)
        except ModelProviderError as error:
            is_about_thinking = error.status_code == 400 and _REFUSES_THINKING.search(error.message)
            if not (is_about_thinking and any(map(self._own_provider_data, messages))):
                raise
        reply = await self._send_thinking_from(len(messages), request, headers)
        reply.provider_data = (reply.provider_data or {}) | {_AFRESH: True}  # so that the next request isn't refused
        return reply

    async def _send_thinking_from(self, start: int, request: ModelRequest, headers: dict[str, str]) -> Reply:
        messages = [*map(_without_provider_data, request.messages[:start]), *request.messages[start:]]
        body, query = without_none(self._body(replace(request, messages=messages))), self._base_url().partition("?")[2]
        send = import_module(self._sender).send
        reply: Reply = await send(self.endpoint, query, headers, body, request, self.timeout)
        return reply

    def _base_url(self) -> str:
        path, mark, query = super()._base_url().partition("?")
        return path.rstrip("/").removesuffix(self._version) + mark + query

    def _home(self) -> str:
        return self._usual_address

    def _outline(self, message: Message) -> list[Json]:
        outline: list[Json] = self._own_provider_data(message).get("outline", [])
        return outline


def _without_provider_data(message: Message) -> Message:
    return message.model_copy(update={"provider_data": None}) if message.provider_data else message


def instructions_of(request: ModelRequest, unenforced: Json | None) -> list[str]:
    """The system messages' text, and the answer's schema if the provider can't be given it to enforce."""
    texts = [each.text for each in request.messages if each.role in INSTRUCTING and each.text.strip()]
    return [*texts, schema_in_words(unenforced)] if unenforced else texts
