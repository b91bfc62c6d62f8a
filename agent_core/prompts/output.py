"""Asking for structured output, and finding it in a reply."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ValidationError

from agent_core.values.shape import clean, explain

_MOST_CANDIDATES = 50


def json_instructions(response_model: type[BaseModel]) -> str:
    return f"Answer with one JSON object, and nothing else. Its fields, as a JSON schema:\n{_schema(response_model)}"


def coverage_instructions(response_model: type[BaseModel]) -> str:
    return f"Answer in plain words, and cover each of these fields:\n{_schema(response_model)}"


def parser_prompt(response_model: type[BaseModel]) -> str:
    return f"Restate the text that you are given, adding nothing to it. {json_instructions(response_model)}"


@lru_cache(maxsize=256)
def _schema(response_model: type[BaseModel]) -> str:
    return json.dumps(response_model.model_json_schema(), ensure_ascii=False)


def extract(text: str, response_model: type[BaseModel]) -> Any:
    """The JSON value in `text` that fits the class, ignoring code fences and prose. Raises ValueError if none fits."""
    problems = []
    for value in _candidates(text):
        try:
            response_model.model_validate_json(json.dumps(value))
        except ValidationError as error:
            problems.append(explain(error))
        else:
            return value
    raise ValueError(problems[-1] if problems else "it holds no JSON")


def _candidates(text: str) -> Iterator[Any]:
    if text.lstrip().startswith("<think>"):  # JSON inside the thinking is only a draft
        text = text.partition("</think>")[2]
    opening, position = re.compile(r"[{\[]"), 0
    for _ in range(_MOST_CANDIDATES):
        if (found := opening.search(text, position)) is None:
            return
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, found.start())
            yield clean(value)
        except json.JSONDecodeError as error:
            position = max(error.pos, found.end())  # skip objects nested in the broken one
        except RecursionError:
            return
