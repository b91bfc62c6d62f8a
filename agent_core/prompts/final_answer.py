"""Finds the final answer in a reply, which may begin with thinking and drafts."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from agent_core.models.portable_schema import as_one_object
from agent_core.models.schema import unwrapped
from agent_core.values.shape import clean, explain

_TAGS = "think|thinking|thought|reasoning|seed:think"
_OPENING = rf"<(?:{_TAGS})>|\[THINK\]|◁think▷"
_CLOSING = re.compile(rf"</(?:{_TAGS})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>")
_TAG = re.compile(rf"(?P<opening>{_OPENING})|{_CLOSING.pattern}")
_LANDMARK = re.compile(rf"{_TAG.pattern}|(?P<json>[{{\[])")
_KEY = re.compile(r"""[{,]\s*["']?([^"':,{\n]+)["']?\s*:""")
_REST_OF_A_SENTENCE = re.compile(r"[^\n]{0,500}[.!?](\n|\s*\Z)")
_MOST_BROKEN = 1000
"""Each broken value costs a pass over the text before it, to count the lines for its error."""
_BROKEN_LENGTH = 500
"""How far past its error a broken value is taken to reach."""


class _Candidate(NamedTuple):
    start: int
    end: int
    value: Any = None
    problem: str | None = None


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking and the rest. Many templates write the opening tag themselves, so a reply may lack it."""
    thinking: list[str] = []
    rest: list[str] = []
    position, is_open = 0, False
    for tag in _TAG.finditer(text):
        if not (is_open or tag["opening"]):
            thinking, rest = thinking + rest, []
        (rest if tag["opening"] and not is_open else thinking).append(text[position : tag.start()])
        position, is_open = tag.end(), bool(tag["opening"])
    (thinking if is_open else rest).append(text[position:])
    return "".join(thinking), "".join(rest)


def without_thinking(text: str) -> str:
    thinking, answer = split_thinking(text)
    return (answer.strip() or text) if thinking else text


def extract(text: str, response_model: type[BaseModel]) -> Any:
    """The reply's last attempt at this class, as JSON. Raises ValueError if it doesn't fit, even if a draft does."""
    candidates, names = _outside_thinking(text), _field_names(response_model)
    attempts = [each for each in candidates if not names.isdisjoint(_keys(each, text))]
    problems = []
    for candidate in reversed(attempts or [each for each in candidates if not each.problem]):
        try:
            if candidate.problem:
                raise ValueError(f"its JSON is broken: {candidate.problem}")
            response_model.model_validate_json(json.dumps(value := clean(unwrapped(candidate.value, response_model))))
        except ValidationError as error:
            problems.append(explain(error))
            is_fragment = any(each["type"] == "missing" for each in error.errors())
        except ValueError as error:
            problems.append(str(error))
            is_fragment = True
        else:
            return value
        # A sentence after the answer may quote a part of it, or its shape. Any other attempt was meant as the answer.
        if attempts and not (is_fragment and _REST_OF_A_SENTENCE.match(text, candidate.end)):
            break
    raise ValueError(problems[0] if problems else "it holds no JSON")


def _outside_thinking(text: str) -> list[_Candidate]:
    """The reply's JSON values, except for those in its thinking. A tag inside one of their strings is only text."""
    found: list[_Candidate] = []
    position, broken = 0, 0
    thinking_from: int | None = None
    while mark := _LANDMARK.search(text, position):
        position = mark.end()
        if mark["opening"]:
            thinking_from = len(found) if thinking_from is None else thinking_from
        elif not mark["json"]:
            found, thinking_from = found[: thinking_from or 0], None
        else:
            found.append(candidate := _read_value(text, mark.start()))
            position, broken = candidate.end, broken + bool(candidate.problem)
            # A broken draft may have a string that runs on over the closing tag.
            reach = len(text) if broken > _MOST_BROKEN else position
            if candidate.problem and (closing := _CLOSING.search(text, mark.start(), reach)):
                position = closing.start()
            elif candidate.problem and broken > _MOST_BROKEN:
                raise ValueError(f"it has over {_MOST_BROKEN:,} brackets that open no JSON")
    return found[:thinking_from]


def _read_value(text: str, start: int) -> _Candidate:
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except json.JSONDecodeError as error:
        return _Candidate(start, max(error.pos, start + 1), problem=error.msg)  # which skips the objects nested in it
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    return _Candidate(start, end, value)


def _keys(candidate: _Candidate, text: str) -> list[str]:
    """The keys at any depth. Brackets that prose has for other reasons, such as a footnote's, have none."""
    return _KEY.findall(text, candidate.start, candidate.end + (_BROKEN_LENGTH if candidate.problem else 0))


@lru_cache(maxsize=256)
def _field_names(response_model: type[BaseModel]) -> frozenset[str]:
    return frozenset(
        [*response_model.model_fields, *as_one_object(response_model.model_json_schema()).get("properties", ())]
    )
