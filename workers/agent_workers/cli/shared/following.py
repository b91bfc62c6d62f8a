"""Following a run to its end, for `run` and `runs watch`."""

from __future__ import annotations

import sys
import time
from contextlib import suppress

import typer

from agent_core import AgentError, Conflict, RunStatus
from agent_core.run.pauses import has_expired
from agent_core.values.response import CUT_SHORT
from agent_workers.cli.shared.narration import RunText, narrate
from agent_workers.cli.shared.output import remark, runs_command
from agent_workers.cli.shared.pauses import ask, describe_pause
from agent_workers.client.direct import DirectBackend
from agent_workers.inspection.wording import describe_waits
from agent_workers.ledger.rows import ACTIVE

PAUSED_EXIT = 3


def follow(backend: DirectBackend, run_id: str) -> None:
    """Prints the run as it goes, and asks about its pauses if standard input is a terminal.

    Returns only if the run completes. Any other ending, or a pause that isn't answered, ends the command.
    """
    # Every other wait is announced by an event.
    for phrase in describe_waits((wait for wait in backend.waiting_for(run_id) if wait.kind == "start"), time.time()):
        remark(f"Waiting {phrase}.", "yellow")
    so_far, last = RunText(), None
    while True:
        last = narrate(backend.events(run_id, last), so_far) or last
        result = backend.wait(run_id, 0)
        if result.response.status in ACTIVE:  # someone else has just resumed or retried it
            continue
        if result.failure:
            raise AgentError(result.failure.text)
        if result.response.is_cancelled:
            remark("The run was cancelled.", "yellow")
            raise typer.Exit(1)
        if result.response.finish_reason == "length":
            remark(CUT_SHORT, "yellow")
        if result.response.status is RunStatus.completed:
            return
        # If someone else has just answered, only the response still has the calls.
        waiting = backend.paused_calls(run_id) or [tool for tool in result.response.tools if tool.is_paused]
        if sys.stdin.isatty():
            with suppress(typer.Abort):
                for tool in waiting:
                    ask(tool)
                if is_late := any(has_expired(tool, time.time()) for tool in waiting):
                    remark("An answer came too late, so its call is declined.", "yellow")
                try:
                    backend.resume(run_id, waiting)
                except Conflict:
                    if not is_late:
                        remark("Someone else answered first.", "yellow")
                continue
            remark("")
        for tool in waiting:
            remark(f"Paused: {describe_pause(tool)}.", "magenta")
        remark(f"To go on: {runs_command('approve', run_id, backend.tenant)}")
        raise typer.Exit(PAUSED_EXIT)
