"""An answer as the SDK's UI message stream."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from itertools import chain
from urllib.parse import quote

from fastapi import Response

from agent_core import RunEvent, RunStatus
from agent_core.errors import AgentError
from agent_core.values.events import RESET_OF
from agent_workers.client.backend import Backend
from agent_workers.gateway.ai_sdk.answer import Answer
from agent_workers.gateway.ai_sdk.chunks import Chunks, error, progress
from agent_workers.gateway.ai_sdk.parts import Json
from agent_workers.gateway.ai_sdk.reading import Reading
from agent_workers.gateway.problems import explain_error
from agent_workers.gateway.sse import DONE, frame, streaming

_STATUSES = {
    RunEvent.run_completed: RunStatus.completed,
    RunEvent.run_paused: RunStatus.paused,
    RunEvent.run_error: RunStatus.error,
    RunEvent.run_cancelled: RunStatus.cancelled,
}


def stream(backend: Backend, source: Reading | Answer, version: int, shown: list[Json] | None = None) -> Response:
    """`shown` is the parts that the page has, if the SDK is to go on with its message rather than begin one."""
    answer = source.answer if isinstance(source, Reading) else source
    chunks = Chunks(answer, version)
    chunks.go_on_from(shown or [])
    live = source if isinstance(source, Reading) and source.is_under_way else None
    headers = {"X-Vercel-AI-UI-Message-Stream": "v1", "X-Run-Id": quote(answer.id, safe="")}
    return streaming(_frames(backend, chunks, live), headers, if_cut_short=_last_words)


async def _frames(backend: Backend, chunks: Chunks, live: Reading | None) -> AsyncGenerator[bytes]:
    yield await asyncio.to_thread(_framed, chain([chunks.start()], chunks.changes()))
    try:
        if live:
            async with aclosing(_follow(backend, chunks, live)) as frames:
                async for each in frames:
                    yield each
                    del each
    except AgentError as cause:
        yield _last_words(cause)
    else:
        yield _framed(chain(chunks.changes(), chunks.finish())) + DONE


async def _follow(backend: Backend, chunks: Chunks, live: Reading) -> AsyncGenerator[bytes]:
    status = RunStatus.running
    async with aclosing(backend.aevents(live.answer.id, await asyncio.to_thread(live.place))) as events:
        async for event in events:
            status = _STATUSES[event.event] if event.is_closing else status
            if event.event in RESET_OF:
                live.take(event)
            elif event.event is RunEvent.tool_call_progress and event.tool:
                yield frame(progress(event.tool, event.content))
            else:
                await asyncio.to_thread(live.take, event)
            if changes := _framed(chunks.changes()):
                yield changes
            del event, changes  # see `afollow`
    await asyncio.to_thread(live.end, status)


def _framed(chunks: Iterable[Json]) -> bytes:
    return b"".join(map(frame, chunks))


def _last_words(cause: AgentError) -> bytes:
    """Ends a stream with an error, since the SDK takes one that simply stops for a whole answer."""
    return frame(error(f"{explain_error(cause)[1]} Load the chat again for the rest of the answer.")) + DONE
