"""Sends a stream of server-sent events, with heartbeats, until it ends or its reader leaves, stalls or is refused."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Any

from fastapi import Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_core.errors import AgentError
from agent_workers.gateway.refusals import until_refused

DONE = b"data: [DONE]\n\n"
"""The last frame of a stream for OpenAI's clients and for the AI SDK."""
HEARTBEAT_SECONDS: float = 15
_STALLED_READER_SECONDS = 60
_BEGUN = "agent_workers.stream"
"""The key, in a request's scope, of the stream that it has begun."""


def streaming(
    frames: AsyncGenerator[bytes],
    headers: dict[str, str] | None = None,
    *,
    if_cut_short: Callable[[AgentError], bytes] = lambda _: b"",
) -> Response:
    """A response that sends `frames`. It closes them when the reader leaves or stalls.

    If the server stops or the caller is refused before the last frame, the reader gets `if_cut_short` of that cause.
    """
    return _Stream(frames, headers, if_cut_short)


def with_streams(app: ASGIApp) -> ASGIApp:
    """Sends a stream's body after `app` has returned.

    Until it returns, FastAPI holds the request's body, and suspended calls that would be a fifth of a stream's memory.
    """

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        await app(scope, receive, send)
        if stream := scope.pop(_BEGUN, None):
            for name in [name for name in scope if isinstance(scope[name], AsyncExitStack)]:
                del scope[name]  # FastAPI has closed these, and they take 3 KB
            await stream.send_body(scope, receive, send)

    return answer


class _Stream(Response):
    """It sends only its headers when it is called, and leaves the rest to `with_streams`."""

    media_type = "text/event-stream"

    def __init__(
        self, frames: AsyncGenerator[bytes], headers: dict[str, str] | None, if_cut_short: Callable[[AgentError], bytes]
    ) -> None:
        self._frames, self._if_cut_short = frames, if_cut_short
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no", **(headers or {})})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        scope[_BEGUN], self.raw_headers = self, []

    async def send_body(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self._send_frames(send))
        refusal = until_refused(Request(scope), or_stopping=True)
        ends: list[asyncio.Future[Any]] = [sending, asyncio.create_task(_keep_alive(receive, send)), refusal]
        try:
            await _any_done(ends)
        finally:
            for each in ends:
                each.cancel()
            await asyncio.wait([sending])
        if not sending.cancelled():
            sending.result()
            await _send_unless_stalled(send, b"", more_body=False)
        elif not refusal.cancelled() and isinstance(cause := refusal.exception(), AgentError):
            await _send_unless_stalled(send, self._if_cut_short(cause), more_body=False)

    async def _send_frames(self, send: Send) -> None:
        """It needs no timeout. While it waits for a stalled reader, so does the next heartbeat, which has one."""
        async with aclosing(self._frames):
            async for each in self._frames:
                await send({"type": "http.response.body", "body": each, "more_body": True})
                del each  # it may hold a file, and the next may be long in coming


def _any_done(futures: list[asyncio.Future[Any]]) -> asyncio.Future[None]:
    """Like `asyncio.wait`, which would take another KB for each stream."""

    def finish(_: object) -> None:
        if not done.done():
            done.set_result(None)

    done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    for each in futures:
        each.add_done_callback(finish)
    return done


async def _keep_alive(receive: Receive, send: Send) -> None:
    """Sends heartbeats until the reader leaves or stalls."""
    while True:
        try:
            async with asyncio.timeout(_until_heartbeat()):
                if (await receive())["type"] == "http.disconnect":
                    return
        except TimeoutError:
            if not await _send_unless_stalled(send, b": ping\n\n", more_body=True):
                return


def _until_heartbeat() -> float:
    """Up to a fifteenth short of the full time, so that many streams' heartbeats share one wakeup of the process."""
    return HEARTBEAT_SECONDS - time.monotonic() % (HEARTBEAT_SECONDS / 15)


async def _send_unless_stalled(send: Send, body: bytes, *, more_body: bool) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(_STALLED_READER_SECONDS):
            await send({"type": "http.response.body", "body": body, "more_body": more_body})
            return True
    return False


def frame(data: dict[str, Any], **fields: str | None) -> bytes:
    """One server-sent event. The JSON is pure ASCII, because many readers would take U+2028 for a line break."""
    lines = {**fields, "data": json.dumps(data, separators=(",", ":"))}
    return "".join(f"{name}: {value}\n" for name, value in lines.items() if value).encode() + b"\n"
