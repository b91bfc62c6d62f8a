"""Which format a batch reads and which it writes, by its options and its files' names.

Release 0.1.0 read and wrote JSON Lines under any name. So without `--message`, a file that holds JSON Lines is taken
as such, whatever its name says.
"""

from __future__ import annotations

from pathlib import Path

import typer

from agent_workers.cli.batch.csv_input import CsvInput
from agent_workers.cli.batch.csv_output import CsvOutput
from agent_workers.cli.batch.json_input import JsonInput, holds_json_lines
from agent_workers.cli.batch.json_output import JsonOutput
from agent_workers.cli.batch.results import OutputFormat
from agent_workers.cli.shared.output import remark

Input = CsvInput | JsonInput

_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def check_formats(file: Path, output: Path, message: str | None, semicolons: bool) -> None:
    from_csv = message is not None
    kind = _suffix(file, from_csv=from_csv)
    if kind in _WORKBOOKS:
        raise typer.BadParameter(f'{file} is a workbook. Save it as "CSV UTF-8", and give that file.')
    if _suffix(output, from_csv=from_csv) in _WORKBOOKS:
        raise typer.BadParameter(f"{output} would be a workbook. End its name in .csv, which any spreadsheet opens.")
    if not from_csv and kind in _DELIMITERS:
        raise typer.BadParameter(f'{file} needs a --message that names its columns, such as "{{sku}}: {{text}}".')
    if from_csv and kind in _JSON:
        raise typer.BadParameter(f"--message is for CSV. In JSON Lines such as {file}, each line has its own message.")
    if semicolons and _delimiter(output, from_csv=from_csv) != ",":
        raise typer.BadParameter("--semicolons is for a CSV output, whose name ends in .csv.")
    if kind != file.suffix.lower():  # one column of quoted cells is JSON Lines too, and its header would be run
        remark(f"{file} is read as JSON Lines. If it is a spreadsheet, it needs a --message.", "yellow")


def input_of(file: Path, message: str | None, *, for_workflow: bool) -> Input:
    return JsonInput(file, for_workflow) if message is None else CsvInput(file, message)


def output_format(output: Path, source: Input, semicolons: bool) -> OutputFormat:
    """Call it once the input has been read, since only then are its columns known."""
    from_csv = isinstance(source, CsvInput)
    if delimiter := _delimiter(output, from_csv=from_csv):
        return CsvOutput(source.columns, ";" if semicolons else delimiter)
    return JsonOutput(source.columns if from_csv else [])


def _delimiter(output: Path, *, from_csv: bool) -> str | None:
    """None for JSON Lines. An output whose name says nothing has the input's format."""
    suffix = _suffix(output, from_csv=from_csv)
    return _DELIMITERS.get(suffix, "," if from_csv and suffix not in _JSON else None)


def _suffix(path: Path, *, from_csv: bool) -> str:
    """The suffix in lower case, or `.jsonl` for JSON Lines that is named like a spreadsheet."""
    suffix = path.suffix.lower()
    is_misnamed = not from_csv and suffix in (*_DELIMITERS, *_WORKBOOKS) and holds_json_lines(path)
    return ".jsonl" if is_misnamed else suffix
