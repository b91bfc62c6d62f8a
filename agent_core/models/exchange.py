"""Sends one request, and feeds its response to an assembler. It times out only if the answer stops making progress."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager

import aiohttp
import httpx2
import openai

from agent_core.errors import ModelProviderError
from agent_core.models.assembly import Assembler
from agent_core.models.base import Reply
from agent_core.models.clients import client
from agent_core.models.failures import heed_headers, provider_error
from agent_core.models.framing import Framing, parse
from agent_core.models.lenient_json import as_objects

# Seconds to wait for the end of the body after a stream's last event. Only then can the connection be reused.
_LINGER = 0.25

_CONNECTION_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL, aiohttp.ClientError)
_HEADERS = {
    "accept-encoding": "gzip, deflate",
    "accept": "application/json",
    "content-type": "application/json",
    "user-agent": f"_Client/Python {openai.__version__}",  # as release 0.1.0 sends it, since a gateway may match on it
}


async def exchange(url: str, headers: dict[str, str], body: bytes, into: Assembler, timeout: float | None) -> Reply:
    http, response = await client(), None
    try:
        async with _deadline(into, timeout) as deadline:
            response = await _post(http, url, headers, body)
            async with aclosing(response):
                if not response.is_success:
                    raise provider_error(parse(await response.aread()), response.status_code)
                await _read(response, into, deadline, timeout)
        return into.reply()
    except ModelProviderError as error:
        if response is not None:  # the headers of a 200 count too: they may forbid a retry of a stream that breaks
            heed_headers(error, response.headers)
        raise


@asynccontextmanager
async def _deadline(into: Assembler, timeout: float | None) -> AsyncIterator[asyncio.Timeout]:
    """Turns a timeout or a broken connection into our error.

    A complete answer is kept, even if the token counts that follow it were lost.
    """
    deadline = asyncio.timeout(timeout)
    try:
        async with deadline:
            yield deadline
    except TimeoutError:
        if not deadline.expired():
            raise
        if not into.finished:
            raise ModelProviderError(f"The request timed out: the model made no progress for {timeout} s.") from None
    except _CONNECTION_ERRORS as error:
        if not into.finished:
            raise _connection_error(error.__cause__ or error) from None


async def _post(http: httpx2.AsyncClient, url: str, headers: dict[str, str], body: bytes) -> httpx2.Response:
    """Returns the response with its body unread."""
    merged = _HEADERS | {name.lower(): value for name, value in headers.items()}
    try:
        # `http.post` would also merge in the client's own headers and cookies, which costs CPU and isn't wanted.
        return await http.send(httpx2.Request("POST", url, headers=merged, content=body), stream=True)
    except (httpx2.RequestError, ssl.SSLError) as broken:
        raise _connection_error(broken) from None


def _connection_error(cause: BaseException) -> ModelProviderError:
    return ModelProviderError(f"Connection error: {str(cause) or type(cause).__name__}")


async def _read(response: httpx2.Response, into: Assembler, deadline: asyncio.Timeout, timeout: float | None) -> None:
    now = asyncio.get_running_loop().time
    framing = Framing()
    over = False
    async for chunk in response.aiter_bytes():
        if over:
            continue
        progress = _add(framing.feed(chunk), into)
        into.finished |= framing.done
        over = framing.done or into.closed
        wait = _LINGER if over else timeout if progress else None
        if wait is not None and not deadline.expired():
            deadline.reschedule(now() + wait)
    _add(framing.close(), into)
    into.finished |= framing.done

    if not into.finished and (plain := framing.plain):
        document = parse(plain)
        if isinstance(document, str):
            raise ModelProviderError(f"The reply isn't JSON: {document[:1000]}")
        for body in as_objects(document):
            into.add_whole(body)


def _add(events: Iterable[object], into: Assembler) -> bool:
    progress = False
    for event in events:
        for item in as_objects(event):
            progress |= into.add(item)
    return progress
