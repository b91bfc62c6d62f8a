"""Which format a batch reads and which it writes, by its options and its files' names."""

from __future__ import annotations

from pathlib import Path

import typer

from agent_workers.cli.batch.csv_input import CsvInput
from agent_workers.cli.batch.csv_output import CsvOutput
from agent_workers.cli.batch.json_input import JsonInput
from agent_workers.cli.batch.json_output import JsonOutput
from agent_workers.cli.batch.results import OutputFormat

Input = CsvInput | JsonInput

_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def check_formats(file: Path, output: Path, message: str | None, semicolons: bool) -> None:
    if file.suffix.lower() in _WORKBOOKS:
        raise typer.BadParameter(f'{file} is a workbook. Save it as "CSV UTF-8", and give that file.')
    if output.suffix.lower() in _WORKBOOKS:
        raise typer.BadParameter(f"{output} would be a workbook. End its name in .csv, which any spreadsheet opens.")
    if message is None and file.suffix.lower() in _DELIMITERS:
        raise typer.BadParameter(f'{file} needs a --message that names its columns, such as "{{sku}}: {{text}}".')
    if message is not None and file.suffix.lower() in _JSON:
        raise typer.BadParameter(f"--message is for CSV. In JSON Lines such as {file}, each line has its own message.")
    if semicolons and _delimiter(output, from_csv=message is not None) != ",":
        raise typer.BadParameter("--semicolons is for an output whose name ends in .csv.")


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
    suffix = output.suffix.lower()
    return _DELIMITERS.get(suffix, "," if from_csv and suffix not in _JSON else None)
