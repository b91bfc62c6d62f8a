"""A run's events as server-sent events."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from fastapi import Response

from agent_core import RunResponseEvent
from agent_core.errors import UnknownRun
from agent_workers.client.backend import Backend
from agent_workers.client.wire import END_OF_STREAM
from agent_workers.errors import Unavailable
from agent_workers.event_kinds import KINDS_OF_0_1_0
from agent_workers.gateway.sse import frame, streaming
from agent_workers.ledger.rows import UNFINISHED
from agent_workers.transport.streams.cursor import Cursor, without_reasoning


async def event_stream(
    backend: Backend, run_id: str, after: str | None, last_event_id: str | None, *, all_kinds: bool
) -> Response:
    """Streams a run's events.

    The run and the event id are checked first, because an error can't change the HTTP status once the stream begins.
    """
    has_ended = (await asyncio.to_thread(backend.info, run_id)).status not in UNFINISHED
    Cursor(start := last_event_id or after)
    # Only a 204 stops a browser's EventSource from reconnecting. It sends the header, whereas our clients send `after`
    # and would raise on a 204.
    if last_event_id and has_ended and await _is_last(backend, run_id, last_event_id, all_kinds):
        return Response(status_code=204, headers={"Cache-Control": "no-store"})
    return streaming(_frames(backend, run_id, start, all_kinds, repeats_id=not last_event_id))


async def _is_last(backend: Backend, run_id: str, event_id: str, all_kinds: bool) -> bool:
    async with aclosing(_events(backend, run_id, event_id, all_kinds)) as events:
        async for event in events:
            if event.id != event_id:  # until a worker has stored a cancellation, its event is repeated under one id
                return False
    return True


async def _frames(
    backend: Backend, run_id: str, after: str | None, all_kinds: bool, *, repeats_id: bool
) -> AsyncGenerator[bytes]:
    with suppress(UnknownRun, Unavailable):  # the reader reconnects, and then gets the error as an HTTP status
        async with aclosing(_events(backend, run_id, after, all_kinds)) as events:
            async for event in events:
                yield frame(event.to_dict(), id=event.id, event=event.event.value)
                repeats_id = False
                del event  # see `afollow`
        if after and repeats_id:
            # An EventSource that was opened with `after` has had no id yet. It needs one to be answered with a 204.
            yield f"id: {after}\n\n".encode()
        yield f"{END_OF_STREAM}\n".encode()


async def _events(
    backend: Backend, run_id: str, after: str | None, all_kinds: bool
) -> AsyncGenerator[RunResponseEvent]:
    async with aclosing(backend.aevents(run_id, after)) as events:
        async for event in events:
            if all_kinds:
                yield event
            elif event.event in KINDS_OF_0_1_0:
                event.id = event.id and without_reasoning(event.id)
                yield event
            del event
