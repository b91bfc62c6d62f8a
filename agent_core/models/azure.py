"""Models deployed on Azure OpenAI."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import quote

from agent_core.errors import ModelProviderError
from agent_core.models.openai_chat import OpenAIChat


@dataclass(kw_only=True, eq=False, repr=False)
class AzureOpenAI(OpenAIChat):
    """Chat Completions on an Azure deployment."""

    provider: ClassVar[str] = "Azure"
    _key_variable: ClassVar[str] = "AZURE_OPENAI_API_KEY"

    api_key: str | None = None
    """Unset: `AZURE_OPENAI_API_KEY`, read at each request."""
    azure_endpoint: str | None = None
    """The resource's address. Unset: `AZURE_OPENAI_ENDPOINT`."""
    azure_deployment: str | None = None
    """The deployment's name. Unset: `id`."""
    api_version: str | None = None
    """Unset: `OPENAI_API_VERSION`, or else "2024-10-21"."""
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

    def _resource(self) -> str:
        return (self.azure_endpoint or os.environ.get("AZURE_OPENAI_ENDPOINT", "")).rstrip("/")

    def _base_url(self) -> str:
        deployment = quote(self.azure_deployment or self.id, safe="")
        return self.base_url or f"{self._resource()}/openai/deployments/{deployment}"

    def _url(self) -> str:
        url = super()._url()
        version = self.api_version or os.environ.get("OPENAI_API_VERSION") or "2024-10-21"
        return f"{url}{'&' if '?' in url else '?'}api-version={quote(version)}"

    def _key_header(self, key: str) -> dict[str, str]:
        return {"api-key": key}
