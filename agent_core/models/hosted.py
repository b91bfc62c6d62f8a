"""What the models behind OpenAI's two APIs have in common: an address, a key, and one POST for each reply."""

from __future__ import annotations

import os
from abc import abstractmethod
from base64 import b64encode
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, ClassVar
from urllib.parse import unquote_to_bytes, urlsplit

from pydantic_core import to_json

from agent_core.errors import AuthenticationError, ModelProviderError
from agent_core.models.assembly import Assembler
from agent_core.models.base import Model, ModelRequest, Reply
from agent_core.models.headers import account_headers, checked_headers, without_secrets
from agent_core.models.lenient_json import Json
from agent_core.values.messages import Message


@dataclass(kw_only=True, eq=False, repr=False)
class HostedModel(Model):
    provider: ClassVar[str] = "OpenAI"
    _key_variable: ClassVar[str] = "OPENAI_API_KEY"
    _path: ClassVar[str]
    _messages_key: ClassVar[str]
    _longest_call_id: ClassVar[int | None]
    _assembler: ClassVar[type[Assembler]]

    id: str = "gpt-4o"
    """The provider's name for the model."""

    # Connection
    api_key: str | None = None
    """Unset: `OPENAI_API_KEY`, read at each request."""
    base_url: str | None = None
    """Unset: `OPENAI_BASE_URL`, or else OpenAI's."""
    organization: str | None = None
    """Sent as the `OpenAI-Organization` header. If this and `base_url` are unset: `OPENAI_ORG_ID`."""
    default_headers: dict[str, str] | None = None
    """Sent with every request, overriding the headers that we set."""
    timeout: float | None = 600
    """Seconds that a request may go without new text, reasoning or arguments. None: no limit."""

    # Request body: what is unset isn't sent
    temperature: float | None = None
    """Higher is more random."""
    top_p: float | None = None
    """Sample only from the likeliest tokens that add up to this probability."""
    reasoning_effort: str | None = None
    """How long a reasoning model thinks, such as "none", "low" or "high"."""
    user: str | None = None
    """Identifies the end user to the provider."""
    role_map: dict[str, str] | None = None
    """Roles to send under another name, such as `{"system": "developer"}`."""
    request_params: dict[str, Any] | None = None
    """Merged into the body, overriding what we set. A value of None takes that field out."""

    async def respond(self, request: ModelRequest) -> Reply:
        # Imported late: `openai` takes most of a second to load, and a process that only submits runs never needs it.
        from agent_core.models.exchange import exchange

        self.check()
        headers = self._headers()
        try:
            body = self._encode(request)
            reply = await exchange(self._url(), headers, body, self._assembler(request.on_text), self.timeout)
        except ModelProviderError as error:
            raise self._with_model_details(error, headers) from None
        if reply.provider_data:
            reply.provider_data["source"] = self._source
        return reply

    def check(self) -> None:
        """Raises if a request can't succeed as this model is set up."""
        name = type(self).__name__
        if self._lacks_key():
            fix = f"Set {self._key_variable}, or pass {name}(api_key=...)."
            raise AuthenticationError(f"{name} has no API key. {fix}", 401, name, self.id)
        if not ((key := self._key()).isascii() and key.isprintable()):
            raise AuthenticationError(
                f"{name}'s API key has a character no key has. Copy it again.", 401, name, self.id
            )
        if not self._base_url().lower().startswith(("http://", "https://")):
            raise ModelProviderError(f"{name}'s address must start with http:// or https://.", 400, name, self.id)
        try:
            self._headers()
        except ValueError as error:
            raise ModelProviderError(str(error), 400, name, self.id) from None

    @property
    def endpoint(self) -> str:
        url = urlsplit(self._base_url())
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"

    @property
    def reasons_natively(self) -> bool:
        return any(mark in self.id for mark in ("o1", "o3", "o4", "4.1", "4.5"))

    @abstractmethod
    def _body(self, request: ModelRequest) -> Json: ...

    def _encode(self, request: ModelRequest) -> bytes:
        last, key = request.last_sent, self._messages_key
        if last is None or key in (self.request_params or ()):
            return to_json(without_none(self._body(request)))
        unsent = last.unsent(self._source, request.messages)
        body = without_none(self._body(replace(request, messages=unsent)))
        last.add(unsent, to_json(body.pop(key)))
        return b"%b%b]}" % (to_json(body | {key: []}).removesuffix(b"]}"), last.json)

    def _base_url(self) -> str:
        return self.base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"

    def _url(self) -> str:
        _, mark, query = self._base_url().partition("?")
        return f"{self.endpoint}{self._path}{mark}{query}"

    def _key(self) -> str:
        return (self.api_key or os.environ.get(self._key_variable, "")).strip()

    def _lacks_key(self) -> bool:
        return not (self._key() or {"authorization", "api-key"} & {name.lower() for name in self.default_headers or ()})

    def _key_header(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def _headers(self) -> dict[str, str]:
        headers = self._key_header(key) if (key := self._key()) else {}
        if login := urlsplit(self._base_url()).netloc.rpartition("@")[0]:
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(login)).decode()}"
        if self.provider == "OpenAI" and not self.base_url:
            headers |= account_headers()
        if self.organization:
            headers["OpenAI-Organization"] = self.organization
        return checked_headers(headers | (self.default_headers or {}))

    def _call_id(self, given: str | None) -> str | None:
        """Shortens a tool call id that is too long for OpenAI. Other servers, such as vLLM, leave such ids in a
        session.
        """
        if given and self._longest_call_id and len(given) > self._longest_call_id:
            return f"call_{blake2b(given.encode(), digest_size=12).hexdigest()}"
        return given

    @property
    def _source(self) -> str:
        return f"{self.id} at {self.endpoint}{self._path}"

    def _own_provider_data(self, message: Message) -> Json:
        """The message's `provider_data` if this model wrote it, else nothing. A model refuses another model's data."""
        data = message.provider_data
        return data if data and data.get("source") == self._source else {}

    def _with_model_details(self, error: ModelProviderError, headers: dict[str, str]) -> ModelProviderError:
        """A copy of the error that names this model and holds no credential."""
        message = without_secrets(error.message, headers)
        return type(error)(message, error.status_code, type(self).__name__, self.id, retry_after=error.retry_after)


def without_none(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
