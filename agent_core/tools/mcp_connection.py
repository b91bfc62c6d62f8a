"""Connections to MCP servers. Each process connects on first use, on an event loop that only these connections use."""

from __future__ import annotations

import asyncio
import atexit
import itertools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent import futures
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from agent_core.errors import MCPServerError
from agent_core.support.concurrency import on_loop
from agent_core.support.extras import needs_extra
from agent_core.support.forks import after_fork
from agent_core.support.per_process import leak, per_process
from agent_core.tools.mcp_servers import HttpServer, StdioServer, Streams

with needs_extra("mcp"):
    import anyio
    from mcp import Client, ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError, types
    from mcp.shared.message import SessionMessage
    from mcp.types.version import MODERN_PROTOCOL_VERSIONS


T = TypeVar("T")

_SECONDS_TO_CLOSE = 10  # the SDK closes a server's input, then terminates it, then kills it
_SECONDS_TO_SUBSCRIBE = 1
MOST_FOR_RUNS = 64
"""How many sessions that were opened for tenants' runs a process keeps open, unless more than that are in use."""
_moments = itertools.count(1)
"""Puts listings and changes in order. Two readings of a clock could be equal."""


class Listing(NamedTuple):
    asked_at: int
    tools: list[types.Tool]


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


class Connection:
    """Sends requests to one server, and reconnects when needed.

    It runs only on the MCP loop, so it needs no lock, and a fork can't leave a lock held.
    """

    def __init__(self, server: StdioServer | HttpServer, timeout: float) -> None:
        self.server, self.timeout = server, timeout
        self.is_for_runs = False
        self.listing: Listing | None = None
        """The latest, for the toolkits of later steps."""
        self.names_listed: set[str] = set()

    def shared_as(self, key: Hashable) -> Connection:
        """The connection for all steps that give this key. It is forgotten once its session has been closed."""
        self.is_for_runs = True
        return _for_runs.setdefault(key, self)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            return await self._ask(lambda _, client: client.call_tool(name, arguments))
        except (RequestTimeoutError, ConnectionClosedError) as error:
            raise MCPServerError(f"{self._explain(error)} The call may still have taken effect.") from None

    async def list_tools(self) -> Listing:
        try:
            listing = await self._ask(_Link.list_tools)
        except (RequestTimeoutError, ConnectionClosedError) as error:
            raise MCPServerError(f"{self._explain(error)} Its tools aren't listed.", retryable=True) from None
        except MCPError as error:
            refusal = self.server.error(f"The MCP server {self.server.label!r} didn't list its tools: {error}", error)
            refusal.retryable &= error.code != types.METHOD_NOT_FOUND
            raise refusal from None
        self.listing = max(listing, self.listing or listing, key=lambda each: each.asked_at)
        self.names_listed = self.names_listed | {tool.name for tool in listing.tools}
        return listing

    def is_current(self, listing: Listing) -> bool:
        """False once the server has announced a change, or its session has ended. Any thread may ask."""
        link = self._live_link()
        return link is not None and link.changed_at < listing.asked_at

    @property
    def may_announce_late(self) -> bool:
        """Whether the news that a call has changed the tools may arrive after the call's result."""
        link = self._live_link()
        return link is not None and link.may_announce_late

    async def _ask(self, request: Callable[[_Link, Client], Awaitable[T]]) -> T:
        try:
            return await (self._live_link() or _Link(self)).ask(request)
        except SessionNotFoundError:  # the server restarted and never read the request, so it is safe to resend
            return await (self._live_link() or _Link(self)).ask(request)

    def _explain(self, error: RequestTimeoutError | ConnectionClosedError) -> str:
        timed_out = isinstance(error, RequestTimeoutError)
        problem = f"gave no answer in {self.timeout:g} s" if timed_out else "went away without answering"
        return f"The MCP server {self.server.label!r} {problem}."

    def _live_link(self) -> _Link | None:
        return next((link for link in list(_links) if link.connection is self and not link.over.is_set()), None)


class _Link:
    """One session with the server, from connecting to closing.

    It runs in a task of its own, because the SDK's context managers must be exited by the task that entered them.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.over = asyncio.Event()
        self.changed_at = next(_moments)
        """When the server's tools may last have changed."""
        self.may_announce_late = False
        self.requests_under_way, self.used_at = 0, next(_moments)
        self._needs_subscription = False
        self._subscription: asyncio.Task[None] | None = None
        self._subscribed = asyncio.Event()
        self._opened = asyncio.Event()
        self._client: Client | None = None
        self._cause: BaseException = ConnectionError("it closed the connection")
        self._connect_deadline = anyio.move_on_after(connection.timeout)
        self._task = asyncio.create_task(self._run_session())
        _links.append(self)

    async def ask(self, request: Callable[[_Link, Client], Awaitable[T]]) -> T:
        self.requests_under_way += 1
        try:
            return await self._send(request)
        finally:
            self.requests_under_way, self.used_at = self.requests_under_way - 1, next(_moments)
            if self.connection.is_for_runs:
                _close_surplus()

    async def _send(self, request: Callable[[_Link, Client], Awaitable[T]]) -> T:
        await self._opened.wait()
        if self._client is None:
            server, problem = self.connection.server, str(self._cause) or type(self._cause).__name__
            raise server.error(f"Can't connect to the MCP server {server.label!r}: {problem}", self._cause)
        try:
            return await request(self, self._client)
        except SessionNotFoundError:
            self.over.set()
            raise

    async def list_tools(self, client: Client) -> Listing:
        if self._needs_subscription and (self._subscription is None or self._subscription.done()):
            self._subscribed.clear()
            self._subscription = asyncio.create_task(self._subscribe(client))
        if self._needs_subscription:
            with anyio.move_on_after(_SECONDS_TO_SUBSCRIBE):
                await self._subscribed.wait()
        listing, seen, cursor = Listing(next(_moments), []), set[str | None](), None
        while cursor not in seen:  # the last page's cursor is None, and a broken server repeats a cursor
            seen.add(cursor)
            page = await client.list_tools(cursor=cursor)
            listing.tools.extend(page.tools)
            cursor = page.next_cursor
        return listing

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
                    self._note_protocol(self._client)
                    self._opened.set()
                    await self.over.wait()
            self._cause = ConnectionError(f"it gave no answer in {timeout:g} s")
        except Exception as error:
            self._cause = _first_cause(error)
        finally:
            self._client = None
            self.over.set()
            self._opened.set()
            _links.remove(self)
            if self._subscription:
                self._subscription.cancel()

    def _note_protocol(self, client: Client) -> None:
        """Only the older protocol on standard streams sends announcements and results in one order."""
        tools = client.server_capabilities.tools
        if tools and tools.list_changed:
            self._needs_subscription = client.protocol_version in MODERN_PROTOCOL_VERSIONS
            self.may_announce_late = self._needs_subscription or isinstance(self.connection.server, HttpServer)

    async def _subscribe(self, client: Client) -> None:
        """Asks for announcements, which the newer protocol sends only on request. `_open_streams` notes them.

        Any that came before the subscription or after its end are lost, so both of those count as a change.
        """
        with suppress(Exception):  # the next listing subscribes again
            async with client.listen(tools_list_changed=True) as announcements:
                self.changed_at = next(_moments)
                self._subscribed.set()
                try:
                    async for _ in announcements:
                        pass
                finally:
                    self.changed_at = next(_moments)
        self._subscribed.set()

    @asynccontextmanager
    async def _open_streams(self) -> AsyncIterator[Streams]:
        """Opens the server's streams, and sets `over` when the server closes them.

        The SDK doesn't report that an idle server has died, so without this the next call would fail. A change of
        tools is noted here too: the SDK's handler runs in a task of its own, which a later result could overtake.
        """
        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay(messages: AsyncIterator[Any]) -> None:
            with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in messages:
                    if _announces_a_change(message):
                        self.changed_at = next(_moments)
                    await send.send(message)
            self.over.set()

        async with self.connection.server.open() as (read, write), anyio.create_task_group() as tasks:
            tasks.start_soon(relay, read)
            yield receive, write
            tasks.cancel_scope.cancel()


def _announces_a_change(item: SessionMessage | Exception) -> bool:
    message = item.message if isinstance(item, SessionMessage) else None
    return isinstance(message, types.JSONRPCNotification) and message.method == "notifications/tools/list_changed"


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    return error


_links: list[_Link] = []
_for_runs: WeakValueDictionary[Hashable, Connection] = WeakValueDictionary()


async def close_connections(is_meant: Callable[[Connection], bool]) -> None:
    await asyncio.gather(*(link.close() for link in list(_links) if is_meant(link.connection)))


def _close_surplus() -> None:
    """Closes the idle sessions that were used longest ago. A step that needs one again opens it anew."""
    live = [link for link in _links if link.connection.is_for_runs and not link.over.is_set()]
    idle = sorted((link for link in live if not link.requests_under_way), key=lambda link: link.used_at)
    for link in idle[: max(0, len(live) - MOST_FOR_RUNS)]:
        link.over.set()


def _close_all() -> None:
    futures.wait([on_mcp_loop(link.close()) for link in list(_links)], _SECONDS_TO_CLOSE)


def _leak_after_fork() -> None:
    """Leaks the parent's links in a forked child. Finalizing them, even at exit, would kill the parent's servers."""
    leak(_links)


atexit.register(_close_all)
after_fork(_leak_after_fork)
