"""`Agent`: the parameters of `definition/fields.py`, plus methods that delegate to `local/`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from agent_core.definition import checks
from agent_core.definition.fields import Tool
from agent_core.local import launch, stores
from agent_core.local.remembered import LocalAgent
from agent_core.values.executions import ToolExecution
from agent_core.values.media import Audio, File, Image, Video
from agent_core.values.memories import SessionSummary, UserMemory
from agent_core.values.messages import Message
from agent_core.values.response import RunResponse

if TYPE_CHECKING:
    from rich.console import Console

Input = str | list[Any] | dict[str, Any] | BaseModel | None


@dataclass(kw_only=True, eq=False, repr=False)  # a generated repr could print secrets
class Agent(LocalAgent):
    """A model with its prompt, tools and stores. One agent can serve many users at once."""

    # These two narrow the base class's types, which can't name `Agent`.
    team: list[Agent] | None = None
    reasoning_agent: Agent | None = None

    def __post_init__(self) -> None:
        checks.check_agent(self)

    def __repr__(self) -> str:
        return f"Agent(name={self.name!r}, model={self.model!r})"

    @property
    def is_paused(self) -> bool:
        return self.run_response is not None and self.run_response.is_paused

    def run(
        self,
        message: Input = None,
        *,
        stream: bool | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        audio: Sequence[Audio] | None = None,
        images: Sequence[Image] | None = None,
        videos: Sequence[Video] | None = None,
        files: Sequence[File] | None = None,
        messages: Sequence[Message | dict[str, Any]] | None = None,
        stream_intermediate_steps: bool | None = None,
        retries: int | None = None,
        knowledge_filters: dict[str, Any] | None = None,
        context: dict[str, Any] | None = None,
    ) -> Any:
        """Gives a `RunResponse`, or when streaming a generator of events. Tool calls run one after another."""
        return launch.start(self, locals()).run()

    async def arun(
        self,
        message: Input = None,
        *,
        stream: bool | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        audio: Sequence[Audio] | None = None,
        images: Sequence[Image] | None = None,
        videos: Sequence[Video] | None = None,
        files: Sequence[File] | None = None,
        messages: Sequence[Message | dict[str, Any]] | None = None,
        stream_intermediate_steps: bool | None = None,
        retries: int | None = None,
        knowledge_filters: dict[str, Any] | None = None,
        context: dict[str, Any] | None = None,
    ) -> Any:
        """Like `run`, and awaited in both cases. The tool calls of one reply run side by side."""
        return await launch.start(self, locals()).arun()

    def continue_run(
        self,
        run_response: RunResponse | None = None,
        *,
        run_id: str | None = None,
        updated_tools: Sequence[ToolExecution] | None = None,
        stream: bool | None = None,
        stream_intermediate_steps: bool | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        retries: int | None = None,
        knowledge_filters: dict[str, Any] | None = None,
    ) -> Any:
        """Continues a paused run: the given one, the latest, or the stored one with this `run_id`."""
        return launch.resume(self, locals()).run()

    async def acontinue_run(
        self,
        run_response: RunResponse | None = None,
        *,
        run_id: str | None = None,
        updated_tools: Sequence[ToolExecution] | None = None,
        stream: bool | None = None,
        stream_intermediate_steps: bool | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        retries: int | None = None,
        knowledge_filters: dict[str, Any] | None = None,
    ) -> Any:
        """Like `continue_run`, awaited."""
        return await (await launch.aresume(self, locals())).arun()

    def print_response(
        self,
        message: Input = None,
        *,
        stream: bool | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        audio: Sequence[Audio] | None = None,
        images: Sequence[Image] | None = None,
        videos: Sequence[Video] | None = None,
        files: Sequence[File] | None = None,
        messages: Sequence[Message | dict[str, Any]] | None = None,
        stream_intermediate_steps: bool = False,
        knowledge_filters: dict[str, Any] | None = None,
        context: dict[str, Any] | None = None,
        markdown: bool = False,
        show_message: bool = True,
        show_reasoning: bool = True,
        show_full_reasoning: bool = False,
        console: Console | None = None,
    ) -> None:
        """Runs, and prints the message, reasoning, tool calls and answer."""
        launch.start_printing(self, locals()).print()

    async def aprint_response(
        self,
        message: Input = None,
        *,
        stream: bool | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        audio: Sequence[Audio] | None = None,
        images: Sequence[Image] | None = None,
        videos: Sequence[Video] | None = None,
        files: Sequence[File] | None = None,
        messages: Sequence[Message | dict[str, Any]] | None = None,
        stream_intermediate_steps: bool = False,
        knowledge_filters: dict[str, Any] | None = None,
        context: dict[str, Any] | None = None,
        markdown: bool = False,
        show_message: bool = True,
        show_reasoning: bool = True,
        show_full_reasoning: bool = False,
        console: Console | None = None,
    ) -> None:
        """Like `print_response`, awaited."""
        await launch.start_printing(self, locals()).aprint()

    def get_session_summary(self, session_id: str | None = None, user_id: str | None = None) -> SessionSummary | None:
        """The summary of a session, by default the current one."""
        return stores.session_summary(self, session_id, user_id)

    def get_user_memories(self, user_id: str | None = None) -> list[UserMemory]:
        """What is remembered about a user, oldest first."""
        return stores.user_memories(self, user_id)

    def get_messages_for_session(self, session_id: str | None = None) -> list[Message]:
        """The first system message, then each run's own messages."""
        return stores.session_messages(self, session_id)

    def add_tool(self, tool: Tool) -> None:
        """Appends a tool, from the next run on."""
        self.set_tools([*(self.tools or ()), tool])

    def set_tools(self, tools: Sequence[Tool]) -> None:
        """Replaces the tools, from the next run on."""
        for tool in tools:
            checks.check_tool(tool)
        self.tools = list(tools)
