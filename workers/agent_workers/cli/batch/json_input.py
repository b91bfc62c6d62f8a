"""Reading a batch's input: JSON Lines, each a message or an object of `submit`'s arguments."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_workers.cli.batch.lines import blaming
from agent_workers.client.request import RunRequest

_EXAMPLE = 'A line looks like "Hello", or like {"message": "Hello"}.'


class JsonInput:
    noun = "line"

    def __init__(self, path: Path, for_workflow: bool) -> None:
        self._path, self._for_workflow = path, for_workflow
        self.columns = ["id", "message", "metadata"]

    def read(self) -> Iterator[tuple[int, dict[str, Any], list[Any]]]:
        """The number, fields and cells of each line. Raises BadLine to say what is wrong with one."""
        for number, text in numbered_lines(self._path):
            with blaming(self.noun, number):
                fields = _parse(text, for_workflow=self._for_workflow)
            yield number, fields, [fields.get(name) for name in self.columns]


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank, with their numbers. Undecodable bytes are kept for `_parse` to report."""
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.peek(4)[:4])
        with io.TextIOWrapper(raw, encoding, errors="surrogateescape") as text:
            for number, line in enumerate(text, 1):
                if stripped := line.removeprefix("\ufeff").strip():  # concatenated files have a BOM each
                    yield number, stripped


def holds_json_lines(path: Path) -> bool:
    """Whether the file has only JSON strings up to its first object or its end."""
    found = False
    try:
        for _, text in numbered_lines(path) if path.is_file() else ():  # a pipe can be read only once
            if text.startswith("{"):
                return True
            if not (found := text.startswith('"') and isinstance(json.loads(text), str)):
                break
    except (ValueError, OSError):
        return False
    return found


def _parse(text: str, *, for_workflow: bool) -> dict[str, Any]:
    """A line's fields, with their names in lower case. Raises ValueError to say what is wrong with the line."""
    try:
        value = json.loads(text.encode())
    except UnicodeError:
        raise ValueError("It isn't UTF-8. Save the file again as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"It isn't JSON ({error.msg.removesuffix(' at')} at column {error.colno}). {_EXAMPLE}"
        ) from None
    except RecursionError:
        raise ValueError("It is nested far beyond the limit MAX_JSON_DEPTH.") from None
    if isinstance(value, str) or (for_workflow and not isinstance(value, dict)):
        value = {"message": value}
    if not isinstance(value, dict):
        raise ValueError(f"It is neither a string nor an object. {_EXAMPLE}")

    fields = {name.strip().lower(): each for name, each in value.items()}
    if len(fields) < len(value):
        raise ValueError("It has one field twice, in different letter case.")
    if unknown := sorted(fields.keys() - RunRequest.model_fields.keys() - {"id"}):
        raise ValueError(
            f'It has the unknown field {unknown[0]!r}. The input goes in "message", your own in "metadata".'
        )
    has_input = any(fields.get(name) for name in ("message", "messages", "images", "audio", "videos", "files"))
    if not has_input and not (for_workflow and "message" in fields):  # a workflow may be given 0, [] or null
        raise ValueError(f"It has no message. {_EXAMPLE}")
    return {name: each for name, each in fields.items() if each is not None}
