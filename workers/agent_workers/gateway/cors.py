"""Lets the pages in `CORS_ORIGINS` call the API. Our own pages are left out, since they go by a cookie."""

from __future__ import annotations

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_workers.gateway.paths import own_path

_EXPOSED = ("Content-Disposition", "Location", "Retry-After", "WWW-Authenticate", "X-Run-Id")


def with_cors(app: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """Any header is allowed, since SDKs add their own. Cookies aren't."""
    cors = CORSMiddleware(
        app, origins, allow_methods=["*"], allow_headers=["*"], allow_private_network=True, expose_headers=_EXPOSED
    )

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        await (cors if scope["type"] == "http" and is_for_api(scope) else app)(scope, receive, send)

    return route if origins else app


def is_for_api(scope: Scope) -> bool:
    return f"{own_path(scope)}/".startswith(("/v1/", "/mcp/"))
