"""Carries an SDK's request on the HTTP client that all models share, with the model's own headers and query.

Left to themselves, the SDKs add headers that the user didn't give this model: our placeholder for the key, and secrets
from the environment that are meant for another address. Google's also lifts the limit on connecting.
"""

from __future__ import annotations

from typing import Any

import httpx2

_SDK_HEADERS = {"accept", "accept-encoding", "content-type", "user-agent", "anthropic-version", "x-goog-api-client"}


class Relay(httpx2.AsyncClient):
    """An SDK's client for one request. Closing it closes the response, and leaves the shared client open."""

    def __init__(self, shared: httpx2.AsyncClient, headers: dict[str, str], query: str) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)  # so that it opens nothing itself
        self._shared, self._own_headers, self._own_query = shared, headers, query
        self._response: httpx2.Response | None = None

    async def send(self, request: httpx2.Request, *, stream: bool = False, **_: Any) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name in _SDK_HEADERS}
        headers |= {name.lower(): value for name, value in self._own_headers.items()}
        url = request.url.copy_merge_params(self._own_query) if self._own_query else request.url
        ours = httpx2.Request(request.method, url, headers=headers, content=request.content)
        self._response = await self._shared.send(ours, stream=stream)
        self._response.request = request  # Anthropic's SDK reads its own headers back from it
        return self._response

    async def aclose(self) -> None:
        if self._response is not None:
            await self._response.aclose()
