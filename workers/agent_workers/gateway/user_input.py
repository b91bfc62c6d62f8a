"""Converts the text that a person types for a tool's field, on a page or at a terminal, to the field's type."""

from __future__ import annotations

import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from agent_core import UserInputField

_HINTS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    Decimal: "a number",
    bool: "yes or no",
    list: "a list in JSON",
    dict: "an object in JSON",
    date: "a date, such as 2030-01-31",
    time: "a time, such as 14:30",
    datetime: "a date and time, such as 2030-01-31 14:30",
}
_UNION = re.compile(r"(?:typing\.)?(?:Optional|Union)\[(.*)\]")


def hint(field: UserInputField) -> str:
    """What to type for this field, such as "a whole number"."""
    return _HINTS.get(field.field_type) or f"{field.field_type}, as text or JSON".replace("typing.", "")


def value_of(field: UserInputField, text: str) -> Any:
    kind = field.field_type
    if kind not in _HINTS:  # we have only the type's name. The worker has the type, and checks the value
        return text if _accepts_as_text(str(kind), text) else _json_or_text(text)
    try:
        adapter = TypeAdapter[Any](kind)
        return adapter.validate_json(text) if kind in (list, dict) else adapter.validate_python(text)
    except ValidationError:
        raise ValueError(f"{field.name} must be {hint(field)}.") from None


def _accepts_as_text(type_name: str, text: str) -> bool:
    """Whether the type accepts the text as it is. If so, digits stay text, as for `str | None` or `Literal["1"]`."""
    members = union[1] if (union := _UNION.fullmatch(type_name)) else type_name
    return "str" in re.split(r"[ ,|]+", re.sub(r"\[.*\]", "", members)) or repr(text) in type_name


def _json_or_text(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
