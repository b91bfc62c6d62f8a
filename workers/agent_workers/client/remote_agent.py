"""A stand-in for an `Agent` whose runs happen on workers."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass
from typing import Any, Literal, Unpack, cast, overload

from pydantic import BaseModel

from agent_core import RunResponse, RunResponseEvent, RunStatus, SessionSummary, UserMemory
from agent_core.errors import Conflict
from agent_core.local.launch import Launch
from agent_core.local.methods import AsyncEvents, Events, Input, RunMethods, Tools
from agent_core.local.print_options import Display
from agent_core.local.sessions import CurrentSession, require_owner
from agent_core.values.metrics import SessionMetrics
from agent_core.values.options import ContinueOptions, RunOptions
from agent_core.values.response import typed
from agent_workers.client.backend import Backend
from agent_workers.client.request import RunRequest, SubmitOptions, WorkerOptions
from agent_workers.ledger.directory import Profile
from agent_workers.registry import DEFAULT_QUEUE
from agent_workers.views import RunInfo, RunResult


class _PrintOptions(SubmitOptions, Display, total=False): ...


class RemoteAgent(RunMethods):
    """Like an `Agent`, it remembers its current session and its latest run. Closing a stream doesn't cancel the run."""

    _run_options = WorkerOptions

    def __init__(self, backend: Backend, name: str, response_model: type[BaseModel] | None) -> None:
        self._backend, self.name, self._response_model = backend, name, response_model
        self.session_id: str | None = None
        self.run_id: str | None = None
        self.run_response = None
        self._session, self._lock = CurrentSession(), threading.Lock()

    # These four methods only widen `Agent`'s signatures to the options of `submit`.

    @overload
    def run(self, message: Input = ..., *, stream: Literal[True], **options: Unpack[WorkerOptions]) -> Events: ...
    @overload
    def run(
        self, message: Input = ..., *, stream: Literal[False] | None = ..., **options: Unpack[WorkerOptions]
    ) -> RunResponse: ...
    @overload
    def run(
        self, message: Input = ..., *, stream: bool | None, **options: Unpack[WorkerOptions]
    ) -> RunResponse | Events: ...
    def run(self, message: Input = None, **options: Any) -> Any:
        return super().run(message, **options)

    @overload
    async def arun(
        self, message: Input = ..., *, stream: Literal[True], **options: Unpack[WorkerOptions]
    ) -> AsyncEvents: ...
    @overload
    async def arun(
        self, message: Input = ..., *, stream: Literal[False] | None = ..., **options: Unpack[WorkerOptions]
    ) -> RunResponse: ...
    @overload
    async def arun(
        self, message: Input = ..., *, stream: bool | None, **options: Unpack[WorkerOptions]
    ) -> RunResponse | AsyncEvents: ...
    async def arun(self, message: Input = None, **options: Any) -> Any:
        return await super().arun(message, **options)

    def print_response(self, message: Input = None, **options: Unpack[_PrintOptions]) -> None:
        super().print_response(message, **cast(Any, options))

    async def aprint_response(self, message: Input = None, **options: Unpack[_PrintOptions]) -> None:
        await super().aprint_response(message, **cast(Any, options))

    @property
    def session_metrics(self) -> SessionMetrics | None:
        if self.session_id is None:
            return None
        if session := self._backend.session(self.session_id):
            return SessionMetrics.of(run.get("metrics", {}) for run in session.memory["runs"])
        if self._backend.search(limit=1, before=None, session_id=self.session_id, status=RunStatus.completed):
            raise ValueError(f"Agent {self.name!r} keeps its sessions in its own storage, which a client can't read.")
        return None

    def new_session(self) -> None:
        with self._lock:
            self._session.start_new(self)

    def get_session_summary(self, session_id: str | None = None, user_id: str | None = None) -> SessionSummary | None:
        session_id = session_id or self._session.of(self, user_id or self._profile().user_id)
        return self._backend.summary(self.name, session_id, user_id) if session_id else None

    def get_user_memories(self, user_id: str | None = None) -> list[UserMemory]:
        return self._backend.memories(self.name, user_id)

    def _launch_run(self, message: Input, stream: bool | None, options: RunOptions) -> Launch:
        ids = {name: options.get(name) or None for name in ("session_id", "user_id")}  # to `Agent`, "" means unset
        request = RunRequest.of(message, {**options, **ids, "stream": stream}).with_files_read()
        profile, named = self._profile(), request.session_id
        user_id = request.user_id or profile.user_id
        if named or request.idempotency_key or request.run_id:
            # Here the session becomes current only after the submit. A session that the caller named may be refused as
            # another user's. And a request with an idempotency key or a run id must be identical when it is sent again,
            # so we can't make up a session id for it.
            info = self._submit(request, named or self._session.for_run(self, user_id))
            self._enter(named, user_id, new=info.session_id)
        else:
            info = self._submit(request, self._enter(None, user_id))
        return self._launch(info.run_id, profile, stream, options)

    async def _alaunch_run(self, message: Input, stream: bool | None, options: RunOptions) -> Launch:
        return await asyncio.to_thread(self._launch_run, message, stream, options)

    def _launch_continuation(self, run_id: str, tools: Tools, stream: bool | None, options: ContinueOptions) -> Launch:
        info = self._backend.info(run_id)
        require_owner(run_id, info.session_id, info.user_id, options)
        if info.status is not RunStatus.paused:
            raise Conflict(f"Run {run_id} is {info.status}, not PAUSED.")
        launch = self._launch(run_id, self._profile(), stream, options)
        if launch.stream:
            launch.after = deque(self._backend.events(run_id, None), maxlen=1)[0].id
        changed = launch.resume_options(options)
        checked = RunRequest.of(None, changed)
        self._backend.resume(run_id, tools, **{name: getattr(checked, name) for name in changed})
        self._enter(info.session_id, info.user_id)
        return launch

    def _submit(self, request: RunRequest, session_id: str | None) -> RunInfo:
        return self._backend.submit(self.name, request.model_copy(update={"session_id": session_id}))

    def _enter(self, session_id: str | None, user_id: str | None, new: str | None = None) -> str:
        with self._lock:
            return self._session.enter(self, session_id, user_id, new=new)

    def _profile(self) -> Profile:
        return self._backend.agents().get(self.name) or Profile(name=self.name, queue=DEFAULT_QUEUE)

    def _launch(self, run_id: str, profile: Profile, stream: bool | None, options: ContinueOptions) -> _RemoteLaunch:
        self.run_id, all_events = run_id, options.get("stream_intermediate_steps")
        return _RemoteLaunch(
            agent=self,
            backend=self._backend,
            run_id=run_id,
            stream=profile.stream if stream is None else stream,
            all_events=profile.stream_intermediate_steps if all_events is None else all_events,
            response_model=self._response_model,
            markdown=profile.markdown,
            show_tool_calls=profile.show_tool_calls,
        )


@dataclass(kw_only=True)
class _RemoteLaunch(Launch):
    agent: RemoteAgent
    backend: Backend
    run_id: str
    after: str | None = None
    """For a continued run, the id of the last event before this call."""

    def wait(self) -> RunResponse:
        return self._response_of(self.backend.wait(self.run_id, None))

    async def await_(self) -> RunResponse:
        return self._response_of(await self.backend.await_(self.run_id, None))

    def events(self) -> Generator[RunResponseEvent]:
        for event in self.backend.events(self.run_id, self.after):
            yield from self._relay(event, self.backend.wait(self.run_id, 0) if event.is_closing else None)

    async def aevents(self) -> AsyncGenerator[RunResponseEvent]:
        async for event in self.backend.aevents(self.run_id, self.after):
            for shown in self._relay(event, await self.backend.await_(self.run_id, 0) if event.is_closing else None):
                yield shown

    def _relay(self, event: RunResponseEvent, result: RunResult | None) -> Generator[RunResponseEvent]:
        if result:
            self._show(result)
        yield from self.visible(event)
        if result and result.failure:
            raise result.failure.exception()

    def _response_of(self, result: RunResult) -> RunResponse:
        response = self._show(result)
        if result.failure:
            raise result.failure.exception()
        return response

    def _show(self, result: RunResult) -> RunResponse:
        self.response = response = typed(result.response, self.response_model)
        response.events = response.events and [typed(event, self.response_model) for event in response.events]
        self.agent.run_id, self.agent.run_response = self.run_id, response
        return response
