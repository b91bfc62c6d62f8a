"""A batch's lines and their results, kept on disk so that memory stays flat however many there are."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_workers.cli.batch.lines import Line, numbered_lines
from agent_workers.ledger.batch_index import BatchIndex

Result = dict[str, Any]

_RESULT_START = '{"line":'


class ResultFile:
    """Keeps the output file, which is the batch's only lasting record, with the help of a temporary index."""

    def __init__(self, agent: str, output: Path) -> None:
        self._agent, self._output = agent, output
        self._index = BatchIndex()

    def close(self) -> None:
        self._index.close()

    def add(self, number: int, fields: dict[str, Any]) -> None:
        """Adds an input line. Identical lines get different keys, by their order, so each gets its own run."""
        digest = hashlib.sha256(json.dumps([self._agent, fields], sort_keys=True).encode()).hexdigest()[:24]
        self._index.add(number, f"{digest}-{self._index.count_copy(digest)}", json.dumps(fields))

    def read_earlier_answers(self) -> None:
        """Loads the completed results from the output file. Raises ValueError if the file isn't this batch's."""
        answers = kept = 0
        for number, text in numbered_lines(self._output) if self._output.exists() else ():
            try:
                result = json.loads(text)
                key, status = str(result["key"]), result["status"]
            except (ValueError, TypeError, KeyError) as error:
                if isinstance(error, json.JSONDecodeError) and text.startswith(_RESULT_START):
                    continue  # a crash cut this line short, but its run is still in the ledger
                raise ValueError(f"its line {number} is no result of a batch") from None
            if status == "COMPLETED":
                answers += 1
                kept += self._index.set_result(key, json.dumps(result))
        if answers and not kept:
            raise ValueError("all its answers are to other lines, or from another agent")

    def unanswered(self) -> Iterator[Line]:
        for number, fields, key in self._index.unanswered():
            yield Line(number, json.loads(fields), key)

    def results(self) -> Iterator[Result]:
        for number, text in self._index.results():
            yield json.loads(text) | {"line": number}

    def record(self, line: Line, outcome: Result) -> None:
        """Appends a line's result to the output file at once, so that an interruption loses nothing."""
        own: Result = {name: line.fields[name] for name in ("id", "metadata") if name in line.fields}
        result: Result = {"line": line.number, **own, **outcome, "key": line.key}
        self._index.set_result(line.key, json.dumps(result))
        with self._output.open("ab") as output:
            output.write(_encode(result))

    def rewrite(self) -> None:
        """Atomically replaces the output file with the results so far, in the input's order."""
        draft = self._output.with_name(f".{self._output.name}.{os.getpid()}")
        try:
            with draft.open("wb") as output:
                if self._output.exists():
                    shutil.copymode(self._output, draft)
                output.writelines(map(_encode, self.results()))
                output.flush()
                os.fsync(output.fileno())
            draft.replace(self._output)
        finally:
            draft.unlink(missing_ok=True)


def _encode(result: Result) -> bytes:
    return f"{json.dumps(result, ensure_ascii=False)}\n".encode(errors="backslashreplace")
