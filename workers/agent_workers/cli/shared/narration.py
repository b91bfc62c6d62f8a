"""Prints a run's events as they come: the answer on standard output, and the steps on standard error."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from contextlib import nullcontext

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from agent_core import RunEvent, RunResponseEvent, ToolExecution
from agent_core.definition.team import TRANSFER
from agent_core.local.printing import LastScreenful, is_workflows_call
from agent_core.support.terminal import printable
from agent_core.values.failure import with_status
from agent_workers.cli.shared.output import err, one_line, out, say
from agent_workers.inspection.wording import describe_waits

_WIDTH = 160


class _GrowingText:
    """A retry can withdraw streamed tokens, so the part of the latest reply is only a draft."""

    def __init__(self) -> None:
        self.text = ""
        self._final = ""

    @property
    def draft(self) -> str:
        return self.text.removeprefix(self._final).strip("\n")

    def finalise(self) -> str:
        """Marks the draft as final, and returns it."""
        draft, self._final = self.draft, self.text
        return draft


class RunText:
    """A run's answer so far, and its model's reasoning."""

    def __init__(self) -> None:
        self.answer, self.reasoning = _GrowingText(), _GrowingText()

    def take(self, event: RunResponseEvent) -> None:
        if event.parent_run_id:
            return
        match event.event:
            case RunEvent.run_content_reset:
                self.answer.text = event.content or ""
            case RunEvent.run_response_content if isinstance(event.content, str):
                self.answer.text += event.content
            case RunEvent.run_response_content:
                self.answer.text += json.dumps(event.content, indent=2, ensure_ascii=False)
            case RunEvent.reasoning_content_reset:
                self.reasoning.text = event.content
            case RunEvent.reasoning_content:
                self.reasoning.text += event.content


def narrate(events: Iterable[RunResponseEvent], so_far: RunText) -> str | None:
    """Prints the events, and returns the last one's id.

    A terminal shows each token as it comes. A pipe gets only finished replies, because text can't be erased from it.
    """
    spinner, last = Spinner("dots", style="dim"), None

    def growing() -> RenderableType:
        draft = Text(printable(so_far.answer.draft)) or Text(printable(so_far.reasoning.draft), "dim")
        return LastScreenful(Group(draft, spinner)) if draft else spinner

    live = Live(
        console=out, get_renderable=growing, transient=True, refresh_per_second=15, redirect_stderr=err.is_terminal
    )
    # Only the live display's own console can print without garbling the display.
    steps_console = out if out.is_terminal and err.is_terminal else err

    def step(line: str, style: str) -> None:
        steps_console.print(Text(one_line(line, _WIDTH), style), soft_wrap=True)

    with live if out.is_terminal else nullcontext():
        for event in events:
            last = event.id
            so_far.take(event)
            if event.is_closing or (event.event is RunEvent.tool_call_started and not event.parent_run_id):
                reasoning, reply = so_far.reasoning.finalise(), so_far.answer.finalise()
                if live.is_started and (reasoning or reply):
                    live.refresh()  # clears the draft, which would otherwise be drawn again below the reply
                if reasoning:
                    step(f"· reasoning: {reasoning}", "dim")
                if reply:
                    say(reply)
            for mark, text, style in _lines(event):
                below = f"{event.agent_name}: " if event.parent_run_id else ""
                step(f"{mark} {below}{text}", style)
    return last


def _lines(event: RunResponseEvent) -> list[tuple[str, str, str]]:
    if event.event is RunEvent.run_waiting:
        return [("○", f"waiting {each}", "yellow") for each in describe_waits(event.waiting_for or (), time.time())]
    return [line] if (line := _describe(event)) else []


def _describe(event: RunResponseEvent) -> tuple[str, str, str] | None:
    """The symbol, text and style of an event's line. None if the event gets no line."""
    tool = event.tool or ToolExecution()
    name = tool.tool_name.removeprefix(TRANSFER)
    match event.event:
        case RunEvent.tool_call_started | RunEvent.tool_call_completed if is_workflows_call(event):
            return None
        case RunEvent.tool_call_started if name != tool.tool_name:
            return "→", f"handoff to {name}: {(tool.tool_args or {}).get('task_description', '')}", "magenta"
        case RunEvent.tool_call_started:
            return "→", str(tool), "cyan"
        case RunEvent.tool_call_progress:
            return "…", f"{name}: {event.content}", "dim"
        case RunEvent.tool_call_completed if tool.tool_call_error:
            return "✗", f"{name}: {tool.result}", "red"
        case RunEvent.tool_call_completed:
            return "✓", f"{name}: {tool.result}", "dim"
        case RunEvent.run_retrying:
            cause = with_status(event.cause or "", event.http_status)
            return "↻", f"attempt {event.attempt} in {event.delay:g} s, after: {cause}", "yellow"
        case RunEvent.run_compacted:
            return "✂", event.content, "dim"
        case RunEvent.reasoning_step:
            return "·", f"reasoning: {event.content.title or event.content.action or ''}", "dim"
        case RunEvent.reasoning_content if event.parent_run_id:  # a member's comes whole
            return "·", f"reasoning: {event.content}", "dim"
        case _:
            return None
