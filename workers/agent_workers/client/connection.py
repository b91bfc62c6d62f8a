"""HTTP requests to the gateway. They are retried across its restarts, and raise the same errors as a direct client."""

from __future__ import annotations

import asyncio
import json
import os
import random
import re
import time
from collections.abc import AsyncGenerator, Generator
from typing import Any
from weakref import finalize

import httpx

from agent_core import RunResponseEvent
from agent_core.observability import monitoring
from agent_core.values.failure import Failure
from agent_workers.client.wire import END_OF_STREAM, Problem
from agent_workers.errors import SetupError, Unavailable
from agent_workers.event_kinds import is_known

CALL_RETRY_SECONDS: float = 5
"""How many seconds a failing request is retried for."""
WAIT_RETRY_SECONDS: float = 60
"""The same limit for waits and streams. It is longer, so that they survive a gateway's restart as the run does."""

_TIMEOUT = httpx.Timeout(60, connect=5)  # the gateway sends a heartbeat every 15 s, so this is four missed ones
_ALL_KINDS = {"Event-Kinds": "all"}  # a header, since a gateway of 0.1.0 refuses a parameter that it doesn't know
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)


class NotFound(LookupError):
    """A session or summary isn't there."""


class Connection:
    """A connection to the gateway. It is safe to share between threads, event loops and forked processes."""

    def __init__(self, url: str, api_key: str | None) -> None:
        self._url = _checked_url(url)
        self._address = str(self._url.copy_with(userinfo=b""))
        if api_key is not None and not re.fullmatch(r"[!-~]+", api_key := api_key.strip()):
            raise ValueError("api_key must be ASCII, without spaces, and not empty.")
        self._options: dict[str, Any] = {
            "base_url": self._url,
            "headers": {"Authorization": f"Bearer {api_key}"} if api_key else {},
            "timeout": _TIMEOUT,
            "verify": httpx.create_ssl_context(),  # made once, as it is slow
            "limits": httpx.Limits(max_connections=None),  # open streams must not hold up a cancel
        }
        self._pools: dict[int, httpx.Client] = {}
        finalize(self, _close_this_process_pool, self._pools)

    def call(
        self, method: str, path: str, *, retry_seconds: float | None = None, repeatable: bool = True, **options: Any
    ) -> Any:
        """Sends a request, and returns the response's JSON.

        A request that isn't `repeatable` is retried only if it never connected.
        """
        outage = _Outage(self._address, retry_seconds)
        headers = {"Content-Type": "application/json", **monitoring.current_context()}
        while True:
            try:
                return self._read(self._pool().request(method, path, headers=headers, **options))
            except (httpx.TransportError, Unavailable) as error:
                time.sleep(outage.next_delay(error, give_up=not (repeatable or isinstance(error, _NEVER_SENT))))

    async def aget(self, path: str, *, retry_seconds: float, **options: Any) -> Any:
        outage = _Outage(self._address, retry_seconds)
        async with httpx.AsyncClient(**self._options) as client:  # not kept: a client is tied to one event loop
            while True:
                try:
                    return self._read(await client.get(path, **options))
                except (httpx.TransportError, Unavailable) as error:
                    await asyncio.sleep(outage.next_delay(error))

    def events(self, path: str, after: str | None) -> Generator[RunResponseEvent]:
        reader = _Reader(after, _Outage(self._address, WAIT_RETRY_SECONDS))
        while not reader.done:
            try:
                with self._pool().stream("GET", path, params=reader.params, headers=_ALL_KINDS) as response:
                    if not _is_stream(response):
                        response.read()
                        raise self._error_of(response)
                    for line in response.iter_lines():
                        yield from reader.take(line)
                reader.require_end()
            except (httpx.TransportError, Unavailable) as error:
                time.sleep(reader.outage.next_delay(error))

    async def aevents(self, path: str, after: str | None) -> AsyncGenerator[RunResponseEvent]:
        reader = _Reader(after, _Outage(self._address, WAIT_RETRY_SECONDS))
        async with httpx.AsyncClient(**self._options) as client:
            while not reader.done:
                try:
                    async with client.stream("GET", path, params=reader.params, headers=_ALL_KINDS) as response:
                        if not _is_stream(response):
                            await response.aread()
                            raise self._error_of(response)
                        async for line in response.aiter_lines():
                            for event in reader.take(line):
                                yield event
                    reader.require_end()
                except (httpx.TransportError, Unavailable) as error:
                    await asyncio.sleep(reader.outage.next_delay(error))

    def close(self) -> None:
        _close_this_process_pool(self._pools)

    def _pool(self) -> httpx.Client:
        """This process's connection pool. A forked child gets a new one, so that it never uses its parent's sockets."""
        return self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), httpx.Client(**self._options))

    def _read(self, response: httpx.Response) -> Any:
        if response.status_code == httpx.codes.NO_CONTENT:
            return None
        if response.is_success and _content_type(response) == "application/json":
            return response.json()
        raise self._error_of(response)

    def _error_of(self, response: httpx.Response) -> BaseException:
        status_line = f"{response.status_code} {response.reason_phrase}"
        problem = Problem.from_dict(response.json()) if _is_problem(response) else None
        if response.is_server_error and (problem is None or problem.code == Unavailable.code):
            return Unavailable(problem.detail if problem else status_line)
        if problem is None or problem.code == "no_such_route":
            return SetupError(f"{self._address} answered {status_line}, and not as the gateway does. Check the url.")
        if kind := {"invalid_request": ValueError, "bad_request": ValueError, "not_found": NotFound}.get(problem.code):
            return kind(problem.detail)
        code = "error" if response.is_server_error else problem.code
        return Failure(code=code, message=problem.detail).exception()


class _Outage:
    """Paces the retries of a request, and gives up once they have failed for `retry_seconds` seconds in a row."""

    def __init__(self, address: str, retry_seconds: float | None) -> None:
        self._address, self._retry_seconds = address, CALL_RETRY_SECONDS if retry_seconds is None else retry_seconds
        self._since: float | None = None

    def end(self) -> None:
        self._since = None

    def next_delay(self, error: Exception, *, give_up: bool = False) -> float:
        """The seconds to wait before the next try. Raises `Unavailable` when it is time to give up."""
        self._since = self._since or time.monotonic()
        lasted = time.monotonic() - self._since
        if give_up or lasted >= self._retry_seconds:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"The gateway at {self._address} can't be used: {cause}") from error
        return min(0.1 + lasted, 2, self._retry_seconds - lasted) * random.uniform(0.5, 1)


class _Reader:
    """Parses server-sent events across reconnections, and remembers the id from which to reconnect."""

    def __init__(self, after: str | None, outage: _Outage) -> None:
        self.outage, self.done = outage, False
        self.params = {"after": after} if after else {}
        self._data: str | None = None

    def take(self, line: str) -> list[RunResponseEvent]:
        """Reads one line.

        An event is returned only at the blank line that ends it, since a stream may be cut anywhere.
        """
        self.outage.end()
        self.done |= line == END_OF_STREAM
        data, self._data = self._data, line.removeprefix("data: ") if line.startswith("data: ") else None
        if line or data is None:
            return []
        event = json.loads(data)
        self.params = {"after": event["id"]} if "id" in event else self.params
        return [RunResponseEvent.from_dict(event)] if is_known(event) else []

    def require_end(self) -> None:
        if not self.done:
            raise Unavailable("The stream was closed before its end.")


def _close_this_process_pool(pools: dict[int, httpx.Client]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close()


def _checked_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("url must be the gateway's, such as http://127.0.0.1:8000.")
    return parsed.copy_with(path=parsed.path.rstrip("/").removesuffix("/v1") + "/v1/", query=None)


def _content_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0]


def _is_stream(response: httpx.Response) -> bool:
    return response.is_success and _content_type(response) == "text/event-stream"


def _is_problem(response: httpx.Response) -> bool:
    return _content_type(response) == "application/problem+json" and "code" in response.json()
