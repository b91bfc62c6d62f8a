"""Reads JSON and JSON Lines as values that are labelled with their paths."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from agent_core.knowledge.parts import Part, Record, Records
from agent_core.knowledge.readers.reading import Reading, UnreadableFile
from agent_core.knowledge.readers.text import text_of

DEEPEST = 100


def read(file: Reading) -> Iterator[Part]:
    text = text_of(file)
    if file.path.suffix.lower() != ".json":
        yield Records(_lines(text, file))
    elif text.strip():
        try:
            yield Records([Record("$", _parsed(text))])
        except json.JSONDecodeError as error:
            advice = ". If it has a value on each line, name it .jsonl" if error.msg == "Extra data" else ""
            raise UnreadableFile(f"it isn't JSON ({error}){advice}") from error


def _lines(text: str, file: Reading) -> list[Record]:
    records, bad = [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [Record("$", _parsed(line), number)] if line.strip() else []
        except (ValueError, UnreadableFile):
            bad.append(str(number))
    if bad and not records:
        raise UnreadableFile("none of its lines is JSON")
    file.lacks(f"these lines aren't JSON, or are nested more than {DEEPEST} deep", bad)
    return records


def _parsed(text: str) -> Any:
    too_deep = UnreadableFile(f"its JSON is nested more than {DEEPEST} deep")
    try:
        level = [value := json.loads(text)]
    except RecursionError:
        raise too_deep from None
    for _ in range(DEEPEST + 1):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        if not containers:
            return value
        level = [item for container in containers for item in container]
    raise too_deep
