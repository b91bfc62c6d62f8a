"""Reads arguments as the model meant them, going by the tool's schema.

Models write a list as JSON text, a number in quotes, or null for a parameter that they leave out. A value is changed
only if the schema refuses it as it is, and it has exactly one other reading. The rest is left for validation to report.
"""

from __future__ import annotations

import ast
import json
import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any, Self

from agent_core.models.lenient_json import Json, as_object
from agent_core.models.portable_schema import (
    alternatives,
    as_one_object,
    choices_of,
    item_schema,
    required_of,
    types_of,
)
from agent_core.values.shape import is_plain_json

_WRAPPERS = ("", "args", "arguments", "input", "kwargs", "parameters", "properties")
_BLANKS = (None, "", "null", "None")
_NEVER_BLANK = ("date", "date-time", "time", "duration", "uuid")
_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_LONGEST_PYTHON_LITERAL = 10_000


class _Written(float):
    """A number that remembers its digits, since as text 1.10 isn't 1.1."""

    text: str

    def __new__(cls, text: str) -> Self:
        if not math.isfinite(number := super().__new__(cls, text)):
            raise ValueError(f"{text} is not a finite number")
        number.text = text
        return number


def parse_arguments(text: str) -> Any:
    """Raises ValueError or RecursionError unless the text is JSON or a Python dict, perhaps in a code fence."""
    text = fenced[1] if (fenced := re.fullmatch(r"(?s)```\w*(.*)```", text.strip())) else text
    return next(iter(_decoded(text)), None) or _parse(text.strip() or "{}")


def _parse(text: str) -> Any:
    return json.loads(text, strict=False, parse_float=_Written, parse_constant=_Written)


def as_meant(arguments: Any, schema: Json) -> Any:
    top = {"type": "object", "properties": {}} | as_one_object(schema)
    if arguments in (None, []):
        return {}
    if isinstance(arguments, dict) and len(arguments) == 1 and not top.get("additionalProperties"):
        [(key, inner)] = arguments.items()
        if key in _WRAPPERS and key not in as_object(top["properties"]):
            unwrapped = next(iter(_decoded(inner)), None) if isinstance(inner, str) else inner
            arguments = unwrapped if isinstance(unwrapped, dict) else arguments
    return _Reader(schema).read(arguments, top)


class _Reader:
    def __init__(self, root: Json) -> None:
        self._root = root

    def read(self, value: Any, schema: object, *, is_item: bool = False) -> Any:
        options = list(alternatives(schema, self._root))
        if not any(_takes(option, value) for option in options):
            # [1, 2] may be one row of a table or two, so an item is never taken for a list of one.
            value = _reading(value, options, may_wrap=not is_item)
        fitting = [option for option in options if _takes(option, value)]
        if len(fitting) == 1 and isinstance(value, list):
            return [self.read(item, item_schema(fitting[0], at), is_item=True) for at, item in enumerate(value)]
        if len(fitting) == 1 and isinstance(value, dict):
            return self._read_fields(value, fitting[0])
        # A `Decimal` also takes text, which keeps the digits that a float would round.
        is_rounded = isinstance(value, _Written) and Decimal(value.text) != Decimal(repr(value))
        return value.text if is_rounded and any("string" in types_of(option) for option in options) else value

    def _read_fields(self, given: Json, schema: Json) -> Json:
        properties, others = as_object(schema.get("properties")), schema.get("additionalProperties")
        required, fields = required_of(schema), Json()
        for key, value in given.items():
            if key not in properties and not others:
                namesakes = [name for name in properties if _letters(name) == _letters(key)]
                key = namesakes[0] if len(namesakes) == 1 and namesakes[0] not in (*given, *fields) else key
            own = properties.get(key, others)
            value, may_be_left_out = self.read(value, own), key in properties and key not in required
            is_blank = value in _BLANKS and not any(_takes(each, value) for each in alternatives(own, self._root))
            if not (is_blank and may_be_left_out):
                fields[key] = value
        return fields


def _takes(schema: Json, value: Any) -> bool:
    """Whether the value has the right type, and is one of the choices if there are any. Its items aren't looked at."""
    if (choices := choices_of(schema)) is not None:
        return any(value == each and isinstance(value, bool) == isinstance(each, bool) for each in choices)
    if isinstance(value, str) and value in _BLANKS and schema.get("format") in _NEVER_BLANK:
        return False
    kind, kinds = next((name for cls, name in _KINDS.items() if isinstance(value, cls)), "null"), types_of(schema)
    return not kinds or kind in kinds or (kind == "integer" and "number" in kinds)


def _reading(value: Any, options: list[Json], *, may_wrap: bool) -> Any:
    """The one value that the options take and that this one can stand for, or else this one."""
    choices = [each for option in options for each in choices_of(option) or () if isinstance(each, str)]
    if isinstance(value, str):
        readings = [*_decoded(value), *(each for each in choices if each.casefold() == value.strip().casefold())]
    elif isinstance(value, int | float) and not isinstance(value, bool):
        is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
        readings = [int(value)] if is_whole and any(_takes(each, int(value)) for each in options) else []
        readings += [bool(value)] if value in (0, 1) and any(_takes(each, bool(value)) for each in options) else []
        readings = readings or [getattr(value, "text", str(value))]
    else:
        readings = []
    for candidates in (readings, [[value]] if may_wrap and _is_one_item(value) else []):
        if taken := [each for each in candidates if any(_takes(option, each) for option in options)]:
            return taken[0] if all(each == taken[0] for each in taken) else value
    return value


def _decoded(text: str) -> list[Any]:
    """The value that the text spells as JSON or as a Python literal, if it spells one."""
    with suppress(ValueError, RecursionError):
        return [_parse(text)]
    if len(text) <= _LONGEST_PYTHON_LITERAL and re.fullmatch(r"(?s)True|False|None|[\[{][^\\]*", text.strip()):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [value] if is_plain_json(value := ast.literal_eval(text.strip())) else []
    return []


def _is_one_item(value: Any) -> bool:
    """Whether the value can stand for a list of one. Text with a separator in it might be several items."""
    if isinstance(value, str):
        return bool(re.fullmatch(r"[^\n,;|\[\]{}]+", value)) and value.strip().casefold() not in ("", "null", "none")
    return value is not None


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
