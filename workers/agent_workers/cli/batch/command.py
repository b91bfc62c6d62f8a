"""`agent-workers batch`.

Running a batch again never pays for a line twice. A line whose answer is in the output file is skipped. Every other
line is submitted with an idempotency key, so it gets the same run as before. If that run failed, it is retried.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from filelock import FileLock, Timeout
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from agent_core import AgentError
from agent_core.support.amounts import counted
from agent_workers.cli.batch.formats import Input, check_formats, input_of, output_format
from agent_workers.cli.batch.lines import BadLine, Lines, blaming, request_of
from agent_workers.cli.batch.results import ResultFile
from agent_workers.cli.batch.runner import Runner
from agent_workers.cli.batch.tally import Tally
from agent_workers.cli.shared.connection import check_fleet, connect
from agent_workers.cli.shared.options import AgentName, Tenant
from agent_workers.cli.shared.output import err, remark, say
from agent_workers.cli.shared.signals import treat_signals_as_ctrl_c
from agent_workers.client.direct import DirectBackend
from agent_workers.errors import Unavailable

_DASH = Path("-")


class BadBatch(AgentError):
    code = "bad_batch"


def batch(
    agent: AgentName,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", exists=True, dir_okay=False, allow_dash=True, help="JSON Lines or CSV. - is standard input."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", dir_okay=False, readable=False, help="A .jsonl, .csv or .tsv file."
        ),
    ],
    message: Annotated[
        str | None,
        typer.Option(metavar="TEMPLATE", help='For CSV: each row\'s message, naming columns as in "{sku}: {text}".'),
    ] = None,
    semicolons: Annotated[
        bool,
        typer.Option("--semicolons", help="Write CSV with ; and decimal commas, as Excel reads it in many countries."),
    ] = False,
    concurrency: Annotated[
        int, typer.Option(min=1, max=500, metavar="N", help="How many runs are open at once.")
    ] = 100,
    tenant: Tenant = "",
) -> None:
    """Run an agent on each line or row of a file. Running it again continues where it stopped."""
    treat_signals_as_ctrl_c()
    file = Path("/dev/stdin") if file == _DASH else file
    _check_output(file, output)
    check_formats(file, output, message, semicolons)
    output_path = output.resolve()
    with _sole_writer(output_path), connect(tenant) as backend, closing(Lines(agent)) as lines:
        check_fleet(backend, agent)
        source = input_of(file, message, for_workflow=backend.shared.profile(agent).is_workflow)
        total = _read_input(backend, agent, file, source, lines)
        form = output_format(output, source, semicolons)
        result_file = ResultFile(output_path, form, lines)
        try:
            result_file.read_earlier_answers()
        except ValueError as error:
            raise BadBatch(
                f"{output} is left as it is, since {error}. "
                "Move it away to go on with this batch, or choose another --output to start afresh."
            ) from None
        result_file.rewrite()
        tally = Tally(source.noun)
        for line, result in lines.results():
            tally.add(line, result)
        if earlier := tally.lines:
            remark(f"{output} has {earlier:,} of {counted(total, 'answer')} already.", "dim")

        runner = Runner(backend, agent, output_path, concurrency)
        columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
        try:
            with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
                bar = progress.add_task("", total=total, completed=earlier)
                for line, result in runner.outcomes(lines.unanswered()):
                    result_file.record(line, result)
                    tally.add(line, result)
                    progress.update(bar, advance=1, description=str(tally))
        except (KeyboardInterrupt, Unavailable):
            done = f"{tally.lines:,} of {counted(total, source.noun)}"
            remark(f"Stopped after {done}. The same command goes on from here.", "yellow")
            raise
        result_file.rewrite()
    say(f"{tally}. Results are in {output}.")
    for warning in form.warnings():
        remark(warning, "yellow")
    raise typer.Exit(tally.advise(form.cut_short_mark))


def _check_output(file: Path, output: Path) -> None:
    if output == _DASH or (output.exists() and (not output.is_file() or output.samefile(file))):
        raise BadBatch(f"The output, {output}, must be an ordinary file other than the input.")
    if not os.access(output.resolve().parent, os.W_OK):
        raise BadBatch(f"Can't write {output}: its folder is missing or read-only.")


@contextmanager
def _sole_writer(output: Path) -> Iterator[None]:
    """The lock is a file of its own, since each rewrite replaces the output. The system frees a killed batch's lock."""
    path = output.with_name(f".{output.name}.lock")
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise BadBatch(f"Another batch is writing {output}. Wait for it, or stop it.") from None
    with held:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _read_input(backend: DirectBackend, agent: str, file: Path, source: Input, lines: Lines) -> int:
    """Checks every line as `submit` would, before any is submitted. Returns the number of lines."""
    total = 0
    try:
        for number, fields, cells in source.read():
            with blaming(source.noun, number):
                if fields:
                    backend.check(agent, request_of(fields))
                lines.add(number, fields, cells)
            total += 1
    except Unavailable:
        raise
    except (ValueError, OSError) as error:
        place = f"{file}," if isinstance(error, BadLine) else f"{file}:"
        raise BadBatch(f"{place} {str(error).removesuffix('.')}. Nothing was started.") from None
    if not total:
        raise BadBatch(f"{file} has no {source.noun}s to run.")
    return total
