"""Prints what `run` returned."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from agent_core.local.print_options import PRINT_DEFAULTS
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.response import RunResponse, RunStatus

if TYPE_CHECKING:
    from rich.console import Console


def pprint_run_response(
    run_response: RunResponse | Iterable[RunResponseEvent],
    markdown: bool = False,
    show_time: bool = False,
    *,
    console: Console | None = None,
) -> None:
    """Prints a response, or a stream as it arrives. `show_time` adds the stream's seconds, or the model calls'."""
    from agent_core.local.printing import Printing  # rich is slow to import

    hidden = dict.fromkeys(("message", "show_tool_calls", "stream_intermediate_steps"))
    printing = Printing({**PRINT_DEFAULTS, **hidden, "markdown": markdown, "console": console})
    if isinstance(run_response, RunResponse):
        printing.print(_events_of(run_response))
        seconds = sum(run_response.metrics.get("time", ()))
    else:
        start = time.monotonic()
        printing.print(run_response)
        seconds = time.monotonic() - start
    if show_time:
        printing.remark(f"Took {seconds:.1f} s")


def _events_of(run: RunResponse) -> Iterator[RunResponseEvent]:
    if run.content is not None:
        yield RunResponseEvent(event=RunEvent.run_response_content, content=run.content, content_type=run.content_type)
    if run.is_paused:
        yield RunResponseEvent(event=RunEvent.run_paused, tools=run.tools)
    elif run.status is RunStatus.completed:
        yield RunResponseEvent(event=RunEvent.run_completed, finish_reason=run.finish_reason)
