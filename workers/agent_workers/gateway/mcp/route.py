"""The route /mcp, which admits a caller as the other routes do, and hands the request to the MCP server."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from pydantic_core import from_json

from agent_workers.client.direct import DirectBackend
from agent_workers.gateway.auth import CallerBackend
from agent_workers.gateway.origins import require_same_origin
from agent_workers.gateway.problems import json_rpc_error
from agent_workers.gateway.roles import needs
from agent_workers.gateway.routing import api_router, reply

router = api_router("MCP", prefix="")

_INSTALL = "This gateway needs the extra `mcp` for MCP. In your clone of agent-workers, run: pip install '.[mcp]'"


async def _body(request: Request) -> bytes:
    """Reads the body, unless it comes from a page of another origin, which MCP refuses even with a key."""
    origin = request.headers.get("origin")
    if origin is not None and origin not in request.app.state.backend.settings.cors_origins:
        require_same_origin(request)
    return (await request.body()).removeprefix(b"\xef\xbb\xbf")


@router.api_route("/mcp", methods=["GET", "POST", "DELETE"], include_in_schema=False)
@router.api_route("/mcp/", methods=["GET", "POST", "DELETE"], include_in_schema=False)
@needs("viewer")
async def serve_mcp(request: Request, body: Annotated[bytes, Depends(_body)], backend: CallerBackend) -> Response:
    try:
        answer = await asyncio.to_thread(_load_server)
    except ImportError:
        # Some clients show only the status of an HTTP error, but all show the error that answers their request.
        with suppress(ValueError, TypeError, KeyError):
            return reply(json_rpc_error(from_json(body)["id"], _INSTALL))
        raise HTTPException(501, _INSTALL) from None
    return await answer(request, body, backend)


def _load_server() -> Callable[[Request, bytes, DirectBackend], Awaitable[Response]]:
    from agent_workers.gateway.mcp.exchange import answer  # imported late, since `mcp` takes half a second

    return answer
