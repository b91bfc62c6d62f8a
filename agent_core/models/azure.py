"""Models deployed on Azure OpenAI."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import parse_qs, quote

from agent_core.errors import AuthenticationError, ModelProviderError
from agent_core.models.agno_arguments import takes_agno_arguments
from agent_core.models.base import NOT_GIVEN, ModelRequest
from agent_core.models.headers import checked_headers
from agent_core.models.key_function import KeyFunction
from agent_core.models.lenient_json import Json
from agent_core.models.names import ORIGINAL
from agent_core.models.openai_chat import AGNO_BODY_FIELDS, OpenAIChat
from agent_core.models.providers import AZURE, first_variable

_DEFAULT_VERSION = "2025-04-01-preview"


@takes_agno_arguments(*AGNO_BODY_FIELDS)
@dataclass(kw_only=True, eq=False, repr=False)
class AzureOpenAI(OpenAIChat):
    """Chat Completions on an Azure deployment."""

    provider: ClassVar[str] = "Azure"
    _key_variables: ClassVar[tuple[str, ...]] = ("AZURE_OPENAI_API_KEY",)

    api_key: str | KeyFunction | None = None
    """The key, or [a function of the request](models.md#a-key-for-each-tenant). Unset: `AZURE_OPENAI_API_KEY`."""
    azure_ad_token: str | None = NOT_GIVEN
    """An Entra token, sent instead of the key."""
    azure_ad_token_provider: Callable[[], str | Awaitable[str]] | None = NOT_GIVEN
    """Called before each request, for an Entra token."""
    azure_endpoint: str | None = None
    """The resource's address, with or without `/openai/v1`. Unset: `AZURE_OPENAI_ENDPOINT`."""
    azure_deployment: str | None = None
    """The deployment's name. Unset: `id`."""
    api_version: str | None = None
    """Unset: `OPENAI_API_VERSION`, or else "2025-04-01-preview". One in the address wins. `/openai/v1` gets no date."""
    base_url: str | None = None
    """The deployment's whole address, for a gateway, instead of `azure_endpoint` and `azure_deployment`."""

    def __post_init__(self) -> None:
        if self.base_url and (self.azure_endpoint or self.azure_deployment):
            raise ValueError("AzureOpenAI takes base_url, or azure_endpoint and azure_deployment, but not both.")

    def check(self) -> None:
        if not (self._lacks_key() or self.base_url or self._resource()):
            fix = "Set AZURE_OPENAI_ENDPOINT, or pass AzureOpenAI(azure_endpoint=...)."
            raise ModelProviderError(f"AzureOpenAI has no endpoint. {fix}", 400, type(self).__name__, self.id)
        super().check()

    def _default_id(self) -> str:
        return ORIGINAL  # it may be the name of a deployment, whichever model that now has

    def _known_as(self) -> str:
        # The default id says nothing about the model behind a deployment of another name.
        return self.azure_deployment if self.azure_deployment and self.id == ORIGINAL else self.id

    def _served_by(self) -> str | None:
        return AZURE

    def _body(self, request: ModelRequest) -> Json:
        body = super()._body(request)
        if self.azure_deployment and self._on_v1() and "model" not in (self.request_params or ()):
            body["model"] = self.azure_deployment  # this API has no deployment in its path
        return body

    def _resource(self) -> str:
        return (self.azure_endpoint or first_variable("AZURE_OPENAI_ENDPOINT")).strip()

    def _base_url(self) -> str:
        address, mark, query = (self.base_url or self._resource()).partition("?")
        # Azure's portal shows the address of the request, with the deployment, the path and the version.
        address = address.rstrip("/").removesuffix(self._path)
        if not self.base_url:
            address = re.sub(r"(?<!/)/openai(?:/responses)?$|(?<=/openai/v1)/responses$", "", address)
        if not (self.base_url or address.endswith("/openai/v1")):
            resource, _, named = address.partition("/openai/deployments/")
            deployment = quote(self.azure_deployment or "", safe="") or named or quote(self.id, safe="")
            address = f"{resource}/openai/deployments/{deployment}"
        return f"{address}{mark}{query}"

    def _on_v1(self) -> bool:
        return self.endpoint.endswith("/openai/v1")

    def _added_query(self) -> Json:
        version = (self.api_version or first_variable("OPENAI_API_VERSION")).strip() or _DEFAULT_VERSION
        in_address = "api-version" in parse_qs(self._base_url().partition("?")[2])
        # The v1 API refuses a dated version, but takes "preview".
        unwanted = in_address or (self._on_v1() and version[0].isdigit())
        return ({} if unwanted else {"api-version": version}) | super()._added_query()

    def _entra(self) -> str | Callable[[], str | Awaitable[str]] | None:
        """The Entra token, or else the function that gives one."""
        token: str | None = self._given("azure_ad_token", str)
        return token or self._given("azure_ad_token_provider", Callable)

    def _key(self) -> str:
        return "" if self._entra() else super()._key()

    def _lacks_key(self) -> bool:
        return not self._entra() and super()._lacks_key()

    def _rival_of_key(self, headers: dict[str, str]) -> str | None:
        return "an Entra token" if self._entra() else super()._rival_of_key(headers)

    def _key_header(self, key: str) -> dict[str, str]:
        return {"api-key": key}

    async def _fresh_headers(self) -> dict[str, str]:
        headers = self._headers()
        if "authorization" in map(str.lower, headers):
            return headers
        try:
            token = await self._fetch_entra_token()
            return headers | checked_headers({"Authorization": f"Bearer {token}"} if token else None)
        except Exception as error:
            message = f"AzureOpenAI got no Entra token. {type(error).__name__}: {error}"
            raise AuthenticationError(message, 401, type(self).__name__, self.id) from error

    async def _fetch_entra_token(self) -> str | None:
        if not callable(entra := self._entra()):
            return entra
        token = await asyncio.to_thread(entra)  # it may block, and other runs share this loop
        token = await token if inspect.isawaitable(token) else token
        if not (token and isinstance(token, str)):
            raise TypeError(f"azure_ad_token_provider must return the token as text, not {type(token).__name__}.")
        return token


AzureOpenAI.azure_ad_token = AzureOpenAI.azure_ad_token_provider = None
