"""What a person types for a tool's field, on the runs page or at a terminal, as a value of the field's type."""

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
    return _HINTS.get(field.field_type) or f"{field.field_type}, as text or JSON".replace("typing.", "")


def value_of(field: UserInputField, text: str) -> Any:
    kind = field.field_type
    if kind not in _HINTS:  # only the worker knows this type, and checks the value against it
        return text if _takes_as_text(str(kind), text) else _json_or_text(text)
    try:
        adapter = TypeAdapter[Any](kind)
        return adapter.validate_json(text) if kind in (list, dict) else adapter.validate_python(text)
    except ValidationError:
        raise ValueError(f"{field.name} must be {hint(field)}.") from None


def _takes_as_text(type_name: str, text: str) -> bool:
    """So that a postcode stays text for `str | None`, and 1 does for `Literal["1", "2"]`."""
    members = union[1] if (union := _UNION.fullmatch(type_name)) else type_name
    return "str" in re.split(r"[ ,|]+", re.sub(r"\[.*\]", "", members)) or repr(text) in type_name


def _json_or_text(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
