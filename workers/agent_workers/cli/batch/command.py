"""`agent-workers batch`.

Running a batch again never pays for a line twice. A line whose answer is in the output file is skipped. Every other
line is submitted with an idempotency key, so it gets the same run as before. If that run failed, it is retried.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from agent_core import AgentError, Conflict, RunStatus, UnknownRun
from agent_core.support.amounts import counted
from agent_core.values.failure import Failure
from agent_core.values.usage import ModelUsage, total_usage
from agent_workers.cli.batch.lines import Line, numbered_lines, parse, request_of
from agent_workers.cli.batch.results import Result, ResultFile
from agent_workers.cli.shared.fleet_check import check_fleet
from agent_workers.cli.shared.following import PAUSED_EXIT
from agent_workers.cli.shared.options import AgentName, Tenant, connect
from agent_workers.cli.shared.output import err, remark, say
from agent_workers.cli.shared.signals import treat_signals_as_ctrl_c
from agent_workers.client.direct import DirectBackend
from agent_workers.errors import Unavailable
from agent_workers.inspection.totals import total_tokens
from agent_workers.inspection.wording import with_cost
from agent_workers.ledger.rows import ACTIVE

_POLL_SECONDS = 0.1


class BadBatch(AgentError):
    code = "bad_batch"


def batch(
    agent: AgentName,
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="JSON Lines.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, readable=False, help="JSON Lines.")
    ],
    concurrency: Annotated[
        int, typer.Option(min=1, max=500, metavar="N", help="How many runs are open at once.")
    ] = 100,
    tenant: Tenant = "",
) -> None:
    """Run an agent on each line of a file. Running it again continues where it stopped."""
    treat_signals_as_ctrl_c()
    _check_output(file, output)
    output_path = output.resolve()
    with connect(tenant) as backend, closing(ResultFile(agent, output_path)) as result_file:
        check_fleet(backend, agent)
        total = _read_input(backend, agent, file, result_file)
        try:
            result_file.read_earlier_answers()
        except ValueError as error:
            raise BadBatch(f"{output} is left as it is, since {error}. Choose another --output.") from None
        result_file.rewrite()
        tally = _Tally(result_file.results())
        if earlier := tally.lines:
            remark(f"{output} has {earlier:,} of {counted(total, 'answer')} already.", "dim")

        runner = _Runner(backend, agent, output_path, concurrency)
        columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
        try:
            with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
                bar = progress.add_task("", total=total, completed=earlier)
                for line, outcome in runner.outcomes(result_file.unanswered()):
                    result_file.record(line, outcome)
                    tally.add(outcome | {"line": line.number})
                    progress.update(bar, advance=1, description=str(tally))
        except (KeyboardInterrupt, Unavailable):
            remark(f"Stopped after {tally.lines:,} of {total:,} lines. The same command goes on from here.", "yellow")
            raise
        result_file.rewrite()
    say(f"{tally}. Results are in {output}.")
    raise typer.Exit(tally.advise())


def _check_output(file: Path, output: Path) -> None:
    if output.exists() and (not output.is_file() or output.samefile(file)):
        raise BadBatch(f"The output, {output}, must be an ordinary file other than the input.")
    if not os.access(output.resolve().parent, os.W_OK):
        raise BadBatch(f"Can't write {output}: its folder is missing or read-only.")


def _read_input(backend: DirectBackend, agent: str, file: Path, result_file: ResultFile) -> int:
    """Checks every line as `submit` would, before any is submitted. Returns the number of lines."""
    total = number = 0
    for_workflow = backend.shared.profile(agent).is_workflow
    try:
        for number, text in numbered_lines(file):
            fields = parse(text, for_workflow=for_workflow)
            backend.check(agent, request_of(fields))
            result_file.add(number, fields)
            total += 1
    except Unavailable:
        raise
    except (AgentError, ValueError, TypeError, OSError) as error:
        raise BadBatch(f"{file}, line {number or 1}: {str(error).removesuffix('.')}. Nothing was started.") from None
    if not total:
        raise BadBatch(f"{file} has no lines.")
    return total


class _Runner:
    """Submits lines and collects their outcomes, with at most `concurrency` runs open at once."""

    def __init__(self, backend: DirectBackend, agent: str, output: Path, concurrency: int) -> None:
        self._backend, self._agent, self._concurrency = backend, agent, concurrency
        self._key_prefix = hashlib.sha256(bytes(output)).hexdigest()[:16]
        """The prefix of each idempotency key, so that a batch with another output file gets its own runs."""
        self._open: dict[str, list[Line]] = {}
        """The unfinished lines, by run id. Lines that set the same `idempotency_key` share a run."""

    def outcomes(self, lines: Iterator[Line]) -> Iterator[tuple[Line, Result]]:
        for line in lines:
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
        used = {"tokens": total_tokens(usage), "cost": total_usage(usage).cost}
        return outcome | _error(result.failure) | used | {"run_id": run_id}


def _refused(error: Exception) -> Result:
    no_run = {"finish_reason": None, "tokens": 0, "cost": None, "run_id": None}
    return {"status": RunStatus.error.value, "content": None, **_error(Failure.of(error)), **no_run}


def _error(failure: Failure | None) -> Result:
    return {"error": {"code": failure.code, "message": failure.message}} if failure else {}


class _Tally:
    def __init__(self, results: Iterator[Result]) -> None:
        self._statuses: Counter[str] = Counter()
        self._tokens = self._cut_short = 0
        self._used = ModelUsage()
        self._first_failure = ""
        for result in results:
            self.add(result)

    @property
    def lines(self) -> int:
        return self._statuses.total()

    def add(self, result: Result) -> None:
        self._statuses[result["status"]] += 1
        tokens = result.get("tokens", 0)
        if tokens or result["status"] == RunStatus.completed:  # any other line has made no request
            self._used += ModelUsage(requests=1, cost=result.get("cost"))
        self._tokens += tokens
        self._cut_short += result.get("finish_reason") == "length"
        if "error" in result and not self._first_failure:
            self._first_failure = f"Line {result['line']} failed: {result['error']['message']}"

    def advise(self) -> int:
        """Prints what is left to do, and returns the exit code."""
        if self._cut_short:
            cut = counted(self._cut_short, "answer")
            remark(f'The model\'s token limit cut {cut} short. Look for "finish_reason": "length".', "yellow")
        if self._first_failure:
            remark(self._first_failure, "red")
            remark("The same command retries only the failures.")
        if self._statuses[RunStatus.paused]:
            remark("Answer the paused runs with `agent-workers runs approve`. The same command then collects them.")
        if self._first_failure or self._statuses[RunStatus.cancelled]:
            return 1
        return PAUSED_EXIT if self._statuses[RunStatus.paused] else 0

    def __str__(self) -> str:
        counts = self._statuses
        rare = [f"{counts[each]:,} {each.name}" for each in (RunStatus.paused, RunStatus.cancelled) if counts[each]]
        usual = [counted(counts[RunStatus.completed], "answer"), counted(counts[RunStatus.error], "failure")]
        return with_cost(", ".join([*usual, *rare, counted(self._tokens, "token")]), self._used.cost)
