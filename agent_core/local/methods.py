"""The methods that run an agent. `Agent` and `RemoteAgent` share them, and each supplies the `_launch_` methods."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack, overload

from pydantic import BaseModel

from agent_core.errors import UnknownRun
from agent_core.local.chat import read_options
from agent_core.local.launch import Launch
from agent_core.local.print_options import PRINT_DEFAULTS, ChatOptions, Display, PrintOptions, run_options
from agent_core.local.sessions import require_owner
from agent_core.support.concurrency import in_thread
from agent_core.support.keywords import check_keywords, shows_keywords
from agent_core.values.events import RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.options import ContinueOptions, RunOptions
from agent_core.values.response import RunResponse

if TYPE_CHECKING:
    from agent_core.local.printing import Printing

Input = str | float | list[Any] | dict[str, Any] | BaseModel | None
Tools = Sequence[ToolExecution]
Events = Generator[RunResponseEvent, None, None]
AsyncEvents = AsyncGenerator[RunResponseEvent, None]


class RunMethods:
    _run_options: ClassVar[type] = RunOptions
    run_response: RunResponse | None

    @property
    def is_paused(self) -> bool:
        return self.run_response is not None and self.run_response.is_paused

    @overload
    def run(self, message: Input = ..., *, stream: Literal[True], **options: Unpack[RunOptions]) -> Events: ...
    @overload
    def run(
        self, message: Input = ..., *, stream: Literal[False] | None = ..., **options: Unpack[RunOptions]
    ) -> RunResponse: ...
    @overload
    def run(
        self, message: Input = ..., *, stream: bool | None, **options: Unpack[RunOptions]
    ) -> RunResponse | Events: ...
    @shows_keywords(RunOptions.__annotations__)
    def run(
        self, message: Input = None, *, stream: bool | None = None, **options: Unpack[RunOptions]
    ) -> RunResponse | Generator[RunResponseEvent]:
        """Returns a `RunResponse`, or a generator of events when streaming. Tool calls run one after another."""
        self._check_run_options("run", options)
        return self._launch_run(message, stream, options).deliver()

    @overload
    async def arun(
        self, message: Input = ..., *, stream: Literal[True], **options: Unpack[RunOptions]
    ) -> AsyncEvents: ...
    @overload
    async def arun(
        self, message: Input = ..., *, stream: Literal[False] | None = ..., **options: Unpack[RunOptions]
    ) -> RunResponse: ...
    @overload
    async def arun(
        self, message: Input = ..., *, stream: bool | None, **options: Unpack[RunOptions]
    ) -> RunResponse | AsyncEvents: ...
    @shows_keywords(RunOptions.__annotations__)
    async def arun(
        self, message: Input = None, *, stream: bool | None = None, **options: Unpack[RunOptions]
    ) -> RunResponse | AsyncGenerator[RunResponseEvent]:
        """Like `run`, but must be awaited, even when streaming. The tool calls of one reply run concurrently."""
        self._check_run_options("arun", options)
        return await (await self._alaunch_run(message, stream, options)).adeliver()

    @overload
    def continue_run(
        self,
        run_response: RunResponse | None = ...,
        *,
        run_id: str | None = ...,
        updated_tools: Sequence[ToolExecution] | None = ...,
        stream: Literal[True],
        **options: Unpack[ContinueOptions],
    ) -> Events: ...
    @overload
    def continue_run(
        self,
        run_response: RunResponse | None = ...,
        *,
        run_id: str | None = ...,
        updated_tools: Sequence[ToolExecution] | None = ...,
        stream: Literal[False] | None = ...,
        **options: Unpack[ContinueOptions],
    ) -> RunResponse: ...
    @overload
    def continue_run(
        self,
        run_response: RunResponse | None = ...,
        *,
        run_id: str | None = ...,
        updated_tools: Sequence[ToolExecution] | None = ...,
        stream: bool | None,
        **options: Unpack[ContinueOptions],
    ) -> RunResponse | Events: ...
    @shows_keywords(ContinueOptions.__annotations__)
    def continue_run(
        self,
        run_response: RunResponse | None = None,
        *,
        run_id: str | None = None,
        updated_tools: Sequence[ToolExecution] | None = None,
        stream: bool | None = None,
        **options: Unpack[ContinueOptions],
    ) -> RunResponse | Generator[RunResponseEvent]:
        """Continues a paused run: the given one, the latest, or the stored one with this `run_id`."""
        check_keywords("continue_run", options, ContinueOptions)
        return self._find_and_continue(run_response, run_id, updated_tools, stream, options).deliver()

    @overload
    async def acontinue_run(
        self,
        run_response: RunResponse | None = ...,
        *,
        run_id: str | None = ...,
        updated_tools: Sequence[ToolExecution] | None = ...,
        stream: Literal[True],
        **options: Unpack[ContinueOptions],
    ) -> AsyncEvents: ...
    @overload
    async def acontinue_run(
        self,
        run_response: RunResponse | None = ...,
        *,
        run_id: str | None = ...,
        updated_tools: Sequence[ToolExecution] | None = ...,
        stream: Literal[False] | None = ...,
        **options: Unpack[ContinueOptions],
    ) -> RunResponse: ...
    @overload
    async def acontinue_run(
        self,
        run_response: RunResponse | None = ...,
        *,
        run_id: str | None = ...,
        updated_tools: Sequence[ToolExecution] | None = ...,
        stream: bool | None,
        **options: Unpack[ContinueOptions],
    ) -> RunResponse | AsyncEvents: ...
    @shows_keywords(ContinueOptions.__annotations__)
    async def acontinue_run(
        self,
        run_response: RunResponse | None = None,
        *,
        run_id: str | None = None,
        updated_tools: Sequence[ToolExecution] | None = None,
        stream: bool | None = None,
        **options: Unpack[ContinueOptions],
    ) -> RunResponse | AsyncGenerator[RunResponseEvent]:
        """Like `continue_run`, awaited."""
        check_keywords("acontinue_run", options, ContinueOptions)
        launch = await asyncio.to_thread(self._find_and_continue, run_response, run_id, updated_tools, stream, options)
        return await launch.adeliver()

    @shows_keywords(PrintOptions.__annotations__, **PRINT_DEFAULTS)
    def print_response(
        self, message: Input = None, *, stream: bool | None = None, **options: Unpack[PrintOptions]
    ) -> None:
        """Runs the agent, and prints the message, reasoning, tool calls and answer."""
        check_keywords("print_response", options, self._run_options, Display)
        launch = self._launch_run(message, stream, run_options(options))
        printing = _printing(launch, message, options)
        with closing(launch.events()) as events:
            printing.print(events)

    @shows_keywords(PrintOptions.__annotations__, **PRINT_DEFAULTS)
    async def aprint_response(
        self, message: Input = None, *, stream: bool | None = None, **options: Unpack[PrintOptions]
    ) -> None:
        """Like `print_response`, awaited."""
        check_keywords("aprint_response", options, self._run_options, Display)
        launch = await self._alaunch_run(message, stream, run_options(options))
        printing = _printing(launch, message, options)
        async with aclosing(launch.aevents()) as events:
            await printing.aprint(events)

    @shows_keywords(ChatOptions.__annotations__, **PRINT_DEFAULTS)
    def cli_app(self, message: Input = None, *, stream: bool | None = None, **options: Unpack[ChatOptions]) -> None:
        """Chats in the terminal, starting with `message`, until the input ends or is a word of `exit_on`."""
        check_keywords("cli_app", options, self._run_options, ChatOptions)
        ask, printing = read_options(options)
        while message := message or ask():
            self.print_response(message, stream=stream, **printing)
            message = None

    @shows_keywords(ChatOptions.__annotations__, **PRINT_DEFAULTS)
    async def acli_app(
        self, message: Input = None, *, stream: bool | None = None, **options: Unpack[ChatOptions]
    ) -> None:
        """Like `cli_app`, awaited."""
        check_keywords("acli_app", options, self._run_options, ChatOptions)
        ask, printing = read_options(options)
        while message := message or await asyncio.wrap_future(in_thread(ask)):
            await self.aprint_response(message, stream=stream, **printing)
            message = None

    def _check_run_options(self, method: str, options: RunOptions) -> None:
        if shown := sorted(options.keys() & Display.__annotations__):
            raise TypeError(f"{method}() prints nothing, so it takes no {shown[0]!r}. Pass that to print_response().")
        check_keywords(method, options, self._run_options)

    def _launch_run(self, message: Input, stream: bool | None, options: RunOptions) -> Launch:
        raise NotImplementedError

    async def _alaunch_run(self, message: Input, stream: bool | None, options: RunOptions) -> Launch:
        return self._launch_run(message, stream, options)

    def _launch_continuation(self, run_id: str, tools: Tools, stream: bool | None, options: ContinueOptions) -> Launch:
        raise NotImplementedError

    def _find_and_continue(
        self,
        response: RunResponse | None,
        run_id: str | None,
        tools: Tools | None,
        stream: bool | None,
        options: ContinueOptions,
    ) -> Launch:
        if response is None and run_id is not None:
            if tools is None:
                raise ValueError("To continue by run_id, pass updated_tools: the run's tools with their answers.")
        elif (response := response or self.run_response) is None:
            raise UnknownRun("This agent has no run to continue. Pass run_response, or run_id and updated_tools.")
        else:
            require_owner(response.run_id, response.session_id, None, options)
            run_id, options["session_id"] = response.run_id, response.session_id
            tools = response.tools if tools is None else tools
        launch = self._launch_continuation(run_id, tools, stream, options)
        launch.answered = {dict(tool).get("tool_call_id") for tool in tools}
        return launch


def _printing(launch: Launch, message: Input, options: PrintOptions) -> Printing:
    """An option that isn't given is the agent's. The launch is set to give every kind of event."""
    from agent_core.local.printing import Printing  # rich is slow to import

    agents = {
        "markdown": launch.markdown,
        "show_tool_calls": launch.show_tool_calls,
        "stream_intermediate_steps": launch.all_events,
    }
    launch.all_events = True
    given = {name: value for name, value in options.items() if value is not None}
    return Printing({**PRINT_DEFAULTS, **agents, **given, "message": message})
