"""Handles, through which a caller follows and steers one run."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Any, Self, SupportsFloat

from pydantic import BaseModel

from agent_core import Agent, RunResponse, RunResponseEvent, RunStatus
from agent_core.local.methods import Input
from agent_core.values.response import typed
from agent_core.values.usage import ModelUsage
from agent_core.values.waits import WaitInfo
from agent_workers.client.backend import Answers, Backend
from agent_workers.client.request import RunRequest
from agent_workers.views import RunInfo, RunResult, StepInfo


def identify(agent: str | Agent) -> tuple[str, Any]:
    """The agent's name, and its `response_model` if the caller passed the `Agent` itself."""
    if isinstance(agent, str):
        return agent, None
    if not isinstance(agent, Agent) or not agent.name:
        raise ValueError(f"Give an agent's name, or an Agent that has one, not {agent!r}.")
    return agent.name, agent.response_model


def checked_timeout(timeout: float | None) -> float | None:
    """A wait for NaN seconds would never time out, and would ask the server without a pause."""
    if timeout is None:
        return None
    if not isinstance(timeout, SupportsFloat):
        raise TypeError(f"timeout must be seconds or None, not {type(timeout).__name__}.")
    if math.isnan(timeout):
        raise ValueError("timeout must be seconds or None, not NaN.")
    return float(timeout)


class Handle:
    def __init__(self, backend: Backend, info: RunInfo, response_model: type[BaseModel] | None = None) -> None:
        self._backend, self._response_model = backend, response_model
        self.run_id = info.run_id
        self.agent = info.agent
        self.session_id = info.session_id
        self.user_id = info.user_id
        self.message = info.message
        self.metadata = info.metadata
        self.tags = info.tags
        self.created_at = info.created_at
        self.version = info.version
        """The label of the run's latest worker, as it was when `get` or `list` made this handle."""
        self.forked_from, self.forked_at = info.forked_from, info.forked_at
        self.forks = info.forks
        """The ids of the run's forks, as of then too."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(run_id={self.run_id!r}, agent={self.agent!r})"

    def _response(self, result: RunResult, timeout: float | None) -> RunResponse:
        if result.failure:
            raise result.failure.exception()
        if not result.is_settled:
            # Without a timeout, we get here only if someone has just resumed the run.
            after = "" if timeout is None else f" after {timeout:g} s"
            raise TimeoutError(f"Run {self.run_id} is still {result.response.status.name}{after}. It goes on.")
        return typed(result.response, self._response_model)

    def _send(self, message: Input) -> None:
        self._backend.send(self.run_id, RunRequest.of(message, {}).with_files_read())

    def _fork(self, at: int, agent: str | Agent | None, message: Input) -> Self:
        name, response_model = (None, self._response_model) if agent is None else identify(agent)
        info = self._backend.fork(self.run_id, at, name, RunRequest.of(message, {}).with_files_read())
        return type(self)(self._backend, info, response_model)

    def _typed(self, event: RunResponseEvent) -> RunResponseEvent:
        return event if event.parent_run_id else typed(event, self._response_model)


class RunHandle(Handle):
    def status(self) -> RunStatus:
        return self._backend.info(self.run_id).status

    def result(self, timeout: float | None = None) -> RunResponse:
        """Waits until the run completes, pauses or is cancelled, and returns its response. Raises if the run fails."""
        return self._response(self._backend.wait(self.run_id, checked_timeout(timeout)), timeout)

    def events(self, after: str | None = None) -> Generator[RunResponseEvent]:
        """Yields events from the start, or after the event id `after`, until the run ends or awaits an answer."""
        with closing(self._backend.events(self.run_id, after)) as events:
            yield from map(self._typed, events)

    def steps(self) -> list[StepInfo]:
        return self._backend.steps(self.run_id)

    def usage(self) -> dict[str, ModelUsage]:
        """Requests, tokens and cost by model, members included."""
        return self._backend.usage(self.run_id)

    def export(self) -> dict[str, Any]:
        """The whole run as JSON, without credentials. Saved in a file, it is what `replay` takes."""
        return self._backend.export(self.run_id)

    def resume(self, updated_tools: Answers) -> RunHandle:
        """Answers the run's pause. The run continues once earlier runs of its session are done."""
        self._backend.resume(self.run_id, updated_tools)
        return self

    def cancel(self) -> None:
        """Ends the run and its members. A run that has ended stays as it is."""
        self._backend.cancel(self.run_id)

    def retry(self) -> RunHandle:
        """Continues a failed run from its last committed step, with fresh retries, time and budget."""
        self._backend.retry(self.run_id)
        return self

    def send(self, message: Input) -> RunHandle:
        """Puts a message into the run, for its next model request. A paused run declines its open calls and goes on."""
        self._send(message)
        return self

    def fork(self, at: int, agent: str | Agent | None = None, message: Input = None) -> RunHandle:
        """Starts a new run, in a new session, from just before this one's model request number `at`, counted from 1.

        `message` is added to the conversation there, and `agent` goes on with it. Later tools really run.
        """
        return self._fork(at, agent, message)

    def waiting_for(self) -> list[WaitInfo]:
        """What the run waits for, and until when. Empty unless it is waiting."""
        return self._backend.waiting_for(self.run_id)


class AsyncRunHandle(Handle):
    """The async form of `RunHandle`."""

    async def status(self) -> RunStatus:
        return (await asyncio.to_thread(self._backend.info, self.run_id)).status

    async def result(self, timeout: float | None = None) -> RunResponse:
        return self._response(await self._backend.await_(self.run_id, checked_timeout(timeout)), timeout)

    async def events(self, after: str | None = None) -> AsyncGenerator[RunResponseEvent]:
        async with aclosing(self._backend.aevents(self.run_id, after)) as events:
            async for event in events:
                yield self._typed(event)

    async def steps(self) -> list[StepInfo]:
        return await asyncio.to_thread(self._backend.steps, self.run_id)

    async def usage(self) -> dict[str, ModelUsage]:
        return await asyncio.to_thread(self._backend.usage, self.run_id)

    async def export(self) -> dict[str, Any]:
        return await asyncio.to_thread(self._backend.export, self.run_id)

    async def resume(self, updated_tools: Answers) -> AsyncRunHandle:
        await asyncio.to_thread(self._backend.resume, self.run_id, updated_tools)
        return self

    async def cancel(self) -> None:
        await asyncio.to_thread(self._backend.cancel, self.run_id)

    async def retry(self) -> AsyncRunHandle:
        await asyncio.to_thread(self._backend.retry, self.run_id)
        return self

    async def send(self, message: Input) -> AsyncRunHandle:
        await asyncio.to_thread(self._send, message)
        return self

    async def fork(self, at: int, agent: str | Agent | None = None, message: Input = None) -> AsyncRunHandle:
        return await asyncio.to_thread(self._fork, at, agent, message)

    async def waiting_for(self) -> list[WaitInfo]:
        return await asyncio.to_thread(self._backend.waiting_for, self.run_id)
