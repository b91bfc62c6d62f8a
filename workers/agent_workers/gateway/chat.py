"""The OpenAI-compatible routes, on which an agent is a model. Each completion is a run in a new session."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import ConfigDict, Field

from agent_core import RunEvent, RunStatus
from agent_core.errors import AgentError
from agent_core.values.messages import MEDIA_FIELDS
from agent_core.values.options import Name
from agent_core.values.response import as_text
from agent_core.values.shape import Shape
from agent_core.values.usage import total_usage
from agent_workers.client.backend import Backend
from agent_workers.client.request import RunRequest
from agent_workers.errors import UnknownAgent
from agent_workers.gateway.auth import CallerBackend
from agent_workers.gateway.chat_messages import ChatMessage
from agent_workers.gateway.events import frame, streaming
from agent_workers.gateway.problems import OpenAIError
from agent_workers.gateway.quota import submit_within_quota
from agent_workers.gateway.routing import IdempotencyKey, api_router, reply, while_connected
from agent_workers.views import RunInfo, RunResult

router = api_router("OpenAI-compatible", OpenAIError)


class StreamOptions(Shape):
    include_usage: bool | None = None


class Chat(Shape):
    """Other fields, such as `temperature`, are accepted because front ends always send them, but are ignored."""

    model_config = ConfigDict(defer_build=False)

    model: str = Field(description="An agent's name.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: Name | None = Field(None, description="The run's `user_id`.")
    metadata: dict[str, str] | None = None
    n: Literal[1] | None = None
    tools: list[Any] | None = Field(None, max_length=0, description="An agent calls only its own tools.")
    functions: list[Any] | None = Field(None, max_length=0, description="The earlier name of `tools`.")

    def as_request(self, key: str | None) -> RunRequest:
        """Converts the chat to a `RunRequest`.

        A final user message becomes the run's `message`, so that the agent can add references and context to it.
        """
        options = {
            "stream": bool(self.stream),
            "user_id": self.user,
            "metadata": self.metadata,
            "idempotency_key": key,
        }
        *earlier, last = [message.as_message() for message in self.messages]
        if last.role != "user":
            return RunRequest.from_dict({"messages": [*earlier, last], **options})
        history = [message.model_copy(update={"from_history": True}) for message in earlier]
        media = {name: getattr(last, name) for name in MEDIA_FIELDS}
        return RunRequest.from_dict({"message": last.content, "messages": history or None, **media, **options})


class ModelCard(Shape):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "agent-workers"


class ModelList(Shape):
    object: Literal["list"] = "list"
    data: list[ModelCard]


@router.get("/models", response_model=ModelList)
def list_models(backend: CallerBackend) -> Response:
    return reply(ModelList(data=[ModelCard(id=name) for name in backend.agents()]))


@router.get("/models/{model:escaped}", response_model=ModelCard)
def get_model(backend: CallerBackend, model: str) -> Response:
    if model not in backend.agents():
        raise UnknownAgent(f"No worker has registered agent {model!r}.")
    return reply(ModelCard(id=model))


@router.post(
    "/chat/completions",
    responses={200: {"description": "A chat completion, or its chunks.", "content": {"text/event-stream": {}}}},
)
async def complete_chat(
    request: Request, backend: CallerBackend, body: Chat, idempotency_key: IdempotencyKey = None
) -> Response:
    """If the run pauses, the reply's text says so and gives the run's id. The header `X-Run-Id` always has that id."""
    [run] = await asyncio.to_thread(submit_within_quota, backend, body.model, [body.as_request(idempotency_key)])
    # OpenAI's SDKs retry after a 5xx unless told not to. A retry would start another run, and call the tools again.
    headers = {"X-Run-Id": run.run_id, "X-Should-Retry": "false"}
    if body.stream:
        return streaming(
            _chunks(backend, run, bool(body.stream_options and body.stream_options.include_usage)), headers
        )
    try:
        result = await while_connected(request, backend.await_(run.run_id, None))
        usage = await _usage(backend, run)
    except AgentError as error:
        return reply(_unreadable(run, error), 502, headers)
    if failure := _failure(result):
        return reply(failure, 502, headers)
    text = as_text(result.response.content)
    message = {"role": "assistant", "content": text + _pause_notice(result, after_text=bool(text))}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return reply(_completion(run, "chat.completion", choices=[choice], usage=usage), headers=headers)


async def _chunks(backend: Backend, run: RunInfo, with_usage: bool) -> AsyncGenerator[bytes]:
    def chunk(finish_reason: str | None = None, **delta: str) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return frame(_completion(run, "chat.completion.chunk", choices=[choice]))

    yield chunk(role="assistant", content="")
    sent_text = False
    try:
        async with aclosing(backend.aevents(run.run_id, None)) as events:
            async for event in events:
                if event.event is RunEvent.run_response_content:
                    sent_text = True
                    yield chunk(content=as_text(event.content))
                elif event.event is RunEvent.run_content_reset and event.parent_run_id is None:
                    words = f"The text so far was taken back. Run {run.run_id} goes on, and will hold the answer."
                    yield frame(OpenAIError.of(502, "content_reset", words).to_dict())
                    return
        result = await backend.await_(run.run_id, 0)
        usage = await _usage(backend, run) if with_usage else None
    except AgentError as error:
        yield frame(_unreadable(run, error).to_dict())
        return
    if failure := _failure(result):
        yield frame(failure.to_dict())
        return
    if notice := _pause_notice(result, after_text=sent_text):
        yield chunk(content=notice)
    yield chunk("stop")
    if usage:
        yield frame(_completion(run, "chat.completion.chunk", choices=[], usage=usage))
    yield b"data: [DONE]\n\n"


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


def _failure(result: RunResult) -> OpenAIError | None:
    if result.failure:
        return OpenAIError.of(502, result.failure.code, result.failure.message)
    if result.response.status is RunStatus.cancelled:
        return OpenAIError.of(502, "cancelled", f"Run {result.response.run_id} was cancelled.")
    return None


def _unreadable(run: RunInfo, error: AgentError) -> OpenAIError:
    return OpenAIError.of(502, error.code, f"Run {run.run_id} was accepted, but can't be read.")


def _pause_notice(result: RunResult, *, after_text: bool) -> str:
    if not result.response.is_paused:
        return ""
    waiting = ", ".join(tool.tool_name for tool in result.response.tools if tool.is_paused)
    return "\n\n" * after_text + f"Run {result.response.run_id} is paused until a person answers for: {waiting}."
