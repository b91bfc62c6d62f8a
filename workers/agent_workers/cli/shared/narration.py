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
from agent_workers.cli.shared.output import err, one_line, out, say
from agent_workers.inspection.wording import describe_waits

_WIDTH = 160


class RunText:
    """The text of a run's answer so far. A retry can withdraw streamed tokens, so the latest reply is only a draft."""

    def __init__(self) -> None:
        self._text = ""
        self._final = ""

    def take(self, event: RunResponseEvent) -> None:
        if event.parent_run_id:
            return
        if event.event is RunEvent.run_content_reset:
            self._text = event.content or ""
        elif event.event is RunEvent.run_response_content:
            is_text = isinstance(event.content, str)
            self._text += event.content if is_text else json.dumps(event.content, indent=2, ensure_ascii=False)

    @property
    def draft(self) -> str:
        return self._text.removeprefix(self._final).strip("\n")

    def finalise(self) -> str:
        """Marks the draft as final, and returns it."""
        draft, self._final = self.draft, self._text
        return draft


def narrate(events: Iterable[RunResponseEvent], answer: RunText) -> str | None:
    """Prints the events, and returns the last one's id.

    A terminal shows each token as it comes. A pipe gets only finished replies, because text can't be erased from it.
    """
    spinner, last = Spinner("dots", style="dim"), None

    def growing() -> RenderableType:
        return LastScreenful(Group(Text(printable(answer.draft)), spinner)) if answer.draft else spinner

    live = Live(
        console=out, get_renderable=growing, transient=True, refresh_per_second=15, redirect_stderr=err.is_terminal
    )
    # Only the live display's own console can print without garbling the display.
    steps_console = out if out.is_terminal and err.is_terminal else err
    with live if out.is_terminal else nullcontext():
        for event in events:
            last = event.id
            answer.take(event)
            follows_a_reply = event.event is RunEvent.tool_call_started and not event.parent_run_id
            if (follows_a_reply or event.is_closing) and (reply := answer.finalise()):
                if live.is_started:
                    live.refresh()  # clears the draft, which would otherwise be drawn again below the reply
                say(reply)
            for mark, text, style in _lines(event):
                below = f"{event.agent_name}: " if event.parent_run_id else ""
                steps_console.print(Text(one_line(f"{mark} {below}{text}", _WIDTH), style), soft_wrap=True)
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
            return "↻", f"attempt {event.attempt} in {event.delay:g} s, after: {event.cause}", "yellow"
        case RunEvent.run_compacted:
            return "✂", event.content, "dim"
        case RunEvent.reasoning_step:
            return "·", f"reasoning: {event.content.title or event.content.action or ''}", "dim"
        case _:
            return None
