"""An httpx2 client that sends through aiohttp, which takes half the CPU, and stays cheap with thousands of connections.

`openai` has such a client too, but importing that package takes 15 MB.
"""

from __future__ import annotations

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
import httpx2


class AiohttpClient(httpx2.AsyncClient):
    """Overrides two private methods, because a client that is given a transport ignores the environment's proxies."""

    def _init_transport(self, verify: Any = True, *_: Any, **__: Any) -> httpx2.AsyncBaseTransport:
        return _Transport(verify, None)

    def _init_proxy_transport(
        self, proxy: httpx2.Proxy, verify: Any = True, *_: Any, **__: Any
    ) -> httpx2.AsyncBaseTransport:
        return _Transport(verify, proxy)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext, proxy: httpx2.Proxy | None) -> None:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=15, ssl=tls)  # 0 is no limit
        self._session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
        )
        self._proxy = proxy

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        limits, proxy = request.extensions["timeout"], self._proxy
        with _translating_errors():
            response = await self._session.request(
                request.method,
                str(request.url),
                headers=request.headers,
                data=request.content or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_connect=limits["connect"], sock_read=limits["read"]),
                proxy=str(proxy.url) if proxy else None,
                # aiohttp advises `proxy_headers` instead, but it sends those only when the model's URL is https.
                proxy_auth=aiohttp.BasicAuth(*proxy.auth) if proxy and proxy.auth else None,
            )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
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
