"""What the models behind OpenAI's two APIs have in common: an address, a key, and one POST for each reply."""

from __future__ import annotations

import os
from abc import abstractmethod
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, ClassVar
from urllib.parse import parse_qsl, unquote_to_bytes, urlencode, urlsplit

from pydantic_core import to_json

from agent_core.errors import AuthenticationError, ModelProviderError
from agent_core.models.assembly import Assembler
from agent_core.models.base import _NOT_GIVEN, Model, ModelRequest, Reply
from agent_core.models.cures import Refused, may_have_cure
from agent_core.models.headers import account_headers, checked_headers, without_secrets, without_values
from agent_core.models.key_function import KeyFunction, key_for
from agent_core.models.lenient_json import Json
from agent_core.models.names import ORIGINAL, chosen_id, is_reasoner
from agent_core.models.providers import AZURE, configured_address, provider_at
from agent_core.values.messages import Message


@dataclass(kw_only=True, eq=False, repr=False)
class HostedModel(Model):
    provider: ClassVar[str] = "OpenAI"
    _key_variable: ClassVar[str] = "OPENAI_API_KEY"
    _path: ClassVar[str]
    _messages_key: ClassVar[str]
    _longest_call_id: ClassVar[int | None]
    _assembler: ClassVar[type[Assembler]]
    _settings_of_fields: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The settings that a field of the body may come from, where it isn't only the one of the field's name."""
    _name_in_errors: ClassVar[str | None] = None
    _constructed_with: ClassVar[dict[str, Any] | None] = None
    """On an instance of a user's subclass, the keywords that it passed to our constructor."""

    id: str = _NOT_GIVEN
    """The provider's name for the model. Unset: [a default](models.md#the-default-model)."""

    # Connection
    api_key: str | KeyFunction | None = None
    """The key, or [a function of the request](models.md#a-key-for-each-tenant). Unset: `OPENAI_API_KEY`."""
    base_url: str | None = None
    """Unset: `OPENAI_BASE_URL`, or else OpenAI's."""
    organization: str | None = None
    """Sent as the `OpenAI-Organization` header. If this and `base_url` are unset: `OPENAI_ORG_ID`."""
    default_headers: dict[str, str] | None = None
    """Sent with every request, overriding the headers that we set."""
    default_query: dict[str, Any] | None = _NOT_GIVEN
    """Added to the address of every request."""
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
        headers, tenants = await self._fresh_headers(), await self._header_for(request)
        try:
            body, into = self._encode(request), self._assembler(request.on_text, request.on_reasoning)
            reply = await exchange(self._url(), headers | tenants, body, into, self.timeout)
        except ModelProviderError as error:
            error.message = without_values(without_secrets(error.message, headers), tenants)
            error.args = (error.message,)  # it stays reachable, as the context of the error below
            raise self._with_model_details(error, request) from None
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
            headers = self._headers()
        except ValueError as error:
            raise ModelProviderError(str(error), 400, name, self.id) from None
        if callable(self.api_key) and (rival := self._rival_of_key(headers)):
            raise ModelProviderError(f"{name} takes an api_key function or {rival}, but not both.", 400, name, self.id)

    @property
    def endpoint(self) -> str:
        url = urlsplit(self._base_url())
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"

    @property
    def reasons_natively(self) -> bool:
        return self.reasoning_effort != "none" if self.reasoning_effort else is_reasoner(self._known_as())

    def _default_id(self) -> str:
        # AGENT_CORE_MODEL names a model at the default address, so another server wouldn't know it.
        return ORIGINAL if self.base_url else chosen_id() or ORIGINAL

    def _known_as(self) -> str:
        """The name that says most about which model this is."""
        return self.id

    def _on_azure(self) -> bool:
        return provider_at(self._base_url()) == AZURE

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
        return self.base_url or configured_address() or "https://api.openai.com/v1"

    def _url(self) -> str:
        _, mark, query = self._base_url().partition("?")
        if added := self._added_query():
            kept = [(name, value) for name, value in parse_qsl(query, keep_blank_values=True) if name not in added]
            mark, query = "?", urlencode([*kept, *added.items()], doseq=True)
        return f"{self.endpoint}{self._path}{mark}{query}"

    def _added_query(self) -> Json:
        return without_none(self._given("default_query", Mapping) or {})

    def _given(self, name: str, kind: Any) -> Any:
        """A setting that release 0.1.0 lacked, or None. A subclass's own attribute of that name isn't the setting."""
        is_our_field = self.__dataclass_fields__[name].default is _NOT_GIVEN
        settings = self._constructed_with if self._constructed_with is not None else vars(self) if is_our_field else {}
        return value if isinstance(value := settings.get(name), kind) else None

    def _key(self) -> str:
        """The key of every request. It is blank if each has its own."""
        key = os.environ.get(self._key_variable) if self._reads_key_variable() else self.api_key
        return "" if callable(key) else (key or "").strip()

    def _reads_key_variable(self) -> bool:
        return not (callable(self.api_key) or self.api_key)

    def _lacks_key(self) -> bool:
        in_headers = {"authorization", "api-key"} & {name.lower() for name in self.default_headers or ()}
        return not (callable(self.api_key) or self._key() or in_headers)

    def _rival_of_key(self, headers: dict[str, str]) -> str | None:
        """Another credential of the model's that would be used instead of a key, if it has one."""
        taken = {name.lower() for name in headers}
        rival = next((name for name in self._key_header("") if name.lower() in taken), None)
        return rival and f"an {rival} header, from default_headers or a login in its address"

    async def _header_for(self, request: ModelRequest) -> dict[str, str]:
        """The header with the request's own key, if `api_key` is a function."""
        if not callable(self.api_key):
            return {}
        try:
            return self._key_header(await key_for(request, self.api_key, self.timeout))
        except ModelProviderError as error:
            raise self._named(error._reworded(error.message)) from error.__cause__

    def _key_header(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def _headers(self) -> dict[str, str]:
        headers = self._key_header(key) if (key := self._key()) else {}
        if login := urlsplit(self._base_url()).netloc.rpartition("@")[0]:
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(login)).decode()}"
        # The environment's organization and project belong to the environment's key.
        if type(self).provider == "OpenAI" and not self.base_url and not callable(self.api_key):
            headers |= account_headers()
        if self.organization:
            headers["OpenAI-Organization"] = self.organization
        return checked_headers(headers | (self.default_headers or {}))

    async def _fresh_headers(self) -> dict[str, str]:
        """The headers, with any credential that must be fetched for each request."""
        return self._headers()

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

    def _with_model_details(self, error: ModelProviderError, request: ModelRequest) -> ModelProviderError:
        """A copy of the error that names this model, and ends with its cure if we know one."""
        message = error.message
        cure = self._as_refused(request).cure(message) if may_have_cure(error) else None
        named = error._reworded(f"{message.rstrip().removesuffix('.')}. {cure}" if cure else message)
        if cure:  # each cure changes the model or what it is sent, so a fallback may take the request
            named._blames_model = True
        return self._named(named)

    def _named(self, error: ModelProviderError) -> ModelProviderError:
        error.model_name, error.model_id = self._name_in_errors or type(self).__name__, self.id
        return error

    def _as_refused(self, request: ModelRequest) -> Refused:
        body = without_none(self._body(replace(request, messages=[])))
        return Refused(
            kind=type(self).__name__,
            model_id=body.get("model", self.id),
            on_chat_completions=self._path == "/chat/completions",
            on_azure=self._on_azure(),
            fields={field: self._setting_of(field) for field in body},
        )

    def _setting_of(self, field: str) -> str | None:
        if field in (self.request_params or ()):
            return "request_params"
        settings = self._settings_of_fields.get(field, (field,))
        return next((name for name in settings if getattr(self, name, None) is not None), None)


class _DefaultId:
    """The `id` of a model that was given none. Like the key and the address, it follows the environment."""

    def __get__(self, model: HostedModel | None, kind: type) -> str:
        return ORIGINAL if model is None else model._default_id()


HostedModel.id = _DefaultId()  # type: ignore[assignment]
HostedModel.default_query = None


def has_key_function(model: Model) -> bool:
    return isinstance(model, HostedModel) and callable(model.api_key)


def has_one_key_for_all(model: Model) -> bool:
    return isinstance(model, HostedModel) and not callable(model.api_key)


def without_none(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
