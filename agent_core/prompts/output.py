"""Asking for structured output."""

from __future__ import annotations

import json
from functools import lru_cache

from pydantic import BaseModel


def json_instructions(response_model: type[BaseModel]) -> str:
    return f"Answer with one JSON object, and nothing else. Its fields, as a JSON schema:\n{_schema(response_model)}"


def coverage_instructions(response_model: type[BaseModel]) -> str:
    return f"Answer in plain words, and cover each of these fields:\n{_schema(response_model)}"


def parser_prompt(response_model: type[BaseModel]) -> str:
    return f"Restate the text that you are given, adding nothing to it. {json_instructions(response_model)}"


@lru_cache(maxsize=256)
def _schema(response_model: type[BaseModel]) -> str:
    return json.dumps(response_model.model_json_schema(), ensure_ascii=False)
