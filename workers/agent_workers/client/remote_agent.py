"""A stand-in for an `Agent` whose runs happen on workers."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from agent_core import RunResponse, RunResponseEvent, RunStatus, SessionSummary, UserMemory
from agent_core.errors import Conflict, UnknownRun
from agent_core.values.events import ALWAYS_STREAMED
from agent_core.values.response import typed
from agent_workers.client.backend import Answers, Backend
from agent_workers.client.request import RunRequest
from agent_workers.ledger.fleet import Profile
from agent_workers.registry import DEFAULT_QUEUE
from agent_workers.views import RunInfo, RunResult

if TYPE_CHECKING:
    from rich.console import Console

    from agent_core.local.printing import Printing


@dataclass
class _Stretch:
    """A run, from its start or its last pause."""

    run_id: str
    stream: bool
    all_events: bool
    after: str | None = None


class RemoteAgent:
    """Like an `Agent`, it keeps to its session and shows its latest run. Closing a stream leaves the run going."""

    def __init__(self, backend: Backend, name: str, response_model: type[BaseModel] | None) -> None:
        self._backend, self.name, self._response_model = backend, name, response_model
        self.session_id: str | None = None
        self.run_id: str | None = None
        self.run_response: RunResponse | None = None
        self._sessions: dict[str | None, str] = {}
        self._user_id: str | None = None

    @property
    def is_paused(self) -> bool:
        return self.run_response is not None and self.run_response.is_paused

    def run(self, message: Any = None, **options: Any) -> Any:
        """Takes the arguments of `submit`."""
        return self._deliver(self._start(message, options))

    async def arun(self, message: Any = None, **options: Any) -> Any:
        return await self._adeliver(await asyncio.to_thread(self._start, message, options))

    def continue_run(self, run_response: RunResponse | None = None, **options: Any) -> Any:
        """Takes the arguments of `Agent.continue_run`."""
        return self._deliver(self._continue(run_response, **options))

    async def acontinue_run(self, run_response: RunResponse | None = None, **options: Any) -> Any:
        return await self._adeliver(await asyncio.to_thread(partial(self._continue, run_response, **options)))

    def print_response(self, message: Any = None, **options: Any) -> None:
        self._printing(message, **options).print()

    async def aprint_response(self, message: Any = None, **options: Any) -> None:
        await (await asyncio.to_thread(partial(self._printing, message, **options))).aprint()

    def get_session_summary(self, session_id: str | None = None, user_id: str | None = None) -> SessionSummary | None:
        session_id = session_id or self._sessions.get(user_id) or self.session_id
        return self._backend.summary(self.name, session_id, user_id) if session_id else None

    def get_user_memories(self, user_id: str | None = None) -> list[UserMemory]:
        return self._backend.memories(self.name, user_id)

    def _start(self, message: Any, options: dict[str, Any]) -> _Stretch:
        user_id = options.get("user_id")
        session_id = options.get("session_id") or self._session_for(user_id)
        request = RunRequest.of(message, options | {"session_id": session_id}).with_files_read()
        info = self._backend.submit(self.name, request)
        self._keep_to(info, user_id)
        return self._stretch(info.run_id, request.stream, request.stream_intermediate_steps)

    def _session_for(self, user_id: str | None) -> str | None:
        """A user may take over a conversation that is nobody's, but no one gets another's."""
        if user_id == self._user_id:
            return self.session_id
        return self._sessions.get(user_id) or (self.session_id if self._user_id is None else None)

    def _keep_to(self, run: RunInfo, user_id: str | None) -> None:
        self.run_id, self.session_id, self._user_id = run.run_id, run.session_id, user_id
        others = {user: session for user, session in self._sessions.items() if session != run.session_id}
        self._sessions = others | {user_id: run.session_id}

    def _continue(
        self,
        run_response: RunResponse | None,
        *,
        run_id: str | None = None,
        updated_tools: Answers | None = None,
        stream: bool | None = None,
        stream_intermediate_steps: bool | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        retries: int | None = None,
        knowledge_filters: dict[str, Any] | None = None,
    ) -> _Stretch:
        if run_response is None and run_id is not None:
            if updated_tools is None:
                raise ValueError("To continue by run_id, pass updated_tools: the run's tools with their answers.")
        elif response := run_response or self.run_response:
            run_id, updated_tools = response.run_id, response.tools if updated_tools is None else updated_tools
        else:
            raise UnknownRun("There is no run to continue. Pass run_response, or run_id and updated_tools.")
        info = self._backend.info(run_id)
        if session_id not in (None, info.session_id) or (info.user_id and user_id not in (None, info.user_id)):
            raise UnknownRun(f"That user or session has no run {run_id!r}.")
        if info.status is not RunStatus.paused:
            raise Conflict(f"Run {run_id} is {info.status}, not PAUSED.")
        stretch = self._stretch(run_id, stream, stream_intermediate_steps)
        if stretch.stream:
            stretch.after = deque(self._backend.events(run_id, None), maxlen=1)[0].id
        options = {"retries": retries, "knowledge_filters": knowledge_filters, "stream": stretch.stream}
        changed = RunRequest.of(None, options)
        given = [name for name, value in options.items() if value is not None]
        self._backend.resume(run_id, updated_tools, **{name: getattr(changed, name) for name in given})
        self._keep_to(info, None if self._sessions.get(None) == info.session_id else info.user_id)
        return stretch

    def _printing(
        self,
        message: Any,
        *,
        markdown: bool = False,
        show_message: bool = True,
        show_reasoning: bool = True,
        show_full_reasoning: bool = False,
        console: Console | None = None,
        **options: Any,
    ) -> Printing:
        from agent_core.local.printing import Printing

        profile, stretch = self._profile(), self._start(message, options)
        shown = {
            "message": message,
            "messages": options.get("messages"),
            "stream_intermediate_steps": stretch.all_events,
            "markdown": markdown or profile.markdown,
            "show_message": show_message,
            "show_reasoning": show_reasoning,
            "show_full_reasoning": show_full_reasoning,
            "console": console,
        }
        stretch.all_events = True
        events, aevents = partial(self._events, stretch), partial(self._aevents, stretch)
        return Printing(events, aevents, shown, show_tool_calls=profile.show_tool_calls)

    def _profile(self) -> Profile:
        return self._backend.agents().get(self.name) or Profile(name=self.name, queue=DEFAULT_QUEUE)

    def _stretch(self, run_id: str, stream: bool | None, all_events: bool | None) -> _Stretch:
        profile = self._profile()
        all_events = profile.stream_intermediate_steps if all_events is None else all_events
        return _Stretch(run_id, profile.stream if stream is None else stream, all_events)

    def _deliver(self, stretch: _Stretch) -> Any:
        return self._events(stretch) if stretch.stream else self._show(self._backend.wait(stretch.run_id, None))

    async def _adeliver(self, stretch: _Stretch) -> Any:
        if stretch.stream:
            return self._aevents(stretch)
        return self._show(await self._backend.await_(stretch.run_id, None))

    def _events(self, stretch: _Stretch) -> Generator[RunResponseEvent]:
        for event in self._backend.events(stretch.run_id, stretch.after):
            result = self._backend.wait(stretch.run_id, 0) if event.is_closing else None
            yield from self._for_the_caller(stretch, event, result)

    async def _aevents(self, stretch: _Stretch) -> AsyncGenerator[RunResponseEvent]:
        async for event in self._backend.aevents(stretch.run_id, stretch.after):
            result = await self._backend.await_(stretch.run_id, 0) if event.is_closing else None
            for shown in self._for_the_caller(stretch, event, result):
                yield shown

    def _for_the_caller(
        self, stretch: _Stretch, event: RunResponseEvent, result: RunResult | None
    ) -> Generator[RunResponseEvent]:
        if result:
            self.run_response = typed(result.response, self._response_model)
            if event.is_paused and self.run_response.is_paused:
                event.tools = self.run_response.tools  # answering a pause on either one counts
        if stretch.all_events or event.event in ALWAYS_STREAMED:
            yield event if event.parent_run_id else typed(event, self._response_model)
        if result and result.failure:
            raise result.failure.exception()

    def _show(self, result: RunResult) -> RunResponse:
        self.run_response = response = typed(result.response, self._response_model)
        if result.failure:
            raise result.failure.exception()
        return response
