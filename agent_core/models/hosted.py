"""What the built-in models have in common: an address, a key, and errors that hide its secrets."""

from __future__ import annotations

from abc import abstractmethod
from base64 import b64encode
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, ClassVar
from urllib.parse import unquote_to_bytes, urlsplit

from agent_core.errors import AuthenticationError, ModelProviderError
from agent_core.models.base import NOT_GIVEN, Model, ModelRequest, Reply
from agent_core.models.cures import Refused, may_have_cure
from agent_core.models.headers import checked_headers, without_secrets, without_values
from agent_core.models.key_function import KeyFunction, key_for
from agent_core.models.lenient_json import Json, without_none
from agent_core.models.names import ORIGINAL, is_reasoner
from agent_core.models.providers import AZURE, first_variable, provider_at
from agent_core.values.messages import Message


@dataclass(kw_only=True, eq=False, repr=False)
class HostedModel(Model):
    _key_variables: ClassVar[tuple[str, ...]]
    _usual_address: ClassVar[str]
    _address_variable: ClassVar[str] = ""
    """Names another address, for a model that is given no `base_url`."""
    _path: ClassVar[str]
    _sender: ClassVar[str]
    """The module that sends the requests. Its library takes a second to load, which a client never needs."""
    _settings_of_fields: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The settings that a field of the body may come from, where it isn't only the one of the field's name."""
    _name_in_errors: ClassVar[str | None] = None
    _constructed_with: ClassVar[dict[str, Any] | None] = None
    """On an instance of a user's subclass, the keywords that it passed to our constructor."""

    id: str = NOT_GIVEN
    """The provider's name for the model. Unset: [a default](models.md#the-default-model)."""

    # Connection
    api_key: str | KeyFunction | None = None
    """The key, or [a function of the request](models.md#a-key-for-each-tenant). Unset: the provider's variable."""
    base_url: str | None = None
    """Unset: [the provider's address](models.md#providers)."""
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
    """How long a reasoning model thinks, such as "low" or "high"."""
    request_params: dict[str, Any] | None = None
    """Merged into the body, overriding what we set. A value of None takes that field out."""

    async def respond(self, request: ModelRequest) -> Reply:
        self.check()
        headers, tenants = await self._fresh_headers(), await self._header_for(request)
        try:
            reply = await self._send(request, headers | tenants)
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
            fix = f"Set {self._key_variables[0]}, or pass {name}(api_key=...)."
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

    @abstractmethod
    def _default_id(self) -> str: ...

    @abstractmethod
    def _body(self, request: ModelRequest) -> Json: ...

    @abstractmethod
    async def _send(self, request: ModelRequest, headers: dict[str, str]) -> Reply: ...

    def _base_url(self) -> str:
        return self.base_url or first_variable(self._address_variable) or self._usual_address

    def _known_as(self) -> str:
        """The name that says most about which model this is."""
        return self.id

    def _home(self) -> str:
        """The address that says whose API this is. It needn't be the one that we call, which may be a proxy's."""
        return self.endpoint

    def _served_by(self) -> str | None:
        return provider_at(self._home())

    def _is_self_hosted(self) -> bool:
        return False

    def _caches_for_an_hour(self) -> bool:
        return False

    def _key(self) -> str:
        """The key of every request. It is blank if each has its own."""
        key = first_variable(*self._key_variables) if self._reads_key_variable() else self.api_key
        return "" if callable(key) else (key or "").strip()

    def _reads_key_variable(self) -> bool:
        return not (callable(self.api_key) or self.api_key)

    def _lacks_key(self) -> bool:
        in_headers = any(name.lower().endswith(("authorization", "api-key")) for name in self.default_headers or ())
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

    def _account_headers(self) -> dict[str, str]:
        return {}

    def _headers(self) -> dict[str, str]:
        headers = self._key_header(key) if (key := self._key()) else {}
        if login := urlsplit(self._base_url()).netloc.rpartition("@")[0]:
            headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(login)).decode()}"
        return checked_headers(headers | self._account_headers() | (self.default_headers or {}))

    async def _fresh_headers(self) -> dict[str, str]:
        """The headers, with any credential that must be fetched for each request."""
        return self._headers()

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
            on_azure=self._served_by() == AZURE,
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


def has_key_function(model: Model) -> bool:
    return isinstance(model, HostedModel) and callable(model.api_key)


def has_one_key_for_all(model: Model) -> bool:
    return isinstance(model, HostedModel) and not callable(model.api_key)


def provider_of(model: Model) -> str:
    """Its name in OpenTelemetry's conventions."""
    return (model._served_by() if isinstance(model, HostedModel) else None) or model.provider.lower()


def load_library(model: Model) -> None:
    """Does now the slow import that the model's first request would do on the event loop."""
    if isinstance(model, HostedModel):
        import_module(model._sender)
