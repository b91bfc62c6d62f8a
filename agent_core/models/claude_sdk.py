"""Sends one request through Anthropic's SDK, on the HTTP client that all models share."""

from __future__ import annotations

import anthropic
import httpx2

from agent_core.models.base import ModelRequest, Reply
from agent_core.models.claude_reply import ClaudeAssembler
from agent_core.models.exchange import exchange
from agent_core.models.lenient_json import Json
from agent_core.models.relay import Relay


async def send(
    address: str, query: str, headers: dict[str, str], body: Json, request: ModelRequest, timeout: float | None
) -> Reply:
    async def create(http: httpx2.AsyncClient) -> httpx2.Response:
        sdk = anthropic.AsyncAnthropic(
            base_url=address,
            api_key="unused",  # the relay sends the key, and without one the SDK would look for other credentials
            http_client=Relay(http, headers, query),
            timeout=None,
            max_retries=0,
            open_telemetry=False,  # the run has a span for the request already
        )
        rest = dict(body)
        named = {name: rest.pop(name, anthropic.omit) for name in ("model", "max_tokens", "messages", "stream")}
        try:
            raw = await sdk.messages.with_raw_response.create(**named, extra_body=rest)
        except anthropic.APIStatusError as error:
            return error.response
        response: httpx2.Response = raw.http_response
        return response

    into = ClaudeAssembler(request.on_text, request.on_reasoning)
    return await exchange(create, into, timeout, anthropic.APIConnectionError)
