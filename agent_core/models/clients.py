"""One HTTP client for each process and event loop, closed along with its loop.

Addresses and credentials go with each request, so every model shares the client and its connections. It keeps no
cookies, since one that answered one tenant's key would be sent with another's.

We build each request to OpenAI's APIs and parse each reply ourselves. The SDKs of Anthropic and Google are handed
this client.
"""

from __future__ import annotations

import asyncio
import atexit
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from agent_core.models.aiohttp_client import AiohttpClient
from agent_core.support.forks import after_fork
from agent_core.support.per_process import leak

_TIMEOUT = httpx2.Timeout(None, connect=10)  # once connected, `exchange` enforces the model's timeout

_clients: dict[asyncio.AbstractEventLoop, AiohttpClient] = {}
_lifetimes: dict[asyncio.AbstractEventLoop, AsyncGenerator[None, None]] = {}


async def client() -> AiohttpClient:
    loop = asyncio.get_running_loop()
    if loop not in _clients:
        _clients[loop] = _new_client()
        _lifetimes[loop] = _lifetime(loop)
        await anext(_lifetimes[loop])
        for other, lifetime in _lifetimes.copy().items():
            if other.is_closed():
                await _end(lifetime)
    return _clients[loop]


def _new_client() -> AiohttpClient:
    return AiohttpClient(
        timeout=_TIMEOUT,
        verify=ssl_context(),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        follow_redirects=False,  # a redirect would carry Azure's key header to another host
    )


@cache
def ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _lifetime(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
    """Closes the loop's client when the loop ends. asyncio has no hook for that, but `asyncio.run` closes the async
    generators that are still suspended on its loop, which runs this `finally`.
    """
    try:
        yield
    finally:
        del _lifetimes[loop]
        await _clients.pop(loop).aclose()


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


def _leak_after_fork() -> None:
    """Leaks the parent's clients in a forked child, so that they are never closed, even at exit.

    The child shares its parent's epoll set, so closing them would stop the parent from getting events on those sockets.
    """
    leak(_clients, _lifetimes)


atexit.register(_close_all)
after_fork(_leak_after_fork)
