"""An httpx2 client that sends through aiohttp, which takes half the CPU, and stays cheap with thousands of connections.

`openai` has such a client too, but importing that package takes 15 MB.
"""

from __future__ import annotations

import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, cast

import aiohttp
import httpx2


class AiohttpClient(httpx2.AsyncClient):
    """Overrides two private methods, because a client that is given a transport ignores the environment's proxies."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._route = lru_cache(self._find_route)

    async def post_directly(self, url: str, headers: Mapping[str, str], body: bytes) -> PlainResponse:
        """Leaves out httpx2's request and response, which cost as much CPU as aiohttp's own."""
        transport, target = self._route(url)
        sent = transport.send("POST", target, headers, body, self.timeout.as_dict(), decompress=True)
        return PlainResponse(await sent)

    def _find_route(self, url: str) -> tuple[_Transport, str]:
        parsed = httpx2.URL(url)
        return cast("_Transport", self._transport_for_url(parsed)), str(parsed)

    def _init_transport(self, verify: Any = True, *_: Any, **__: Any) -> httpx2.AsyncBaseTransport:
        return _Transport(verify, None)

    def _init_proxy_transport(
        self, proxy: httpx2.Proxy, verify: Any = True, *_: Any, **__: Any
    ) -> httpx2.AsyncBaseTransport:
        return _Transport(verify, proxy)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext, proxy: httpx2.Proxy | None) -> None:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=15, ssl=tls)  # 0 is no limit
        self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        self._proxy = proxy

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        limits = request.extensions["timeout"]
        response = await self.send(request.method, str(request.url), request.headers, request.content, limits)
        return httpx2.Response(response.status, headers=response.raw_headers, stream=PlainResponse(response))

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, limits: Any, *, decompress: bool = False
    ) -> aiohttp.ClientResponse:
        proxy = self._proxy
        with _translating_errors():
            return await self._session.request(
                method,
                url,
                headers=headers,
                data=body or None,
                allow_redirects=False,
                auto_decompress=decompress,
                timeout=aiohttp.ClientTimeout(sock_connect=limits["connect"], sock_read=limits["read"]),
                proxy=str(proxy.url) if proxy else None,
                # aiohttp advises `proxy_headers` instead, but it sends those only when the model's URL is https.
                proxy_auth=aiohttp.BasicAuth(*proxy.auth) if proxy and proxy.auth else None,
            )

    async def aclose(self) -> None:
        await self._session.close()


class PlainResponse(httpx2.AsyncByteStream):
    """The body of an `httpx2.Response`. By itself it has as much of one as `exchange` needs."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response, self.status_code, self.headers = response, response.status, response.headers

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.aiter_bytes()

    async def aiter_bytes(self) -> AsyncIterator[bytes]:
        with _translating_errors():
            async for chunk in self._response.content.iter_any():
                yield chunk

    async def aclose(self) -> None:
        self._response.release()
        with _translating_errors():
            await self._response.wait_for_close()


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientError as error:
        raise httpx2.TransportError(str(error)) from error
