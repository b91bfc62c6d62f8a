"""Watches one attempt, to tell the ledger what it did if its outcome is never committed."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import CancelledError

from agent_core.support.concurrency import in_thread
from agent_core.support.interrupts import Unwind
from agent_core.tools.entry import Entry
from agent_core.tools.results import ToolResult
from agent_core.values.events import RunEvent, RunResponseEvent
from agent_core.values.failure import describe
from agent_core.values.response import as_text
from agent_core.values.waits import Memo
from agent_workers.ledger.commit import Committed
from agent_workers.ledger.interruptions import Interruption, LateEnding
from agent_workers.ledger.rows import Step, StepStatus
from agent_workers.worker.scheduler import blocking

log = logging.getLogger(__name__)

_LONGEST_RESULT = 100_000
"""The characters of a late result that are kept."""


class Witness:
    """It writes nothing for an attempt that goes well."""

    def __init__(self, step: Step, process: str, note: Callable[[Step, Interruption], None]) -> None:
        self._step, self._process, self._note = step, process, note
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._tool: Interruption | None = None

    def hear(self, event: RunResponseEvent) -> None:
        if event.event is RunEvent.run_response_content:
            self._text.append(event.content)
        elif event.event is RunEvent.reasoning_content:
            self._reasoning.append(event.content)

    def watch_tool(self, call: Callable[[], ToolResult], entry: Entry) -> ToolResult:
        """Makes the call in this thread. Once it is aborted, notes that it still runs, and later how it ended."""
        self._tool = Interruption(process=self._process)
        entry.abort.then(self._note_if_running)
        try:
            result = call()
        except (Unwind, CancelledError, asyncio.CancelledError):
            self._end(entry, "stopped", _step_result(*entry.dropped_step) if entry.dropped_step else None)
            raise
        except BaseException as error:
            self._end(entry, "raised", describe(error))
            raise
        self._end(entry, "returned", result.problem or result.text)
        return result

    async def note_commit(self, committed: Committed | None) -> None:
        """Keeps what the journal lacks: all if the outcome was dropped, and the streamed text if it was a failure."""
        if committed is None:
            await blocking(self._write, self._tool)
        elif committed.status is StepStatus.failed:
            await blocking(self._write, None)

    def _note_if_running(self) -> None:
        if (tool := self._tool) and not tool.ending:
            in_thread(lambda: self._write(tool))  # the heartbeat's thread aborts steps, and must not wait for a lock

    def _end(self, entry: Entry, ending: LateEnding, result: str | None) -> None:
        if result and len(result) > _LONGEST_RESULT:
            result = result[:_LONGEST_RESULT] + "…"
        self._tool = Interruption(process=self._process, ending=ending, result=result)
        if entry.abort.is_set:
            self._write(self._tool)

    def _write(self, tool: Interruption | None) -> None:
        text, reasoning = "".join(self._text) or None, "".join(self._reasoning) or None
        try:
            if tool or text or reasoning:
                self._note(self._step, (tool or Interruption())._replace(text=text, reasoning=reasoning))
        except Exception as error:  # it is only for show, and must not become the tool's result or fail the run
            log.warning("What step %s of run %s did wasn't stored: %s", self._step.label, self._step.run_id, error)


def _step_result(title: str, memo: Memo) -> str:
    return memo.error or f"Step {title!r} gave: {as_text(memo.value) or 'nothing'}"
