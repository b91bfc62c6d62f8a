"""Connections to MCP servers. Each process connects on first use, on an event loop that only these connections use."""

from __future__ import annotations

import asyncio
import atexit
import ctypes
import os
import shlex
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent import futures
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TextIO, TypeVar, cast
from urllib.parse import urlsplit

from agent_core.errors import MCPServerError
from agent_core.models.headers import checked_headers
from agent_core.support.concurrency import on_loop
from agent_core.support.extras import needs_extra
from agent_core.support.per_process import per_process

with needs_extra("mcp"):
    import anyio
    import httpx2
    from mcp import Client, ConnectionClosedError, RequestTimeoutError, SessionNotFoundError, StdioServerParameters
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client


T = TypeVar("T")
Streams = tuple[Any, Any]

_SECONDS_TO_CLOSE = 10  # the SDK closes a server's input, then terminates it, then kills it


def on_mcp_loop(awaitable: Awaitable[T]) -> futures.Future[T]:
    """Starts `awaitable` on the MCP loop.

    The process's shared loop could deadlock: an async tool may block it by calling `run`, and that run may need an MCP
    connection.
    """
    return on_loop(awaitable, _loop())


@per_process
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="agent-core-mcp", daemon=True).start()
    return loop


class StdioServer:
    """A server that we start, and speak to over its standard streams."""

    def __init__(self, command: str, env: Mapping[str, str] | None) -> None:
        if not (words := shlex.split(command)):
            raise ValueError("MCPTools' command is empty.")
        self._parameters = StdioServerParameters(command=words[0], args=words[1:], env=dict(env or {}))
        self.label = Path(words[0]).name  # the arguments may hold a secret
        self.hint = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        # Celery swaps `sys.stderr` for an object that a child process can't inherit.
        async with stdio_client(self._parameters, errlog=cast(TextIO, sys.__stderr__)) as streams:
            yield streams


class HttpServer:
    """A server that speaks Streamable HTTP."""

    def __init__(self, url: str, headers: Mapping[str, str] | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("MCPTools' url must start with http:// or https://, and name a host.")
        self._url, self._headers = url, checked_headers(headers)
        self.label = parts.netloc.rpartition("@")[2]  # the rest of the URL may hold a secret
        self.hint = ""
        """The HTTP status of the latest response if it was an error, for our messages.

        The SDK's errors leave it out.
        """

    async def _record_status(self, response: httpx2.Response) -> None:
        self.hint = f" (HTTP {response.status_code} {response.reason_phrase})" if response.is_error else ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        self.hint = ""
        # No read timeout here, since each request has its own. One request's network error must not close the
        # connection for the others.
        async with (
            httpx2.AsyncClient(
                headers=self._headers,
                timeout=httpx2.Timeout(30, read=None),
                event_hooks={"response": [self._record_status]},
            ) as http,
            streamable_http_client(
                self._url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=None
            ) as streams,
        ):
            yield streams


class Connection:
    """Sends requests to one server, and reconnects when needed.

    It runs only on the MCP loop, so it needs no lock, and a fork can't leave a lock held.
    """

    def __init__(self, server: StdioServer | HttpServer, timeout: float) -> None:
        self.server, self.timeout = server, timeout

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        try:
            try:
                return await self._link().ask(request)
            except SessionNotFoundError:  # the server restarted and never read the request, so it is safe to resend
                return await self._link().ask(request)
        except RequestTimeoutError:
            problem = f"gave no answer in {self.timeout:g} s"
        except ConnectionClosedError:
            problem = "went away without answering"
        raise MCPServerError(f"The MCP server {self.server.label!r} {problem}. The call may still have taken effect.")

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in list(_links) if link.connection is self))

    def _link(self) -> _Link:
        live = (link for link in _links if link.connection is self and not link.over.is_set())
        return next(live, None) or _Link(self)


class _Link:
    """One session with the server, from connecting to closing.

    It runs in a task of its own, because the SDK's context managers must be exited by the task that entered them.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.over = asyncio.Event()
        self._opened = asyncio.Event()
        self._client: Client | None = None
        self._problem = "it closed the connection"
        self._connect_deadline = anyio.move_on_after(connection.timeout)
        self._task = asyncio.create_task(self._run_session())
        _links.append(self)

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        await self._opened.wait()
        if self._client is None:
            raise MCPServerError(f"Can't connect to the MCP server {self.connection.server.label!r}: {self._problem}")
        try:
            return await request(self._client)
        except SessionNotFoundError:
            self.over.set()
            raise

    async def close(self) -> None:
        self.over.set()
        if self._client is None:
            self._connect_deadline.cancel()
        await asyncio.wait([self._task])

    async def _run_session(self) -> None:
        timeout = self.connection.timeout
        try:
            with self._connect_deadline:
                async with Client(self._open_streams(), read_timeout_seconds=timeout, cache=None) as self._client:
                    self._connect_deadline.deadline = float("inf")
                    self._opened.set()
                    await self.over.wait()
            self._problem = f"it gave no answer in {timeout:g} s"
        except Exception as error:
            self._problem = _first_cause(error) + self.connection.server.hint
        finally:
            self._client = None
            self.over.set()
            self._opened.set()
            _links.remove(self)

    @asynccontextmanager
    async def _open_streams(self) -> AsyncIterator[Streams]:
        """Opens the server's streams, and sets `over` when the server closes them.

        The SDK doesn't report that an idle server has died, so without this the next call would fail.
        """
        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay(messages: AsyncIterator[Any]) -> None:
            with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in messages:
                    await send.send(message)
            self.over.set()

        async with self.connection.server.open() as (read, write), anyio.create_task_group() as tasks:
            tasks.start_soon(relay, read)
            yield receive, write
            tasks.cancel_scope.cancel()


def _first_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    return str(error) or type(error).__name__


_links: list[_Link] = []


def _close_all() -> None:
    futures.wait([on_mcp_loop(link.close()) for link in list(_links)], _SECONDS_TO_CLOSE)


def _leak_after_fork() -> None:
    """Leaks the parent's links in a forked child. Finalizing them, even at exit, would kill the parent's servers."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_links.copy()))
    _links.clear()


atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_after_fork)
