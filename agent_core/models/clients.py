"""One SDK client for each process and event loop, closed along with its loop.

Addresses and credentials go with each request, so every model shares the client and its connections.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache

import httpx2
from openai import AsyncOpenAI, DefaultAioHttpClient

_Key = tuple[int, asyncio.AbstractEventLoop]

_clients: dict[_Key, tuple[AsyncOpenAI, AsyncGenerator[None, None]]] = {}


async def client() -> AsyncOpenAI:
    key = (os.getpid(), asyncio.get_running_loop())
    if key not in _clients:
        _clients[key] = (_new_client(), lifetime := _lifetime(key))
        await anext(lifetime)
        for loop, abandoned in _ours():
            if loop.is_closed():
                await _end(abandoned)
    return _clients[key][0]


def _new_client() -> AsyncOpenAI:
    # aiohttp takes half the CPU of the default transport, and its pool stays cheap with hundreds of connections.
    http = DefaultAioHttpClient(
        verify=_ssl_context(),
        limits=httpx2.Limits(max_connections=0, keepalive_expiry=15),  # to aiohttp, 0 is no limit
        follow_redirects=False,  # a redirect would carry Azure's key header to another host
    )
    return AsyncOpenAI(api_key="set by each request", max_retries=0, timeout=None, http_client=http)


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _lifetime(key: _Key) -> AsyncGenerator[None, None]:
    """A loop has no hook for its end, but `asyncio.run` closes the generators that are suspended on it."""
    try:
        yield
    finally:
        await _clients.pop(key)[0].close()


def _ours() -> list[tuple[asyncio.AbstractEventLoop, AsyncGenerator[None, None]]]:
    """A forked child leaves its parent's connections alone."""
    return [(loop, lifetime) for (pid, loop), (_, lifetime) in _clients.copy().items() if pid == os.getpid()]


async def _end(lifetime: AsyncGenerator[None, None]) -> None:
    with suppress(RuntimeError):  # another thread is already closing it
        await lifetime.aclose()


@atexit.register
def _close_all() -> None:
    for loop, lifetime in _ours():
        if loop.is_closed():
            asyncio.run(_end(lifetime))
        elif loop.is_running():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(_end(lifetime), loop).result(timeout=1)
        else:
            loop.run_until_complete(_end(lifetime))
