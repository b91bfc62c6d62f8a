"""The output file, which is a batch's only lasting record."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from agent_workers.cli.batch.lines import Line, Lines, Result


class OutputFormat(Protocol):
    cut_short_mark: str
    """What marks an answer that the token limit cut short."""

    def read(self, path: Path) -> Iterator[tuple[str, Result]]:
        """The key and result of each completed line in a file. Raises ValueError if the file isn't a batch's."""

    def make_room(self, result: Result) -> bool:
        """Adds the columns that a result needs, and returns whether the header has changed."""

    def header(self) -> bytes: ...

    def encode(self, line: Line, result: Result) -> bytes: ...

    def warnings(self) -> list[str]:
        """What the user should know about the results that were encoded."""


class ResultFile:
    def __init__(self, path: Path, form: OutputFormat, lines: Lines) -> None:
        self._path, self._form, self._lines = path, form, lines

    def read_earlier_answers(self) -> None:
        """Loads the completed results from the output file. Raises ValueError if the file isn't this batch's."""
        answers = kept = 0
        for key, result in self._form.read(self._path) if self._path.exists() and self._path.stat().st_size else ():
            answers += 1
            if self._lines.set_result(key, result):
                self._form.make_room(result)
                kept += 1
        if answers and not kept:
            raise ValueError("all its answers are to other messages, or from another agent")

    def record(self, line: Line, result: Result) -> None:
        """Writes a line's result to the output file at once, so that an interruption loses nothing."""
        self._lines.set_result(line.key, result)
        if self._form.make_room(result):
            self.rewrite()
        else:
            with self._path.open("ab") as output:
                output.write(self._form.encode(line, result))

    def rewrite(self) -> None:
        """Atomically replaces the output file with the results so far, in the input's order."""
        draft = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        try:
            with draft.open("wb") as output:
                if self._path.exists():
                    shutil.copymode(self._path, draft)
                output.write(self._form.header())
                output.writelines(self._form.encode(line, result) for line, result in self._lines.results())
                output.flush()
                os.fsync(output.fileno())
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)
