"""What the routes under /v1 share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from agent_core.errors import LimitExceeded
from agent_core.values.options import Name
from agent_core.values.shape import Shape, is_json
from agent_workers.client.wire import MOST_ITEMS, Problem
from agent_workers.errors import Unavailable
from agent_workers.gateway import middleware as intake  # noqa: F401 (it registers `:escaped`)
from agent_workers.gateway.auth import authenticate
from agent_workers.gateway.problems import documented

T = TypeVar("T")
S = TypeVar("S", bound=Shape)

Limit = Annotated[int, Query(ge=1, le=MOST_ITEMS)]
IdempotencyKey = Annotated[Name | None, Header(description="The same key and request give the same run.")]


def api_router(tag: str, errors: type[Shape] = Problem) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=_KeyedRoute, responses=documented(errors))


def reply(content: Shape | dict[str, Any], status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """A shape leaves out what is None, as `to_dict` does everywhere."""
    body = content.to_json() if isinstance(content, Shape) else to_json(content, inf_nan_mode="null")
    return Response(body, status, headers, "application/json")


def listing(items: Sequence[Shape], before: str | None = None, status: int = 200) -> Response:
    return reply({"items": [item.to_dict() for item in items], "next": before}, status)


def page(found: Sequence[S], limit: int, id_of: Callable[[S], str]) -> Response:
    """`found` has one item more than `limit` if there is another page."""
    return listing(found[:limit], id_of(found[limit - 1]) if len(found) > limit else None)


async def while_connected(request: Request, wait: Coroutine[Any, Any, T]) -> T:
    """Gives up a long wait once nobody is left to answer."""

    async def leaving() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    waiting, left = asyncio.create_task(wait), asyncio.create_task(leaving())
    try:
        await asyncio.wait([waiting, left], return_when=asyncio.FIRST_COMPLETED)
        if not waiting.done():
            raise left.exception() or ClientDisconnect
        return waiting.result()
    except asyncio.CancelledError:  # by a server whose time to stop is up. Left alone, that would be a bare 500
        raise Unavailable("The gateway is stopping. Ask again.") from None
    finally:
        waiting.cancel()
        left.cancel()


class _KeyedRoute(APIRoute):
    """FastAPI reads a body before it resolves dependencies. Here the key comes first."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_key(request: Request) -> Response:
            await authenticate(request)
            self._check_query(request)
            if self.body_field:
                request = _JsonRequest(request.scope, request.receive)
                await request.parse()
            return await handle(request)

        return handle_with_key

    def _check_query(self, request: Request) -> None:
        """A misspelt filter would list every user's runs or sessions."""
        known = [each.alias for each in self.dependant.query_params]
        if known and (unknown := sorted(request.query_params.keys() - known)):
            raise ValueError(f"There is no query parameter {unknown[0]!r}. This route takes: {', '.join(known)}.")


class _JsonRequest(Request):
    async def parse(self) -> None:
        if self.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "Send JSON, with the header: Content-Type: application/json")
        self._parsed = await asyncio.to_thread(_parse, await self.body())

    async def json(self) -> Any:
        return self._parsed


def _parse(body: bytes) -> Any:
    """The parser stops at 200 levels, which is safe to recurse into. Each field's own depth is checked later."""
    try:
        parsed = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitExceeded("The nesting of the body is over the limit MAX_JSON_DEPTH.") from None
        raise HTTPException(400, f"The body isn't JSON: {error}.") from None
    if not is_json(parsed):
        raise HTTPException(400, "The body has a number that is too large.")
    return parsed
