"""One SDK client for each process and event loop, closed along with its loop.

Addresses and credentials go with each request, so every model shares the client and its connections.
"""

from __future__ import annotations

import asyncio
import atexit
import ctypes
import os
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache
from typing import Any

import httpx2
from openai import AsyncOpenAI, DefaultAioHttpClient, Omit

_TIMEOUT = httpx2.Timeout(None, connect=10)  # once connected, each request keeps a deadline of its own

_clients: dict[asyncio.AbstractEventLoop, AsyncOpenAI] = {}
_lifetimes: dict[asyncio.AbstractEventLoop, AsyncGenerator[None, None]] = {}


class _Client(AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | Omit]:
        """The SDK's own include `OPENAI_CUSTOM_HEADERS` and the account's ids, which no other provider should see."""
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": self.user_agent}

    def _idempotency_key(self) -> str:
        return ""  # the SDK would draw a UUID for each request, and never send it

    def _build_request(self, options: Any, **_: object) -> httpx2.Request:
        """Our posts come with their address and body ready. The SDK's own way takes four times as long."""
        given = {"Accept-Encoding": "gzip, deflate", **self.default_headers, **options.headers}
        merged = {name.lower(): value for name, value in given.items()}
        headers = {name: value for name, value in merged.items() if isinstance(value, str)}
        limits = {"timeout": _TIMEOUT.as_dict()}
        return httpx2.Request("POST", options.url, headers=headers, content=options.content, extensions=limits)


async def client() -> AsyncOpenAI:
    loop = asyncio.get_running_loop()
    if loop not in _clients:
        _clients[loop] = _new_client()
        _lifetimes[loop] = _lifetime(loop)
        await anext(_lifetimes[loop])
        for other, lifetime in _lifetimes.copy().items():
            if other.is_closed():
                await _end(lifetime)
    return _clients[loop]


def _new_client() -> AsyncOpenAI:
    # aiohttp takes half the CPU of the default transport, and its pool stays cheap with hundreds of connections.
    http = DefaultAioHttpClient(
        verify=_ssl_context(),
        limits=httpx2.Limits(max_connections=0, keepalive_expiry=15),  # to aiohttp, 0 is no limit
        follow_redirects=False,  # a redirect would carry Azure's key header to another host
    )
    return _Client(api_key="set by each request", max_retries=0, timeout=_TIMEOUT, http_client=http)


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _lifetime(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
    """A loop has no hook for its end, but `asyncio.run` closes the generators that are suspended on it."""
    try:
        yield
    finally:
        del _lifetimes[loop]
        await _clients.pop(loop).close()


async def _end(lifetime: AsyncGenerator[None, None]) -> None:
    with suppress(RuntimeError):  # another thread is already closing it
        await lifetime.aclose()


def _close_all() -> None:
    for loop, lifetime in _lifetimes.copy().items():
        if loop.is_closed():
            asyncio.run(_end(lifetime))
        elif loop.is_running():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(_end(lifetime), loop).result(timeout=1)
        else:
            loop.run_until_complete(_end(lifetime))


def _disown_all() -> None:
    """A forked child shares its parent's epoll set, so collecting these, even at exit, would deafen the parent."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((_clients.copy(), _lifetimes.copy())))
    _clients.clear()
    _lifetimes.clear()


atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
