"""What every request passes through before it is routed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException, Request
from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_core.values.limits import Limits
from agent_workers.errors import Unavailable
from agent_workers.gateway.origins import require_local
from agent_workers.gateway.paths import keep_escapes
from agent_workers.gateway.problems import respond
from agent_workers.gateway.stored_keys import StoredKeys


class GatewayMiddleware:
    """Refuses oversized bodies and, while no key is required, remote callers. It continues the caller's trace."""

    def __init__(self, app: ASGIApp, limits: Limits, keys: StoredKeys) -> None:
        self._app, self._keys = app, keys
        self._most_bytes = limits.request_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, received = Request(scope), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        try:
            await self._check_origin(request)
            self._check_size(int(request.headers.get("content-length", 0)))
        except (HTTPException, Unavailable) as error:
            return await (await respond(request, error))(scope, receive, send)
        keep_escapes(scope)
        with _callers_trace(request):
            return await self._app(scope, receive_within_limit, send)

    async def _check_origin(self, request: Request) -> None:
        """Only a caller who would be refused waits for the database, so that a local /healthz never does."""
        try:
            if not self._keys.required:
                require_local(request)
        except HTTPException:
            if not await self._keys.are_required():
                raise

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            limits = "MAX_MEDIA_BYTES and MAX_MESSAGE_BYTES"
            raise HTTPException(413, f"The body is over the {self._most_bytes:,} bytes that {limits} allow.")


@contextmanager
def _callers_trace(request: Request) -> Iterator[None]:
    """Makes the span in `traceparent` current, unless the gateway's own tracing has already started a child span."""
    traced = trace.get_current_span().get_span_context().is_valid
    token = context.attach(
        context.get_current() if traced else TraceContextTextMapPropagator().extract(request.headers)
    )
    try:
        yield
    finally:
        context.detach(token)
