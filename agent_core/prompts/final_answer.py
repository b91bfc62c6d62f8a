"""Finds the final answer in a reply, which may begin with thinking and drafts."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from agent_core.models.portable_schema import as_one_object
from agent_core.values.shape import clean, explain

_TAGS = "think|thinking|thought|reasoning|seed:think"
_THINKING_BEGINS = re.compile(rf"\s*(<({_TAGS})>|\[THINK\]|◁think▷)")
_THINKING_ENDS = re.compile(rf"</({_TAGS})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>")
_LANDMARK = re.compile(rf"{_THINKING_ENDS.pattern}|(?P<json>[{{\[])")
_MOST_BROKEN = 1000
"""Each broken value costs a pass over the text before it, to count the lines for its error."""


class _Candidate(NamedTuple):
    text: str
    value: Any = None
    problem: str | None = None


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking and what follows it. Many templates write the opening tag themselves, so a reply may lack it."""
    opening, closings = _THINKING_BEGINS.match(text), list(_THINKING_ENDS.finditer(text))
    start = opening.end() if opening else 0
    if closings:
        return text[start : closings[-1].start()], text[closings[-1].end() :]
    return (text[start:], "") if opening else ("", text)


def without_thinking(text: str) -> str:
    thinking, answer = split_thinking(text)
    return (answer.strip() or text) if thinking else text


def extract(text: str, response_model: type[BaseModel]) -> Any:
    """The reply's last attempt at this class, as JSON. Raises ValueError if it doesn't fit, even if a draft does."""
    candidates, names = _after_thinking(text), _field_names(response_model)
    attempts = [each for each in candidates if _names_a_field(each, names)]
    problems = []
    for candidate in attempts[-1:] or [each for each in reversed(candidates) if not each.problem]:
        if candidate.problem:
            raise ValueError(f"its JSON is broken: {candidate.problem}")
        try:
            response_model.model_validate_json(json.dumps(value := clean(candidate.value)))
        except ValidationError as error:
            problems.append(explain(error))
        else:
            return value
    raise ValueError(problems[0] if problems else "it holds no JSON")


def _after_thinking(text: str) -> list[_Candidate]:
    """The JSON values after the last closing tag. A tag inside one of their strings is only text."""
    found: list[_Candidate] = []
    position, broken, is_thinking = 0, 0, bool(_THINKING_BEGINS.match(text))
    while mark := _LANDMARK.search(text, position):
        if not mark["json"]:
            found, position, is_thinking = [], mark.end(), False
            continue
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, mark.start())
            found.append(_Candidate("", value))
        except json.JSONDecodeError as error:
            position, broken = max(error.pos, mark.end()), broken + 1  # skip the objects nested in the broken one
            too_many = broken > _MOST_BROKEN
            if closing := _THINKING_ENDS.search(text, mark.start(), len(text) if too_many else position):
                position = closing.start()
            elif too_many:
                raise ValueError(f"it has over {_MOST_BROKEN:,} brackets that open no JSON") from None
            found.append(_Candidate(text[mark.start() : position + 200], problem=error.msg))
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None
    return [] if is_thinking else found


def _names_a_field(candidate: _Candidate, names: frozenset[str]) -> bool:
    """False for the brackets that prose has for other reasons, such as a footnote's."""
    if candidate.problem:
        first_key = re.match(r"""\{\s*["']?([^"':\n]+)["']?\s*:""", candidate.text)
        return bool(first_key and first_key[1] in names)
    return isinstance(candidate.value, dict) and not names.isdisjoint(candidate.value)


@lru_cache(maxsize=256)
def _field_names(response_model: type[BaseModel]) -> frozenset[str]:
    return frozenset(
        [*response_model.model_fields, *as_one_object(response_model.model_json_schema()).get("properties", ())]
    )
