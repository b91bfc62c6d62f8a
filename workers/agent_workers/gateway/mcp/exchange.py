"""One HTTP request's way through the `mcp` package. Each request has its own server, so a replica keeps nothing.

The package answers in plain JSON, and progress goes out on the gateway's own kind of stream. The package's streams
would outlive a revoked key, and would end without the run's id when the gateway stops.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator
from importlib.metadata import version
from typing import Any

from fastapi import Request, Response
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.types import Message

from agent_core.errors import AgentError
from agent_workers.client.direct import DirectBackend
from agent_workers.errors import Unavailable
from agent_workers.gateway.mcp.call import Call
from agent_workers.gateway.mcp.results import LARGEST_EVENT
from agent_workers.gateway.routing import first_of, reply, while_connected
from agent_workers.gateway.sse import frame, streaming

_VERSION = version("agent-core-workers")


async def answer(request: Request, body: bytes, backend: DirectBackend) -> Response:
    """Responds with a stream if a call reports progress, and otherwise with JSON."""
    call = Call(request, backend)
    serving = asyncio.ensure_future(_serve(call, request, body))

    async def next_message() -> dict[str, Any] | Response:
        return await first_of(call.notifications.get(), asyncio.shield(serving))

    async def frames(message: dict[str, Any] | Response) -> AsyncGenerator[bytes]:
        try:
            while not isinstance(message, Response):
                yield frame(message)
                message = await next_message()
            last = frame(json.loads(bytes(message.body)))
            yield last if len(last) <= LARGEST_EVENT else frame(call.cut_short("The result is too large for a stream."))
        finally:
            serving.cancel()

    try:
        first = await while_connected(request, next_message())
    except BaseException as error:
        serving.cancel()
        if not (isinstance(error, AgentError) and call.run_id):
            raise
        # The usual 503 would have the caller ask again, which would start a second run.
        return reply(call.cut_short("The gateway is stopping." if isinstance(error, Unavailable) else str(error)))
    if isinstance(first, Response):
        return first
    return streaming(frames(first), if_cut_short=lambda cause: frame(call.cut_short(str(cause))))


async def _serve(call: Call, request: Request, body: bytes) -> Response:
    server = Server(
        "agent-workers",
        version=_VERSION,
        on_list_tools=call.list_tools,
        on_call_tool=call.call_tool,
        get_tool_input_schema=lambda _: None,  # no argument goes in a header, so a call needn't list the tools first
    )
    most_bytes = request.app.state.backend.settings.request_bytes  # the package's own limit is lower
    manager = StreamableHTTPSessionManager(server, stateless=True, json_response=True, max_request_body_size=most_bytes)
    received: asyncio.Queue[Message] = asyncio.Queue()
    received.put_nowait({"type": "http.request", "body": body})
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    async with manager.run():
        await manager.handle_request(request.scope, received.get, send)
    start, *parts = sent
    return Response(b"".join(part["body"] for part in parts), start["status"], Headers(raw=start["headers"]))
