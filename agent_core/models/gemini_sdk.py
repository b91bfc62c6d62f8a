"""Sends one request through Google's SDK, on the HTTP client that all models share."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from functools import cache
from typing import Any

import httpx2
from google import genai
from google.genai import errors, types
from pydantic import ValidationError

from agent_core.errors import ModelProviderError
from agent_core.models.base import ModelRequest, Reply
from agent_core.models.clients import client, ssl_context
from agent_core.models.exchange import deadline_on_progress
from agent_core.models.failures import heed_headers, provider_error, unsendable
from agent_core.models.gemini_reply import GeminiAssembler
from agent_core.models.lenient_json import Json
from agent_core.models.relay import Relay

_READ = {"candidates", "prompt_feedback", "usage_metadata"}


async def send(
    address: str, query: str, headers: dict[str, str], body: Json, request: ModelRequest, timeout: float | None
) -> Reply:
    into, arguments = GeminiAssembler(request.on_text, request.on_reasoning), _arguments(body)
    http = Relay(await client(), headers, query)
    async with aclosing(http), deadline_on_progress(into, timeout) as extend:
        with _our_errors():
            sdk = _sdk(http, address, body["contents"])
            async with aclosing(_responses(sdk, arguments, streamed=request.on_text is not None)) as responses:
                async for response in responses:
                    extend(into.add(response.model_dump(mode="json", by_alias=True, exclude_none=True, include=_READ)))
    return into.reply()


async def _responses(
    sdk: genai.Client, arguments: Json, *, streamed: bool
) -> AsyncGenerator[types.GenerateContentResponse, None]:
    if streamed:
        async for response in await sdk.aio.models.generate_content_stream(**arguments):
            yield response
    else:
        yield await sdk.aio.models.generate_content(**arguments)


def _arguments(body: Json) -> Json:
    if "http_options" in body:
        raise _refused_by_sdk("http_options: Give Gemini base_url, default_headers or timeout instead.")
    config = body | {"automatic_function_calling": {"disable": True}}  # the runtime calls the tools
    del config["contents"]
    model = config.pop("model")
    try:
        return {"model": model, "contents": "replaced", "config": types.GenerateContentConfig.model_validate(config)}
    except ValidationError as error:
        first = error.errors()[0]
        raise _refused_by_sdk(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _refused_by_sdk(why: str) -> ModelProviderError:
    return unsendable(f"Google's SDK refused the request. {why}")


@contextmanager
def _our_errors() -> Iterator[None]:
    try:
        yield
    except errors.APIError as error:
        response: Any = error.response
        ours = provider_error(error.details, response.status_code if response.status_code != 200 else None)
        heed_headers(ours, response.headers)
        raise ours from None
    except (errors.UnknownApiResponseError, json.JSONDecodeError, UnicodeError, ValidationError) as error:
        raise ModelProviderError(f"The reply isn't Gemini's JSON: {str(error)[:1000]}") from None
    except ValueError as error:  # such as for a setting that only Vertex AI has
        raise _refused_by_sdk(str(error)) from None


def _sdk(http: httpx2.AsyncClient, address: str, contents: list[Json]) -> genai.Client:
    """A client for one request. With these options it opens nothing and loads no certificates, so it is cheap."""
    options = types.HttpOptions(
        base_url=address,
        api_version="v1beta",
        # The SDK takes half a millisecond to convert each turn, on the event loop, so they go past it as ready JSON.
        extra_body={"contents": contents},
        httpx_async_client=http,
        httpx_client=_unused_sync_client(),
        async_client_args={"ssl": ssl_context()},
    )
    # The relay sends the key. Without these two, the SDK would take a key or Vertex AI from the environment.
    return genai.Client(api_key="unused", vertexai=False, http_options=options)


@cache
def _unused_sync_client() -> httpx2.Client:
    return httpx2.Client(verify=ssl_context(), trust_env=False)
