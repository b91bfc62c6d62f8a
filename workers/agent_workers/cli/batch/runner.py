"""Submitting a batch's lines and collecting their results."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent_core import AgentError, Conflict, RunStatus, UnknownRun
from agent_core.values.failure import Failure
from agent_core.values.usage import total_usage
from agent_workers.cli.batch.lines import SKIPPED, Line, Result, request_of
from agent_workers.cli.shared.output import error_fields
from agent_workers.cli.shared.pauses import describe_pause
from agent_workers.client.direct import DirectBackend
from agent_workers.errors import Unavailable
from agent_workers.inspection.totals import total_tokens
from agent_workers.ledger.rows import ACTIVE

_POLL_SECONDS = 0.1
_NO_RUN = {"content": None, "finish_reason": None, "tokens": 0, "cost": None, "run_id": None}


class Runner:
    """Submits lines and collects their outcomes, with at most `concurrency` runs open at once."""

    def __init__(self, backend: DirectBackend, agent: str, output: Path, concurrency: int) -> None:
        self._backend, self._agent, self._concurrency = backend, agent, concurrency
        self._key_prefix = hashlib.sha256(bytes(output)).hexdigest()[:16]
        """The prefix of each idempotency key, so that a batch with another output file gets its own runs."""
        self._open: dict[str, list[Line]] = {}
        """The unfinished lines, by run id. Lines that set the same `idempotency_key` share a run."""

    def outcomes(self, lines: Iterator[Line]) -> Iterator[tuple[Line, Result]]:
        for line in lines:
            if not line.fields:
                yield line, {"status": SKIPPED, **_NO_RUN}
                continue
            try:
                self._open.setdefault(self._start(line), []).append(line)
            except Unavailable:
                raise
            except (AgentError, ValueError, OSError) as error:  # such as a session that belongs to another user
                yield line, _refused(error)
            while len(self._open) >= self._concurrency:
                yield from self._collect()
        while self._open:
            yield from self._collect()

    def _start(self, line: Line) -> str:
        info = self._backend.submit(
            self._agent, request_of(line.fields, idempotency_key=f"{self._key_prefix}-{line.key}")
        )
        if info.status is RunStatus.error:
            with suppress(Conflict):  # someone else has just retried it
                self._backend.retry(info.run_id)
        return info.run_id

    def _collect(self) -> Iterator[tuple[Line, Result]]:
        settled = self._backend.settled(list(self._open))
        if not settled:
            time.sleep(_POLL_SECONDS)
        for run_id in settled:
            if outcome := self._outcome(run_id):
                yield from ((line, outcome) for line in self._open.pop(run_id))

    def _outcome(self, run_id: str) -> Result | None:
        """The settled run's result, or None if someone has resumed or retried the run in the meantime."""
        try:
            result, usage = self._backend.wait(run_id, 0), self._backend.usage(run_id)
        except UnknownRun as error:
            return _refused(error)
        if (response := result.response).status in ACTIVE:
            return None
        outcome = {
            "status": response.status.value,
            "content": response.content,
            "finish_reason": response.finish_reason,
        }
        if response.status is RunStatus.paused:
            outcome["paused_for"] = [describe_pause(tool) for tool in response.tools if tool.is_paused]
        used = {"tokens": total_tokens(usage), "cost": total_usage(usage).cost}
        return outcome | _error(result.failure) | used | {"run_id": run_id}


def _refused(error: Exception) -> Result:
    return {"status": RunStatus.error.value, **_error(Failure.of(error)), **_NO_RUN}


def _error(failure: Failure | None) -> Result:
    return {"error": error_fields(failure)} if failure else {}
