"""Asking for structured output."""

from __future__ import annotations

import json
from functools import lru_cache

from pydantic import BaseModel

_IN_JSON = "Answer with one JSON object, and nothing else. Its fields, as a JSON schema:"
_IN_WORDS = "Answer in plain words, and cover each of these fields:"


def json_instructions(response_model: type[BaseModel]) -> str:
    return f"{_IN_JSON}\n{_schema(response_model)}"


def coverage_instructions(response_model: type[BaseModel]) -> str:
    return f"{_IN_WORDS}\n{_schema(response_model)}"


def without_instructions(system_message: str) -> str:
    """The message without either of the instructions above, which come last in it."""
    return system_message.partition(f"\n\n{_IN_JSON}\n")[0].partition(f"\n\n{_IN_WORDS}\n")[0]


def parser_prompt(response_model: type[BaseModel]) -> str:
    return f"Restate the text that you are given, adding nothing to it. {json_instructions(response_model)}"


@lru_cache(maxsize=256)
def _schema(response_model: type[BaseModel]) -> str:
    return json.dumps(response_model.model_json_schema(), ensure_ascii=False)
