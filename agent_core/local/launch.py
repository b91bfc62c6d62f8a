"""Delivers a run to its caller as a response, a stream or printed text. The run may be local or on workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from agent_core.values.events import ALWAYS_STREAMED, RunResponseEvent
from agent_core.values.options import ContinueOptions
from agent_core.values.outcomes import Resume
from agent_core.values.response import RunResponse, typed


@dataclass(kw_only=True)
class Launch(ABC):
    """One call of `run` or `continue_run`. It lasts until the run ends or pauses."""

    stream: bool
    all_events: bool
    """Whether the stream has every kind of event, as with `stream_intermediate_steps`."""
    response_model: type[BaseModel] | None
    markdown: bool
    """This and `show_tool_calls` are the agent's settings, for printing."""
    show_tool_calls: bool
    response: RunResponse | None = field(default=None, init=False)
    """Set once the run has ended or paused."""
    answered: set[str | None] = field(default_factory=set, init=False)
    """The ids of the calls that `continue_run` was given."""

    @abstractmethod
    def wait(self) -> RunResponse:
        """Returns the response, or raises the run's failure."""

    @abstractmethod
    async def await_(self) -> RunResponse: ...

    @abstractmethod
    def events(self) -> Generator[RunResponseEvent]:
        """Yields what `visible` lets through, then raises the run's failure if there is one."""

    @abstractmethod
    def aevents(self) -> AsyncGenerator[RunResponseEvent]: ...

    def deliver(self) -> RunResponse | Generator[RunResponseEvent]:
        return self.events() if self.stream else self._unless_refused(self.wait())

    async def adeliver(self) -> RunResponse | AsyncGenerator[RunResponseEvent]:
        return self.aevents() if self.stream else self._unless_refused(await self.await_())

    def _unless_refused(self, response: RunResponse) -> RunResponse:
        """A value that only the tool's own validator refuses is the caller's mistake too."""
        for tool in response.tools:
            if tool.answer_error and tool.tool_call_id in self.answered:
                raise ValueError(f"{tool.tool_name}: {tool.answer_error}")
        return response

    def resume_options(self, options: ContinueOptions) -> dict[str, Any]:
        """The fields of `Resume` for this call. How the run streams is decided anew each time that it is continued."""
        given = {**options, "stream": self.stream, "stream_intermediate_steps": self.all_events}
        return {name: value for name, value in given.items() if name in Resume.model_fields and value is not None}

    def visible(self, event: RunResponseEvent) -> list[RunResponseEvent]:
        """The event as the caller gets it, or nothing if they didn't ask for its kind."""
        if event.is_paused and self.response and self.response.is_paused:
            event.tools = self.response.tools  # the same objects, so that an answer on either one counts
        if not (self.all_events or event.event in ALWAYS_STREAMED):
            return []
        return [event if event.parent_run_id else typed(event, self.response_model)]
