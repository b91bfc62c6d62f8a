"""Sends one request, and feeds its response to an assembler. It times out only if the answer stops making progress."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing, asynccontextmanager
from importlib.metadata import version

import httpx2

from agent_core.errors import ModelProviderError
from agent_core.models.aiohttp_client import AiohttpClient, PlainResponse
from agent_core.models.assembly import Assembler
from agent_core.models.base import Reply
from agent_core.models.clients import client
from agent_core.models.failures import heed_headers, provider_error
from agent_core.models.framing import Framing, parse
from agent_core.models.lenient_json import as_objects

# Seconds to wait for the end of the body after a stream's last event. Only then can the connection be reused.
_LINGER = 0.25

_CONNECTION_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError)
_HEADERS = {
    "accept-encoding": "gzip, deflate",
    "accept": "application/json",
    "content-type": "application/json",
    "user-agent": f"_Client/Python {version('openai')}",  # as release 0.1.0 sends it, since a gateway may match on it
}

Response = httpx2.Response | PlainResponse
Extend = Callable[[bool], None]
"""Moves the deadline, if what has just arrived was progress."""


async def post(url: str, headers: dict[str, str], body: bytes, into: Assembler, timeout: float | None) -> Reply:
    merged = _HEADERS | {name.lower(): value for name, value in headers.items()}
    return await exchange(lambda http: http.post_directly(url, merged, body), into, timeout)


async def exchange(
    send: Callable[[AiohttpClient], Awaitable[Response]],
    into: Assembler,
    timeout: float | None,
    *broken: type[Exception],
) -> Reply:
    """`broken` is the exception that an SDK in `send` puts in the place of a connection's."""
    http, response = await client(), None
    try:
        async with deadline_on_progress(into, timeout, *broken) as extend:
            response = await send(http)
            async with aclosing(response):
                if not 200 <= response.status_code < 300:
                    body = b"".join([chunk async for chunk in response.aiter_bytes()])
                    raise provider_error(parse(body), response.status_code)
                await _read(response, into, extend)
        return into.reply()
    except ModelProviderError as error:
        if response is not None:  # the headers of a 200 count too: they may forbid a retry of a stream that breaks
            heed_headers(error, response.headers)
        raise


@asynccontextmanager
async def deadline_on_progress(
    into: Assembler, timeout: float | None, *broken: type[Exception]
) -> AsyncIterator[Extend]:
    """Turns a timeout or a broken connection into our error.

    A complete answer is kept, even if the token counts that follow it were lost.
    """
    deadline, now = asyncio.timeout(timeout), asyncio.get_running_loop().time
    connection_errors: tuple[type[Exception], ...] = _CONNECTION_ERRORS + broken

    def extend(progress: bool) -> None:
        seconds = _LINGER if into.closed else timeout if progress else None
        if seconds is not None and not deadline.expired():
            deadline.reschedule(now() + seconds)

    try:
        async with deadline:
            yield extend
    except TimeoutError:
        if not deadline.expired():
            raise
        if not into.finished:
            raise ModelProviderError(f"The request timed out: the model made no progress for {timeout} s.") from None
    except connection_errors as error:
        if not into.finished:
            cause = error if str(error) else error.__cause__ or error
            raise ModelProviderError(f"Connection error: {str(cause) or type(cause).__name__}") from None


async def _read(response: Response, into: Assembler, extend: Extend) -> None:
    framing = Framing()
    async for chunk in response.aiter_bytes():
        if into.closed:
            continue
        progress = _add(framing.feed(chunk), into)
        into.finished |= framing.done
        into.closed |= framing.done
        extend(progress)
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
