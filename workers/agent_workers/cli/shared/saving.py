"""`--output-dir`: writing a run's files to a folder."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from agent_core import AgentError
from agent_core.values.files import numbered, safe_name
from agent_workers.cli.shared.output import remark
from agent_workers.client.direct import DirectBackend

OutputDir = Annotated[
    Path | None, typer.Option(metavar="DIR", file_okay=False, help="Save the files that the run's tools returned here.")
]


class NotSaved(AgentError):
    code = "not_saved"


def make_folder(folder: Path) -> None:
    """Call it before a run starts, so that a wrong folder costs nothing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise typer.BadParameter(f"Can't make {folder}: {error.strerror}.", param_hint="--output-dir") from None
    if not os.access(folder, os.W_OK):
        raise typer.BadParameter(f"Can't write to {folder}.", param_hint="--output-dir")


def save_files(backend: DirectBackend, run_id: str, folder: Path) -> None:
    listed = backend.files(run_id)
    for info, content in filter(None, (backend.file(run_id, each.filename) for each in listed)):
        try:
            remark(f"Saved {_write(folder, safe_name(info.filename), content)}", "dim")
        except OSError as error:
            raise NotSaved(f"Can't save {info.filename} in {folder}: {error.strerror}. The run still has it.") from None
    if not listed:
        remark("The run has no files to save.", "dim")


def _write(folder: Path, name: str, content: bytes) -> Path:
    """Never replaces a file. If the name is taken by other content, it is numbered."""
    paths = (folder / candidate for _, candidate in numbered(name))
    return next(path for path in paths if _create(path, content) or _holds(path, content))


def _create(path: Path, content: bytes) -> bool:
    with suppress(FileExistsError), path.open("xb") as file:
        file.write(content)
        return True
    return False


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
