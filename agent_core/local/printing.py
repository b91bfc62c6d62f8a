"""Draws a run from its events."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.json import JSON
from rich.live import Live
from rich.panel import Panel
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from agent_core.support.terminal import printable
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.executions import ToolExecution
from agent_core.values.messages import MEDIA_FIELDS
from agent_core.values.reasoning import ReasoningStep
from agent_core.values.request import RunInput
from agent_core.values.response import CUT_SHORT, as_text


class Printing:
    """Prints a run. Finished panels are printed once, and only the part that is still growing is redrawn."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._console: Console = options["console"] or Console()
        self._calls: list[str] = []
        self._pieces: list[str] = []
        self._reasoning: list[str] = []
        self._structured = False
        self._steps = 0
        self._ending: RenderableType | None = None
        self._spinner = Spinner("dots", Text("Working", style="dim"))

    def print(self, events: Iterable[RunResponseEvent]) -> None:
        with self._drawing():
            for event in events:
                self._show(event)

    async def aprint(self, events: AsyncIterable[RunResponseEvent]) -> None:
        with self._drawing():
            async for event in events:
                self._show(event)

    def remark(self, text: str) -> None:
        self._console.print(_text(text, "dim"))

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        asked = message_text(self._options["message"], self._options.get("messages"))
        if asked and self._options["show_message"]:
            self._console.print(_panel("Message", _text(asked), "cyan"))
        try:
            if self._console.is_terminal:
                with Live(console=self._console, get_renderable=self._growing, transient=True, refresh_per_second=12):
                    yield
            else:
                yield
        finally:
            self._console.print(Group(*self._panels(), *([self._ending] if self._ending else [])))

    def _show(self, event: RunResponseEvent) -> None:
        if event.event is RunEvent.tool_call_started and not is_workflows_call(event):
            self._calls.append(f"{event.agent_name}: {event.tool}" if event.parent_run_id else str(event.tool))
        if event.parent_run_id:
            return
        match event.event:
            case RunEvent.reasoning_step if self._options["show_reasoning"]:
                self._steps += 1
                self._console.print(_panel(f"Reasoning step {self._steps}", self._step(event.content), "green"))
            case RunEvent.reasoning_content:
                self._reasoning.append(event.content)
            case RunEvent.reasoning_content_reset:
                self._reasoning = [event.content]
            case RunEvent.run_response_content if event.content_type != "str":
                self._pieces, self._structured = [as_text(event.content) or "null"], True
            case RunEvent.run_response_content:
                self._pieces.append(event.content)
            case RunEvent.tool_call_started if self._pieces and not self._pieces[-1][-1:].isspace():
                self._pieces.append("\n\n")  # keeps the next reply from running into this one
            case RunEvent.run_content_reset:
                self._pieces = [event.content]
            case RunEvent.run_retrying if self._options["stream_intermediate_steps"]:
                self._console.print(_text(f"Trying again in {event.delay:g} s: {event.cause}", "yellow"))
            case RunEvent.memory_update_completed if self._options["stream_intermediate_steps"]:
                self.remark("Memory updated")
            case RunEvent.run_waiting | RunEvent.run_continued:
                self._spinner.text = Text("Waiting" if event.event is RunEvent.run_waiting else "Working", style="dim")
            case RunEvent.run_paused:
                waiting = [_pause(tool) for tool in event.tools or () if tool.is_paused]
                self._ending = _panel("Paused", _bullets(waiting), "magenta")
            case RunEvent.run_completed if event.finish_reason == "length":
                self._ending = _text(CUT_SHORT, "yellow")
            case RunEvent.run_cancelled:
                self._ending = _panel("Cancelled", _text(event.reason or ""), "red")

    def _growing(self) -> RenderableType:
        return LastScreenful(Group(*self._panels(), self._spinner))

    def _panels(self) -> Iterator[Panel]:
        if self._options["show_reasoning"] and (reasoning := "".join(self._reasoning).strip()):
            yield _panel("Reasoning", _text(reasoning, "dim"), "green")
        if self._calls and self._options["show_tool_calls"]:
            yield _panel("Tool calls", _bullets(self._calls), "yellow")
        if answer := "".join(self._pieces).strip("\n"):
            yield _panel("Response", self._answer(answer), "blue")

    def _answer(self, text: str) -> RenderableType:
        if self._structured:
            return JSON(text, ensure_ascii=printable(text) != text)
        return _markdown(text) if self._options["markdown"] else _text(text)

    def _step(self, step: ReasoningStep) -> Text:
        parts: dict[str, object] = {"Action": step.action, "Result": step.result}
        if self._options["show_full_reasoning"]:
            parts |= {"Reasoning": step.reasoning, "Confidence": step.confidence}
        lines = [_text(step.title, "bold")] if step.title else []
        lines += [
            Text.assemble((f"{label}: ", "dim"), printable(part)) for label, part in parts.items() if part is not None
        ]
        return Text("\n").join(lines)


@dataclass
class LastScreenful:
    """Shows only the end of a growing answer, since rich can redraw no more than fits on the screen."""

    whole: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = console.render_lines(self.whole, options, pad=False)
        yield SegmentLines(lines[-max(console.height - 1, 1) :], new_lines=True)


def message_text(message: Any, messages: Any = None) -> str:
    """A run's message as text. A workflow's may be any JSON, and is shown as JSON if no model could be sent it."""
    if isinstance(message, list):  # a content part has a key that its type names, as `image_url` does
        is_data = not all(isinstance(part, dict) and str(part.get("type")) in part for part in message)
    else:
        is_data = isinstance(message, dict) and message.keys().isdisjoint(("content", *MEDIA_FIELDS))
    with suppress(ValueError):
        text = RunInput(message=message, messages=messages).text
        if text or not is_data:
            return text
    return as_text(message)


def is_workflows_call(event: RunResponseEvent) -> bool:
    """Whether the event is about the call of a workflow's function, which is the run itself and gets no line."""
    return event.tool is not None and event.tool.tool_call_id == event.run_id


def _markdown(text: str) -> RenderableType:
    """Renders Markdown, keeping what looks like HTML as text. rich would drop the `<int>` of `List<int>`."""
    from rich.markdown import Markdown  # its parser and lexers take as long to import as the rest of rich

    markdown = Markdown(printable(text), hyperlinks=False)
    for block in markdown.parsed:
        for token in (block, *(block.children or ())):
            token.type = {"html_block": "code_block", "html_inline": "text"}.get(token.type, token.type)
            token.content = printable(token.content)  # entities have been decoded by now
    return markdown


def _pause(tool: ToolExecution) -> str:
    text = f"{tool} awaits {_awaited(tool)}" if tool.question is None else f"“{tool.question}” awaits an answer"
    if tool.expires_at is None:
        return text
    return f"{text} until {datetime.fromtimestamp(tool.expires_at).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _awaited(tool: ToolExecution) -> str:
    if tool.requires_user_input:
        return ", ".join(field.name for field in tool.user_input_schema or () if field.value is None) or "input"
    return "approval" if tool.requires_confirmation else "its result"


def _bullets(lines: list[str]) -> Text:
    return _text("\n".join(f"• {line}" for line in lines))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def _panel(title: str, body: RenderableType, colour: str) -> Panel:
    return Panel(body, title=title, title_align="left", border_style=colour)
