"""A batch's results as JSON Lines."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from agent_workers.cli.batch.json_input import numbered_lines
from agent_workers.cli.batch.lines import Line, Result

_RESULT_START = '{"line":'


class JsonOutput:
    cut_short_mark = '"finish_reason": "length"'

    def __init__(self, columns: list[str]) -> None:
        """Each result repeats these columns of the input. One with no name of its own is named by its position."""
        self._names: list[str] = []
        for number, name in enumerate(columns, 1):
            self._names.append(name if name and name not in self._names else f"{name}#{number}")

    def read(self, path: Path) -> Iterator[tuple[str, Result]]:
        for number, text in numbered_lines(path):
            try:
                result = json.loads(text)
                key, status = str(result["key"]), result["status"]
            except (ValueError, TypeError, KeyError) as error:
                if isinstance(error, json.JSONDecodeError) and text.startswith(_RESULT_START):
                    continue  # a crash cut this line short, but its run is still in the ledger
                raise ValueError(f"its line {number} is no result of a batch") from None
            if status == "COMPLETED":
                yield key, {name: value for name, value in result.items() if name not in ("line", "columns")}

    def make_room(self, result: Result) -> bool:
        return False

    def header(self) -> bytes:
        return b""

    def encode(self, line: Line, result: Result) -> bytes:
        own: Result = {name: line.fields[name] for name in ("id", "metadata") if name in line.fields}
        if self._names:
            own["columns"] = dict(zip(self._names, line.cells, strict=False))
        whole = {"line": line.number, **own, **result, "key": line.key}
        return f"{json.dumps(whole, ensure_ascii=False)}\n".encode(errors="backslashreplace")

    def warnings(self) -> list[str]:
        return []
