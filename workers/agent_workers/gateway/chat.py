"""The OpenAI-compatible routes, on which an agent is a model. Each completion is a run in a new session."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from http import HTTPStatus
from typing import Any, Literal

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from agent_core import RunEvent, RunResponse, RunStatus
from agent_core.errors import AgentError
from agent_core.values.response import as_text
from agent_core.values.shape import Shape
from agent_core.values.usage import total_usage
from agent_workers.client.backend import Backend
from agent_workers.errors import UnknownAgent
from agent_workers.gateway.auth import CallerBackend
from agent_workers.gateway.chat_request import Chat
from agent_workers.gateway.problems import OpenAIError
from agent_workers.gateway.quota import submit_within_quota
from agent_workers.gateway.roles import needs
from agent_workers.gateway.routing import IdempotencyKey, api_router, reply, while_connected
from agent_workers.gateway.sse import DONE, frame, streaming
from agent_workers.views import RunInfo, RunResult

log = logging.getLogger(__name__)
router = api_router("OpenAI-compatible", OpenAIError)

_NO_ANSWER = HTTPStatus.FAILED_DEPENDENCY
"""The status of every error once a run is accepted.

Clients retry a 408, 409, 429 or 5xx, and each retry would be a new run that calls its tools again. In a stream they go
by the error's `type`, which follows from this status.
"""


class _NoAnswer(Exception):
    """The run has no answer to give."""

    def __init__(self, code: str, message: str) -> None:
        self.error = OpenAIError.of(_NO_ANSWER, code, message)


class ModelCard(Shape):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "agent-workers"


class ModelList(Shape):
    object: Literal["list"] = "list"
    data: list[ModelCard]


@router.get("/models", response_model=ModelList)
@needs("viewer")
def list_models(backend: CallerBackend) -> Response:
    return reply(ModelList(data=[ModelCard(id=name) for name in backend.agents()]))


@router.get("/models/{model:escaped}", response_model=ModelCard)
@needs("viewer")
def get_model(backend: CallerBackend, model: str) -> Response:
    if model not in backend.agents():
        raise UnknownAgent(f"No worker has registered agent {model!r}.")
    return reply(ModelCard(id=model))


@router.post(
    "/chat/completions",
    responses={
        200: {"description": "A chat completion, or its chunks.", "content": {"text/event-stream": {}}},
        424: {"model": OpenAIError, "description": "The run failed, was cancelled, or can't be read."},
    },
)
@needs("admin")
async def complete_chat(
    request: Request, backend: CallerBackend, body: Chat, idempotency_key: IdempotencyKey = None
) -> Response:
    """If the run pauses, the reply's text says so and gives the run's id. The header `X-Run-Id` always has that id."""
    [run] = await asyncio.to_thread(submit_within_quota, backend, body.model, [body.as_request(idempotency_key)])
    headers = {"X-Run-Id": run.run_id, "X-Should-Retry": "false"}
    if body.stream:
        chunks = _chunks(backend, run, bool(body.stream_options and body.stream_options.include_usage))
        return streaming(chunks, headers, if_cut_short=partial(_last_words, run))
    try:
        return reply(await while_connected(request, _whole_completion(backend, run)), headers=headers)
    except ClientDisconnect:
        raise
    except Exception as error:
        return reply(_as_error(run, error), _NO_ANSWER, headers)


async def _whole_completion(backend: Backend, run: RunInfo) -> dict[str, Any]:
    while not (response := _settled(await backend.await_(run.run_id, None))):
        pass
    text = as_text(response.content)
    message = {"role": "assistant", "content": text + _pause_notice(response, after_text=bool(text))}
    message |= {"reasoning_content": response.reasoning_content} if response.reasoning_content else {}
    choice = {"index": 0, "message": message, "finish_reason": response.finish_reason or "stop"}
    return _completion(run, "chat.completion", choices=[choice], usage=await _usage(backend, run))


async def _chunks(backend: Backend, run: RunInfo, with_usage: bool) -> AsyncGenerator[bytes]:
    def chunk(finish_reason: str | None = None, **delta: str) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return frame(_completion(run, "chat.completion.chunk", choices=[choice]))

    yield chunk(role="assistant", content="")
    response, last, sent_text = None, None, False
    try:
        while response is None:
            async with aclosing(backend.aevents(run.run_id, last)) as events:
                async for event in events:
                    last = event.id
                    if event.event is RunEvent.run_response_content:
                        sent_text = True
                        yield chunk(content=as_text(event.content))
                    elif event.event is RunEvent.reasoning_content and event.parent_run_id is None:
                        yield chunk(reasoning_content=event.content)
                    elif event.event is RunEvent.reasoning_content_reset:
                        yield chunk(reasoning_content="\n\n")  # it can't be taken back, but the answer is still right
                    elif event.event is RunEvent.run_content_reset and event.parent_run_id is None:
                        words = f"The text so far was taken back. Run {run.run_id} goes on, and will hold the answer."
                        raise _NoAnswer("content_reset", words)
                    del event  # see `afollow`
            response = _settled(await backend.await_(run.run_id, 0))
        usage = await _usage(backend, run) if with_usage else None
    except Exception as error:
        yield frame(_as_error(run, error).to_dict())
        return
    if notice := _pause_notice(response, after_text=sent_text):
        yield chunk(content=notice)
    yield chunk(response.finish_reason or "stop")
    if usage:
        yield frame(_completion(run, "chat.completion.chunk", choices=[], usage=usage))
    yield DONE


def _last_words(run: RunInfo, cause: AgentError) -> bytes:
    """Ends a stream with an error, since OpenAI's SDKs take one that simply stops for a whole answer."""
    words = f"{cause} Run {run.run_id} goes on, and will hold the answer."
    return frame(OpenAIError.of(_NO_ANSWER, cause.code, words).to_dict())


def _completion(run: RunInfo, kind: str, **fields: Any) -> dict[str, Any]:
    return {"id": f"chatcmpl-{run.run_id}", "object": kind, "created": run.created_at, "model": run.agent, **fields}


async def _usage(backend: Backend, run: RunInfo) -> dict[str, Any]:
    used = total_usage(await asyncio.to_thread(backend.usage, run.run_id))
    return {
        "prompt_tokens": used.input_tokens,
        "completion_tokens": used.output_tokens,
        "total_tokens": used.input_tokens + used.output_tokens,
        "prompt_tokens_details": {"cached_tokens": used.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
    }


def _settled(result: RunResult) -> RunResponse | None:
    """The response of a run that has completed or paused. None if someone has just resumed or retried the run."""
    if result.failure:
        raise _NoAnswer(result.failure.code, result.failure.message)
    if result.response.status is RunStatus.cancelled:
        raise _NoAnswer("cancelled", f"Run {result.response.run_id} was cancelled.")
    return result.response if result.is_settled else None


def _as_error(run: RunInfo, error: Exception) -> OpenAIError:
    if isinstance(error, _NoAnswer):
        return error.error
    if not isinstance(error, AgentError):
        log.error("Run %s can't be read.", run.run_id, exc_info=error)
    code = error.code if isinstance(error, AgentError) else "internal_server_error"
    return OpenAIError.of(_NO_ANSWER, code, f"Run {run.run_id} was accepted, but can't be read. Look it up by its id.")


def _pause_notice(response: RunResponse, *, after_text: bool) -> str:
    if not response.is_paused:
        return ""
    waiting = ", ".join(tool.tool_name for tool in response.tools if tool.is_paused)
    return "\n\n" * after_text + f"Run {response.run_id} is paused until a person answers for: {waiting}."
